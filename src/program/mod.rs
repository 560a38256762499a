//! What is done to each point: expressions, statistics and users' kernels, compiled into one `Program`.

pub(crate) mod expr;
pub(crate) mod kernel;
pub(crate) mod statistics;
