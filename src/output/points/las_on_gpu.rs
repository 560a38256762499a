//! LAS from LAS on a GPU: which files it can make, and the pass that gives their chunks to the writers.

use std::io;

use super::files::FileSet;
use super::las::{CHUNK_POINTS, LasBatch};
use super::las_copy::LasCopy;
use super::reader::{Kept, expect_all_found};
use crate::backend::cuda::{Misfit, RecordRoute};
use crate::engine::pick::Picked;
use crate::engine::records_on_gpu::{FetchedChunk, GpuWriter, Obstacle, RecordFormat, RecordPass};
use crate::source::formats::{LasField, RecordField, StoredLas};
use crate::source::points::Column;
use crate::util::error::{Error, ErrorKind};

/// Files whose records a GPU can make.
pub(super) struct GpuCopies<'a> {
    copies: &'a [LasCopy<'a>],
    /// Any one of the inputs, which are all alike.
    sample: &'a StoredLas<'a>,
    fields: Vec<RecordField>,
    /// One for each input that holds points, with indexes that begin at zero.
    routes: Vec<RecordRoute>,
    is_compressed: bool,
}

impl<'a> GpuCopies<'a> {
    /// `inputs` is how many of the cloud's files hold points.
    pub(super) fn new(copies: &'a [LasCopy<'a>], inputs: usize, is_compressed: bool) -> Result<Self, Obstacle> {
        let sample = copies.iter().flat_map(LasCopy::inputs).find(|input| input.points > 0).ok_or("there are none")?;
        let mut routes = Vec::new();
        let mut end = 0;
        for (file, copy) in copies.iter().enumerate() {
            for (place, input) in copy.inputs().iter().enumerate().filter(|(_, input)| input.points > 0) {
                if input.format != sample.format {
                    return Err("the inputs differ in point format");
                }
                if input.stride != input.format.size() {
                    return Err("the inputs have extra bytes");
                }
                end += input.points;
                routes.push(RecordRoute { end, file, changes: copy.changes_to(place)? });
            }
        }
        if routes.len() != inputs {
            return Err("some of the inputs are not LAS or LAZ");
        }
        let fields = sample.fields().ok_or("the inputs have waveforms")?;
        Ok(Self { copies, sample, fields, routes, is_compressed })
    }

    /// `schema` is that of the cloud.
    pub(super) fn format(&self, schema: &[Column]) -> Result<RecordFormat, Obstacle> {
        let StoredLas { file, format, .. } = *self.sample;
        // A user may have given the fields other names, or each other's.
        let field_of = |column| match file.las_field(column, format) {
            Some(LasField::Standard(name)) => Some((name, column.dtype())),
            _ => None,
        };
        let own = Vec::from_iter(schema.iter().map(field_of));
        let with_place = |&field: &RecordField| {
            own.iter().position(|&own| own == Some((field.name, field.dtype))).map(|place| (field, place))
        };
        let fields = self.fields.iter().map(with_place).collect::<Option<_>>();
        Ok(RecordFormat {
            format,
            fields: fields.ok_or("not every field is a column")?,
            is_compressed: self.is_compressed,
            chunk_points: CHUNK_POINTS,
            files: self.copies.len(),
        })
    }

    /// Makes one pass, and calls `give` with each chunk and the place of its file, in order.
    pub(super) fn each(
        mut self,
        gpu: &GpuWriter,
        files: FileSet<'_>,
        mut give: impl FnMut(usize, LasBatch) -> io::Result<()>,
    ) -> io::Result<()> {
        let scan = files.reader.scan;
        self.routes.iter_mut().for_each(|route| route.end += scan.first_index);
        // The CPU is given the same point, so that the error is the same on both devices.
        let explain = |input: usize, Misfit { index, record, values }| {
            let file = self.routes[input].file;
            let values = values.into_iter().map(|value| vec![value]).collect();
            let point = Picked { input, columns: vec![record], values, indexes: vec![index], text: Vec::new() };
            let misfit = || Error::new(ErrorKind::Output, format!("the point with index {index} is out of range"));
            let error = self.copies[file].converted(point).err().unwrap_or_else(misfit);
            error.under(format!("cannot write {}", files.targets[file].path.display()))
        };
        let pass = RecordPass { scan, routes: &self.routes, is_compressed: self.is_compressed, explain: &explain };
        let StoredLas { format, stride, .. } = *self.sample;
        let mut write = |FetchedChunk { file, bytes, encoded }| match encoded {
            Some(summary) => give(file, LasBatch { bytes, summary, is_chunk: true }),
            None => give(file, LasBatch::of_records(bytes, format.number(), stride)),
        };
        match files.reader.kept {
            Kept::Selected(selection) => gpu.write_selected(pass, selection, write),
            Kept::Thinned { thinned, .. } => {
                let indexes = thinned.indexes();
                let found = gpu.write_indexed(pass, indexes, |chunk| write(chunk).map(|()| thinned.page_out()))?;
                expect_all_found(found as usize, indexes)
            }
        }
    }
}
