//! LAS from LAS: each record is kept as it was, under one input's header.

use std::io;

use super::kept::Picker;
use super::las::{Outline, Writer, put, record, stored};
use super::las_records::Records;
use super::las_scales::{Rescale, Scales};
use crate::engine::emit::{Picked, Shape};
use crate::output::OutputFile;
use crate::source::crs::Crs;
use crate::source::formats::{Record, StoredLas, number};
use crate::util::error::Result;

/// Some inputs, and the form that their points take together.
pub(super) struct LasCopy<'a> {
    inputs: Vec<StoredLas<'a>>,
    records: Records,
    scales: Scales,
}

impl<'a> LasCopy<'a> {
    /// Fails if the inputs cannot share a file. `steps` are those that the user chose for x, y and z.
    pub(super) fn new(inputs: Vec<StoredLas<'a>>, steps: Option<[f64; 3]>) -> Result<Self> {
        Ok(Self { records: Records::new(&inputs)?, scales: Scales::new(&inputs, steps)?, inputs })
    }

    /// Returns notes that a user should see.
    pub(super) fn write(
        &self,
        picker: Picker<'_>,
        crs: Option<Crs>,
        compressed: bool,
        sink: &mut OutputFile,
    ) -> io::Result<Vec<String>> {
        let mut notes = Vec::from_iter(self.records.note().into_iter().chain(self.scales.note()));
        let mut writer = Writer::new(self.outline(crs, &mut notes), compressed, sink)?;
        let mut points = 0;
        let mut ends = Vec::new();
        for input in &self.inputs {
            points += input.points;
            ends.push((points, input.stride));
        }
        let convert = |picked: Picked| {
            let first_index = picker.thinned.indexes()[picked.numbers.start];
            self.converted(picked, ends.partition_point(|&(end, _)| end <= first_index), picker)
        };
        let fields = self.inputs[0]
            .fields()
            .filter(|first| self.inputs.iter().all(|input| input.fields().as_ref() == Some(first)));
        picker.each(Shape::Records { inputs: &ends, fields: fields.as_deref() }, convert, |records| {
            writer.push(&records)
        })?;
        writer.finish().map(|()| notes)
    }

    fn outline(&self, crs: Option<Crs>, notes: &mut Vec<String>) -> Outline {
        let format = self.records.format;
        // The earliest input with the highest format has a version that allows the output's.
        let lead = self.inputs.iter().rev().max_by_key(|input| input.format).expect("there is an input");
        let mut records: Vec<_> =
            lead.records.iter().filter(|record| !describes_layout(&record.user, record.id)).cloned().collect();
        if let Some(extra_bytes) = &self.records.extra_bytes {
            let descriptions: Vec<u8> = extra_bytes.iter().filter_map(|field| field.description).flatten().collect();
            records.retain(|record| !describes_extra_bytes(record));
            records.extend((!descriptions.is_empty()).then(|| record("LASF_Spec", 4, descriptions)));
        }
        if self.inputs.len() > 1 {
            records.iter_mut().filter(|record| describes_extra_bytes(record)).for_each(forget_ranges);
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
        if let Some(crs) = crs.filter(|crs| crs.is_given() || Some(crs) != lead.crs.as_ref()) {
            notes.extend(outline.state_system(&crs));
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
    fn converted(&self, Picked { mut columns, numbers }: Picked, input: usize, picker: Picker<'_>) -> Result<Vec<u8>> {
        let mut records = match &self.records.conversions[input] {
            Some(conversion) => conversion.apply(&columns[0]),
            None => columns.remove(0),
        };
        for (axis, rescale) in self.scales.rescales[input].into_iter().enumerate() {
            let scale = self.scales.output[axis];
            let centroids = picker.thinned.centroids(["x", "y", "z"][axis]);
            if centroids.is_none() && rescale == Rescale::NONE {
                continue;
            }
            for (record, kept) in records.chunks_exact_mut(self.records.stride).zip(numbers.clone()) {
                let coordinate = match centroids {
                    Some(centroids) => stored(centroids[kept], scale, axis)?,
                    None => rescale.apply(number(record, 4 * axis), scale, axis)?,
                };
                put(record, 4 * axis, coordinate);
            }
        }
        Ok(records)
    }
}

/// Compression, indexes and waveforms belong to the input's own bytes, and would be false of the output.
fn describes_layout(user: &str, id: u16) -> bool {
    matches!((user, id), ("laszip encoded" | "copc" | "entwine", _) | ("LAStools", 30) | ("LASF_Spec", 65535))
}

fn describes_extra_bytes(record: &Record) -> bool {
    (record.user.as_str(), record.id) == ("LASF_Spec", 4)
}

/// The least and greatest extra values of one input are not those of the others.
fn forget_ranges(record: &mut Record) {
    const HAS_RANGE: u8 = 0b110;
    // With type 0, the options are a count of bytes.
    for entry in record.data.chunks_exact_mut(192).filter(|entry| entry[2] != 0) {
        entry[3] &= !HAS_RANGE;
        entry[64..112].fill(0);
    }
}
