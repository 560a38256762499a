//! Statistics: the planes that each one needs, and how its value is read from them afterwards.

mod aggregates;
mod around;
mod band;
mod builder;
mod code;
mod elements;
mod expand;
mod moments;
mod reading;
mod recipe;

pub(crate) use aggregates::is_unbounded;
pub(crate) use band::{Band, Statistics};
pub(crate) use code::BandCode;
pub(crate) use reading::{Cells, Counter, Moments, Reading, Sums};
pub(crate) use recipe::Recipe;
