//! The CPU back end. Each thread takes parts as they come, and folds them a column at a time in small blocks.

mod compile;
mod fold;
mod map;
mod store;
mod user;
mod words;

pub(crate) use compile::{Compiled, has_compiler};
pub(crate) use fold::Folding;
pub(crate) use map::map;
