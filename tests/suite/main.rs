//! The library and the command, as their users see them.
//!
//! Whatever folds points runs on the CPU and on a second device: a real GPU if `GRIDFOLD_TEST_GPU` is set, which must
//! then be there, and else the emulator in tests/emulator.

mod abilities;
mod array_files;
mod arrays;
mod bands;
mod cell_kernels;
mod checkpoints;
mod command;
mod derived_columns;
mod device_arrays;
mod drivers;
mod e57_files;
mod every_format;
mod examples;
mod filling;
mod finishing;
mod folders;
mod gpu_laz;
mod ground_filter;
mod kernel_headers;
mod kernel_vectors;
mod kernels;
mod large_grids;
mod las_files;
mod las_output;
mod like;
mod lookups;
mod manual;
mod memory;
mod merging;
mod mishaps;
mod outputs;
mod parquet_files;
mod periodic;
mod pictures;
mod ply_pcd_files;
mod properties;
mod random_jobs;
mod raw_kernels;
mod reference;
mod repeats;
mod resident;
mod sessions;
mod shapes;
mod skipping;
mod state_files;
mod statistics;
mod support;
mod tables;
mod text_files;
mod thinning;
mod windows;
