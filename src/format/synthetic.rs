//! `synthetic:N` as one input among files.

use super::{Field, Header, Opened, Reader};
use crate::error::Result;
use crate::points::{Cloud, Column, Parts, Request, Synthetic};

pub(super) fn open(points: u64) -> Opened {
    let cloud = Synthetic::new(points);
    let field = |(at, column): (usize, Column)| Field {
        range: cloud.stated_range(at),
        ..Field::new(column.name().to_owned(), column.dtype())
    };
    let (fields, facts) = (cloud.schema().into_iter().enumerate().map(field).collect(), cloud.facts());
    (
        Header { nanoseconds: facts.nanoseconds, scratch: 0, ..Header::new("synthetic", fields, facts.size) },
        Box::new(cloud),
    )
}

impl Reader for Synthetic {
    fn parts(&self, columns: Vec<usize>, part_points: usize) -> Result<Parts<'_>> {
        Ok(self.deal(&Request { columns, part_points }))
    }
}
