//! What every layer needs, and that knows nothing of points or grids.

pub(crate) mod atomic_file;
pub(crate) mod cache;
pub(crate) mod cancel;
pub(crate) mod error;
pub(crate) mod exact;
pub(crate) mod file_sets;
pub(crate) mod host;
pub mod human;
pub(crate) mod json;
pub(crate) mod kernel_files;
pub(crate) mod monitor;
pub(crate) mod naming;
pub(crate) mod shared_struct;
pub(crate) mod spares;
pub(crate) mod text;
pub(crate) mod timeline;
pub mod url;
