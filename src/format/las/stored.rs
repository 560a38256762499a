//! A LAS file as it is stored, for a writer that keeps its records and its header.

use std::path::Path;

use super::header::LasHeader;
pub(crate) use super::header::Record;
use crate::crs::Crs;
use crate::error::Result;
use crate::format::{Input, Reader, number};
use crate::points::{Parts, Scale};

pub(crate) struct StoredLas<'a> {
    pub path: &'a Path,
    /// The header's bytes.
    pub head: Vec<u8>,
    pub format: u8,
    pub stride: usize,
    pub scales: [Scale; 3],
    pub records: Vec<Record>,
    pub crs: Option<Crs>,
    reader: &'a dyn Reader,
}

impl<'a> StoredLas<'a> {
    pub(in crate::format) fn new(path: &'a Path, input: &Input, reader: &'a dyn Reader) -> Result<Self> {
        let read = || {
            let file = input.open()?;
            let las = LasHeader::read(&file)?;
            let head = file.load(0, number::<u16>(&file.load(94, 2)?, 0).into())?;
            Ok(Self {
                path,
                head,
                format: las.format,
                stride: las.stride,
                scales: las.scales,
                crs: las.crs(),
                records: las.records,
                reader,
            })
        };
        read().map_err(|error: crate::error::Error| error.reading(path))
    }

    /// Parts whose reads fill the start of a batch with whole records.
    pub(crate) fn parts(&self, part_points: usize) -> Result<Parts<'a>> {
        self.reader.parts(Vec::new(), part_points)
    }
}
