//! Files as one table of all their columns, for writing. A file that lacks a column has NaN in it.

use std::sync::Arc;

use super::pruned::PrunedFiles;
use super::{Files, Reader};
use crate::source::points::{
    Area, Batch, Cloud, Column, Decode, DeviceDecoder, Dtype, Filled, Footprint, Layout, PackedChunk, Part, Parts,
    Request, Skipped, SourceStats,
};
use crate::storage::Download;
use crate::util::error::Result;

pub(crate) struct WithGaps<'a> {
    files: &'a Files,
    /// What is left to read, if some of the files have been pruned.
    pruned: Option<PrunedFiles<'a>>,
    /// Those that some file lacks are `f64`.
    schema: Vec<Column>,
    /// Their names.
    partial: Vec<String>,
}

impl<'a> WithGaps<'a> {
    pub(crate) fn new(files: &'a Files) -> Self {
        let mut schema = files.columns().to_vec();
        let mut partial = Vec::new();
        for column in &mut schema {
            if files.holding_points().any(|source| source.place(column).is_none()) {
                partial.push(column.name().to_owned());
                *column = Column::new(column.name(), Dtype::F64);
            }
        }
        Self { files, pruned: None, schema, partial }
    }

    /// Adds the columns that can be read as text, after all the others.
    pub(crate) fn with_text(mut self) -> Self {
        self.schema.extend(self.files.text_columns());
        self
    }

    /// The same points, with no column padded.
    fn unpadded(&self) -> &dyn Cloud {
        self.pruned.as_ref().map_or(self.files as &dyn Cloud, |pruned| pruned)
    }
}

impl Cloud for WithGaps<'_> {
    fn schema(&self) -> Vec<Column> {
        self.schema.clone()
    }

    fn stats(&self) -> SourceStats {
        self.unpadded().stats()
    }

    fn stated_range(&self, column: usize) -> Option<[f64; 2]> {
        if self.schema[column].is_text { None } else { self.files.stated_range(column) }
    }

    fn notes(&self) -> Vec<String> {
        Cloud::notes(self.files)
    }

    fn device_decoder(&self, columns: &[usize]) -> Option<DeviceDecoder> {
        let has_text = columns.iter().any(|&column| self.schema[column].is_text);
        if has_text || !self.partial.is_empty() { None } else { self.unpadded().device_decoder(columns) }
    }

    /// A read of no columns gives the records of LAS. The parts of other formats can then only be counted.
    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        let columns: Vec<_> = request.columns.iter().map(|&at| self.schema[at].clone()).collect();
        let chosen: Vec<(_, &dyn Reader)> = match &self.pruned {
            Some(pruned) => pruned.readers().collect(),
            None => self.files.holding_points().map(|source| (source, &*source.reader)).collect(),
        };
        let part_points = request.part_points;
        Ok(self.files.parts_of_each(chosen, move |source, reader, failures| {
            if columns.is_empty() {
                let is_las = source.reader.las().is_some();
                let to_count = self.files.columns().iter().find(|column| !is_las && source.place(column).is_some());
                return source.parts(reader, &Vec::from_iter(to_count.cloned()), part_points, failures);
            }
            let present: Arc<[usize]> = (0..columns.len()).filter(|&at| source.place(&columns[at]).is_some()).collect();
            // Only a look at the first values of one column can ask for none that a file has.
            if present.is_empty() {
                return Box::new(std::iter::empty());
            }
            let own: Vec<_> = present.iter().map(|&at| columns[at].clone()).collect();
            let parts = source.parts(reader, &own, part_points, failures);
            Box::new(
                parts.map(move |part| Ok(Box::new(Padded { part: part?, present: present.clone() }) as Box<dyn Part>)),
            )
        }))
    }

    fn prune(&self, area: &Area) -> Option<Box<dyn Cloud + '_>> {
        let shares = self.pruned.as_ref().map_or_else(|| self.files.prunable(), |pruned| pruned.shares().collect());
        let pruned = Some(PrunedFiles::new(self.files, shares, area)?);
        Some(Box::new(WithGaps { files: self.files, pruned, schema: self.schema(), partial: self.partial.clone() }))
    }

    fn footprints(&self, columns: &[Option<usize>]) -> Vec<Footprint> {
        self.unpadded().footprints(columns)
    }

    fn skips_bad_files(&self) -> bool {
        self.files.skips_bad_files()
    }

    fn set_aside_failures(&self) -> bool {
        self.files.set_aside_failures()
    }

    fn skipped(&self) -> Skipped {
        self.unpadded().skipped()
    }
}

struct Padded<'a> {
    part: Box<dyn Part + 'a>,
    /// Where each of the part's columns is among those that were asked for.
    present: Arc<[usize]>,
}

impl Part for Padded<'_> {
    fn count(&mut self) -> Result<u64> {
        self.part.count()
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let layout = Layout {
            dtypes: self.present.iter().map(|&at| out.layout.dtypes[at]).collect(),
            offsets: self.present.iter().map(|&at| out.layout.offsets[at]).collect(),
            ..*out.layout
        };
        let filled = self.part.read(&mut Batch { bytes: out.bytes, layout: &layout, scratch: out.scratch })?;
        for missing in (0..out.layout.dtypes.len()).filter(|at| !self.present.contains(at)) {
            bytemuck::cast_slice_mut(out.raw(missing, 0..filled.points)).fill(f64::NAN);
        }
        Ok(filled)
    }

    fn pack(&mut self, decoder: &DeviceDecoder, out: &mut [u8]) -> Option<PackedChunk> {
        self.part.pack(decoder, out)
    }

    fn download(&self) -> Option<Download> {
        self.part.download()
    }

    fn report_fault(&self, fault: u32) -> Result<()> {
        self.part.report_fault(fault)
    }

    fn input(&self) -> usize {
        self.part.input()
    }

    fn decode(&self, column: usize) -> Decode {
        self.present.iter().position(|&at| at == column).map_or(Decode::PLAIN, |own| self.part.decode(own))
    }
}
