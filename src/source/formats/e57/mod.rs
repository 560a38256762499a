//! E57: one or more scans, each with its own pose and its own fields.
//!
//! The `e57` crate reads the description. It gives points one at a time on one thread, so they are unpacked here
//! instead. The thread that claims a part splits packets into the streams of the wanted fields, and the parts are then
//! decoded and posed in parallel.

mod pages;
mod scan;
mod stream;

use std::io::{self, BufReader};

use e57::E57Reader;
use scan::{Scan, Wanted};

use super::input::{INCOMPLETE, damaged, guarded, number};
use super::{Field, Header, Input, Opened, ReadOptions, Reader, check_columns};
use crate::source::crs::Crs;
use crate::source::points::{Dtype, Parts, Size};
use crate::util::error::{Error, Result};
use crate::util::human;

struct E57 {
    input: Input,
    page_size: u64,
    scans: Vec<Scan>,
    columns: Vec<Wanted>,
}

pub(super) fn open(input: Input, _: &ReadOptions) -> Result<Opened> {
    let file = input.open()?;
    let [length, _, xml_length, page_size]: [u64; 4] = number(&file.load(0, 48)?, 16);
    if length.max(xml_length) > file.end {
        let end = human::count(file.end);
        let length = human::count(length.max(xml_length));
        return Err(Error::input(format!("it ends at byte {end}, but its header says {length}")).help(INCOMPLETE));
    }
    let describe = || E57Reader::new(BufReader::new(file.clone())).map_err(io::Error::other);
    let described = guarded(describe).map_err(|cause| damaged(format!("its description cannot be read: {cause}")))?;
    let scans = described.pointclouds().into_iter().zip(0..).map(|(cloud, number)| Scan::new(cloud, number, file.end));
    let scans = scans.collect::<Result<Vec<_>>>()?;

    let mut columns: Vec<_> = (0..3).map(Wanted::Axis).collect();
    for name in scans.iter().flat_map(Scan::attributes) {
        if !columns.contains(&name) {
            columns.push(name);
            check_columns(columns.len())?;
        }
    }
    columns.push(Wanted::ScanNumber);
    let field = |column: &Wanted| {
        let dtypes = scans.iter().map(|scan| scan.dtype(column));
        Field::new(column.name(), dtypes.reduce(|a, b| if a == b { a } else { Dtype::F64 }).unwrap_or(Dtype::F64))
    };
    let points = scans.iter().map(|scan| scan.points).fold(0, u64::saturating_add);
    let format = format!("E57, {} scan{}", scans.len(), if scans.len() == 1 { "" } else { "s" });
    // The stated bounds are left alone, since writers disagree on whether they are before the pose or after it.
    let header = Header {
        crs: described.coordinate_metadata().and_then(Crs::from_text),
        nanoseconds: 20.0,
        scratch: 2 << 20,
        ..Header::new(format, columns.iter().map(field).collect(), Size::Exactly(points))
    };
    Ok((header, Box::new(E57 { input, page_size, scans, columns })))
}

impl Reader for E57 {
    fn parts(&self, fields: Vec<usize>, _: usize) -> Result<Parts<'_>> {
        let file = self.input.open()?;
        let wanted: Vec<_> = fields.iter().map(|&field| &self.columns[field]).collect();
        let scans = self.scans.iter().filter(|scan| scan.points > 0);
        Ok(Box::new(scans.flat_map(move |scan| {
            let parts = scan.parts(file.clone(), self.page_size, wanted.clone());
            parts.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        })))
    }
}
