//! LAS from LAS: each record is kept as it was, but for the fields that are set, under one input's header.

use rayon::prelude::*;

use super::files::FileSet;
use super::las::{LasBatch, LasFiles, Outline, put, record};
use super::las_on_gpu::GpuCopies;
use super::las_records::Records;
use super::las_scales::{Rescale, Scales};
use super::las_sets::SetField;
use super::set;
use crate::backend::cuda::RecordChanges;
use crate::engine::pick::{Picked, Shape};
use crate::engine::points::SetColumn;
use crate::engine::records_on_gpu::Obstacle;
use crate::source::crs::Crs;
use crate::source::formats::{ExtraBytes, FieldSlot, InputFile, Record, StoredLas, number};
use crate::source::points::Column;
use crate::util::atomic_file::Draft;
use crate::util::error::Result;

/// The inputs of one file, and the form that their points take together.
pub(super) struct LasCopy<'a> {
    inputs: Vec<StoredLas<'a>>,
    records: Records,
    scales: Scales,
    /// The name of each column that is set, and where it is in the output's records.
    sets: Vec<(String, FieldSlot)>,
    /// Whether each of x, y and z is among those.
    is_set: [bool; 3],
}

/// Writes a file for each of the copies. `inputs` are all those of the cloud that hold points.
pub(super) fn write(
    copies: &[LasCopy<'_>],
    inputs: &[InputFile<'_>],
    files: FileSet<'_>,
    crs: Option<&Crs>,
    is_compressed: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<Draft<'static>>> {
    let stored = Vec::from_iter(copies.iter().flat_map(|copy| &copy.inputs).filter(|input| input.points > 0));
    let mut points = 0;
    let mut ends = Vec::new();
    for input in &stored {
        points += input.points;
        ends.push((points, input.stride));
    }
    let fields = stored.first().and_then(|input| input.fields()).filter(|first| {
        stored.len() == inputs.len() && stored.iter().all(|input| input.fields().as_ref() == Some(first))
    });
    let shape = Shape::Records { files: inputs, inputs: &ends, fields: fields.as_deref() };
    // A file's outline is made again when it is written, so that thousands are not held at once.
    copies.iter().for_each(|copy| drop(copy.outline(crs, notes)));
    let outline = |file: usize| copies[file].outline(crs, &mut Vec::new());
    let las = LasFiles::new(is_compressed, files.reader.plan.threads)?;
    let write = |file: usize, batches, sink: &mut _| las.write(outline(file), batches, sink);
    match files.reader.gpu.zip(GpuCopies::new(copies, inputs.len(), is_compressed).ok()) {
        Some((gpu, on_gpu)) => files.write_from(|give| on_gpu.each(gpu, files, give), write),
        None => files.write(shape, |file, picked| copies[file].converted(picked), write),
    }
}

impl<'a> LasCopy<'a> {
    /// Fails if the inputs cannot share a file. `steps` are those that the user chose for x, y and z.
    pub(super) fn new(
        inputs: &[InputFile<'a>],
        steps: Option<[f64; 3]>,
        sets: &[SetColumn],
        schema: &[Column],
    ) -> Result<Self> {
        // Collected first, so that the error is that of the earliest input.
        let inputs: Vec<_> = inputs.par_iter().map(|input| input.stored_las()).collect();
        let inputs = inputs.into_iter().collect::<Result<Vec<_>>>()?;
        let fields = sets.iter().map(|set| SetField::new(set, schema, &inputs)).collect::<Result<Vec<_>>>()?;
        let records = Records::new(&inputs, &fields)?;
        let set_along =
            |axis| sets.iter().zip(&fields).find(|(_, field)| field.axis() == Some(axis)).map(|(set, _)| set);
        let axes = [0, 1, 2].map(set_along);
        let mut scales = Scales::new(&inputs, steps)?;
        if axes[2].is_some_and(|z| z.is_height) {
            scales.make_room_for_heights();
        }
        let slots = fields.iter().map(|field| field.slot(&records, scales.output));
        let sets = sets.iter().map(|set| set.name.clone()).zip(slots).collect();
        Ok(Self { inputs, records, scales, sets, is_set: axes.map(|set| set.is_some()) })
    }

    /// The bytes of the output's records.
    pub(super) fn stride(&self) -> usize {
        self.records.stride
    }

    pub(super) fn inputs(&self) -> &[StoredLas<'a>] {
        &self.inputs
    }

    /// What a GPU must do to the records of the input at this place, to give what [`converted`](Self::converted) does.
    pub(super) fn changes_to(&self, input: usize) -> std::result::Result<RecordChanges, Obstacle> {
        if self.records.conversions[input].is_some() {
            return Err("the output's records have other fields than the inputs'");
        }
        let mut changes =
            RecordChanges { sets: self.sets.iter().map(|&(_, slot)| slot).collect(), ..RecordChanges::NONE };
        for axis in (0..3).filter(|&axis| !self.is_set[axis]) {
            let exact = match self.scales.rescales[input][axis] {
                Rescale::Exact { multiply, add } => i32::try_from(multiply).ok().map(|multiply| (multiply, add)),
                Rescale::Rounded { .. } => None,
            };
            changes.rescales[axis] = exact.ok_or("their coordinates are rounded to another scale")?;
        }
        Ok(changes)
    }

    fn outline(&self, crs: Option<&Crs>, notes: &mut Vec<String>) -> Outline {
        notes.extend(self.records.note.clone().into_iter().chain(self.scales.note()));
        let format = self.records.format;
        // The earliest input with the highest format is the likeliest to have a version that allows the output's.
        let lead = self.inputs.iter().rev().max_by_key(|input| input.format).expect("there is an input");
        let mut records: Vec<_> =
            lead.records.iter().filter(|record| !describes_layout(&record.user, record.id)).cloned().collect();
        let described = self.records.extra_bytes.iter().filter(|field| field.description.is_some());
        let is_set = |field: &ExtraBytes| self.sets.iter().any(|(_, slot)| field.bytes.contains(&slot.at));
        if self.records.conversions.iter().any(Option::is_some) || described.clone().any(is_set) {
            let mut descriptions = Vec::new();
            for field in described {
                let mut entry = field.description.expect("it is described");
                if is_set(field) {
                    forget_ranges(&mut entry);
                }
                descriptions.extend(entry);
            }
            records.retain(|record| !describes_extra_bytes(record));
            records.extend((!descriptions.is_empty()).then(|| record("LASF_Spec", 4, descriptions)));
        }
        if self.inputs.len() > 1 {
            let descriptions = records.iter_mut().filter(|record| describes_extra_bytes(record));
            descriptions.for_each(|record| forget_ranges(&mut record.data));
        }
        let mut outline = Outline {
            head: lead.head.clone(),
            format: format.number(),
            stride: self.records.stride,
            scales: self.scales.output,
            records,
            infers_time: false,
        };
        if let Some(timed) = self.inputs.iter().find(|input| input.format.time().is_some()) {
            outline.state_standard_time(timed.time_offset.is_some());
        }
        if format != lead.format {
            outline.allow_format();
        }
        // The formats of LAS 1.4 state a CRS in another way than the older ones.
        let is_modernised = format.is_modern() && !lead.format.is_modern();
        if let Some(crs) = crs.filter(|&crs| is_modernised || crs.is_given() || Some(crs) != lead.crs.as_ref()) {
            notes.extend(outline.state_system(crs));
        }
        for (user, id) in lead.passed_over.iter().filter(|(user, id)| !describes_layout(user, *id)) {
            notes.push(format!("the record `{user}` {id} of {} is too large, and was not copied", lead.path.display()));
        }
        if format.waveform().is_some() {
            notes.push("the points keep their places in the waveform data, which is not copied".into());
            outline.drop_waveforms();
        }
        outline
    }

    /// The output's records for some of those of an input.
    pub(super) fn converted(&self, Picked { input, mut columns, values, indexes, .. }: Picked) -> Result<LasBatch> {
        let input = self.inputs.partition_point(|own| own.file.number < Some(input));
        let stride = self.records.stride;
        let mut records = match &self.records.conversions[input] {
            Some(conversion) => conversion.apply(&columns[0]),
            None => columns.remove(0),
        };
        for (axis, rescale) in self.scales.rescales[input].into_iter().enumerate() {
            if self.is_set[axis] || rescale == Rescale::NONE {
                continue;
            }
            for record in records.chunks_exact_mut(stride) {
                put(record, 4 * axis, rescale.apply(number(record, 4 * axis), self.scales.output[axis], axis)?);
            }
        }
        for ((name, slot), values) in self.sets.iter().zip(&values) {
            set::store(name, slot, (&mut records, stride), values, &indexes)?;
        }
        Ok(LasBatch::of_records(records, self.records.format.number(), stride))
    }
}

/// Compression, indexes and waveforms belong to the input's own bytes, and would be false of the output.
fn describes_layout(user: &str, id: u16) -> bool {
    matches!((user, id), ("laszip encoded" | "copc" | "entwine", _) | ("LAStools", 30) | ("LASF_Spec", 65535))
}

fn describes_extra_bytes(record: &Record) -> bool {
    (record.user.as_str(), record.id) == ("LASF_Spec", 4)
}

/// The least and greatest extra values of one input are not those of the others, nor those that are set.
fn forget_ranges(descriptions: &mut [u8]) {
    const HAS_RANGE: u8 = 0b110;
    // With type 0, the options are a count of bytes.
    for entry in descriptions.chunks_exact_mut(192).filter(|entry| entry[2] != 0) {
        entry[3] &= !HAS_RANGE;
        entry[64..112].fill(0);
    }
}
