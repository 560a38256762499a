//! `synthetic:N` as one input among files.

use super::{Field, Header, Opened, Reader};
use crate::source::points::{Cloud, Column, Parts, Request, Synthetic};
use crate::util::error::Result;

pub(super) fn open(points: u64) -> Opened {
    let cloud = Synthetic::new(points);
    let field = |(at, column): (usize, Column)| Field {
        range: cloud.stated_range(at),
        ..Field::new(column.name().to_owned(), column.dtype())
    };
    let fields = cloud.schema().into_iter().enumerate().map(field).collect();
    let stats = cloud.stats();
    (
        Header { nanoseconds: stats.nanoseconds, scratch: 0, ..Header::new("synthetic", fields, stats.size) },
        Box::new(cloud),
    )
}

impl Reader for Synthetic {
    fn parts(&self, columns: Vec<usize>, part_points: usize) -> Result<Parts<'_>> {
        Ok(self.split_into_parts(&Request { columns, part_points }))
    }
}
