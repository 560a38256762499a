//! The library and the command, as their users see them.
//!
//! Whatever folds points runs on the CPU and on a second device: a real GPU if `GRIDFOLD_TEST_GPU` is set, which must
//! then be there, and else the emulator in tests/emulator.

mod arrays;
mod command;
mod las_files;
mod outputs;
mod properties;
mod reference;
mod support;
mod text_files;
