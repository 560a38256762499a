//! Structs that the host writes in Rust and a kernel reads in C++.
//!
//! Each is declared twice, and a field out of place would give wrong answers with no error. So the Rust side states
//! where its fields are, as `static_assert`s that are compiled with the kernel.

/// C++ that compiles only if the struct `name` has this size, and each field this offset and size, in bytes.
pub(crate) fn layout_checks(name: &str, size: usize, fields: &[(&str, usize, usize)]) -> String {
    let mut checks = format!("static_assert(sizeof({name}) == {size}, \"the host has another size of {name}\");\n");
    for (field, offset, size) in fields {
        checks += &format!("GF_CHECK_FIELD({name}, {field}, {offset}, {size});\n");
    }
    checks
}

/// Declares a `#[repr(C)]` struct, with a function `layout_checks` for its namesake in C++.
macro_rules! shared_struct {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident as $namesake:literal {
            $($(#[$field_attribute:meta])* $field:ident: $type:ty,)*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        $visibility struct $name {
            $($(#[$field_attribute])* pub $field: $type,)*
        }

        impl $name {
            // A build without LAZ has no decoding kernel to check the decoder's struct in.
            #[cfg_attr(not(feature = "laz"), allow(dead_code))]
            pub(crate) fn layout_checks() -> String {
                let fields = [$((stringify!($field), std::mem::offset_of!(Self, $field), size_of::<$type>())),*];
                $crate::util::shared_struct::layout_checks($namesake, size_of::<Self>(), &fields)
            }
        }
    };
}
pub(crate) use shared_struct;
