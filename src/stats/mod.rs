//! Statistics: the planes that each one needs, and how its value is read from them afterwards.

mod aggregates;
mod band;
mod moments;
mod reading;
mod subject;

pub(crate) use band::{Band, Statistics};
pub(crate) use reading::Cells;
