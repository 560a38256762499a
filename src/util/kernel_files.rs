//! The CUDA C++ in kernels/, which is built into the library as text and compiled at run time.

/// The text of a file in kernels/. A `#line` directive makes a compiler's messages name that file.
macro_rules! kernel_file {
    ($name:literal) => {
        concat!(
            "#line 1 \"gridfold/",
            $name,
            "\"\n",
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $name))
        )
    };
}
pub(crate) use kernel_file;
