//! Each program in examples/ checks its own result.

macro_rules! examples {
    ($($name:ident $path:literal $needs_gpu:literal,)*) => {$(
        #[path = $path]
        mod $name;

        #[test]
        fn $name() {
            if !$needs_gpu || crate::support::has_gpu() {
                $name::main().unwrap();
            }
        }
    )*};
}

examples! {
    first_grid "../../examples/01_first_grid.rs" false,
    fold_kernel "../../examples/02_fold_kernel.rs" false,
    gaussian_splat "../../examples/03_gaussian_splat.rs" false,
    raw_kernel "../../examples/04_raw_kernel.rs" true,
    custom_source "../../examples/05_custom_source.rs" false,
    map "../../examples/06_map.rs" false,
    many_arrays "../../examples/07_many_arrays.rs" false,
    memory_back "../../examples/08_memory_back.rs" true,
}
