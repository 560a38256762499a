//! LAS from LAS: each record is kept as it was, under the first input's header.

use std::io;

use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive};

use super::kept::{PART, Picker, Rows};
use super::las::{Outline, Writer, put, stored};
use crate::crs::Crs;
use crate::error::{Error, Result};
use crate::exact::decimal;
use crate::format::{Record, StoredLas, number};
use crate::output::Sink;
use crate::points::{Part, Scale};

/// For each axis, `multiply` and `add` that take an input's stored coordinate to the output's, exactly.
type Rescale = [[i64; 2]; 3];

/// The output's scales, which are the finest of the inputs' unless one is `chosen`, and how each input gets to them.
pub(super) fn common_scales(inputs: &[StoredLas<'_>], chosen: Option<f64>) -> Result<([Scale; 3], Vec<Rescale>)> {
    let first = &inputs[0];
    let finest = |axis: usize| {
        inputs.iter().map(|input| input.scales[axis]).reduce(|a, b| if b.scale.abs() < a.scale.abs() { b } else { a })
    };
    let scales = std::array::from_fn(|axis| {
        finest(axis).map_or(Scale::ONE, |scale| Scale { scale: chosen.unwrap_or(scale.scale), ..scale })
    });
    let rescale = |input: &StoredLas<'_>| {
        let unlike = |what: String| {
            Error::input(format!("{} and {} {what}", first.path.display(), input.path.display()))
                .help("thin them apart, or write .parquet or .ply")
        };
        if !input.has_records_like(first) {
            return Err(unlike(format!(
                "have different records: point formats {} and {}, with their extra bytes",
                first.format, input.format
            )));
        }
        if !input.has_times_like(first) {
            return Err(unlike("count GPS time from different starts".into()));
        }
        let whole = |ratio: BigRational| {
            (ratio.is_integer() && ratio.abs() < decimal(2e9) * decimal(1e6)).then(|| ratio.to_integer().to_i64())?
        };
        let axis = |(own, common): (Scale, Scale)| {
            let step = decimal(common.scale);
            Some([whole(decimal(own.scale) / &step)?, whole((decimal(own.offset) - decimal(common.offset)) / &step)?])
        };
        let found: Option<Vec<_>> = input.scales.into_iter().zip(scales).map(axis).collect();
        found.and_then(|found| found.try_into().ok()).ok_or_else(|| {
            Error::input(format!(
                "the coordinates of {} do not lie on steps of {}, as the output's must",
                input.path.display(),
                scales[0].scale
            ))
            .help("--scale must divide every input's scale, and the differences of their offsets; or write .parquet or .ply")
        })
    };
    Ok((scales, inputs.iter().map(rescale).collect::<Result<_>>()?))
}

pub(super) fn write(
    inputs: &[StoredLas<'_>],
    picker: Picker<'_>,
    crs: Option<Crs>,
    scale: Option<f64>,
    compressed: bool,
    sink: &mut Sink,
) -> io::Result<Vec<String>> {
    let ((scales, rescales), first) = (common_scales(inputs, scale).map_err(io::Error::other)?, &inputs[0]);
    let mut records: Vec<_> =
        first.records.iter().filter(|record| !describes_layout(&record.user, record.id)).cloned().collect();
    if inputs.len() > 1 {
        records.iter_mut().for_each(forget_ranges);
    }
    let mut outline = Outline {
        head: first.head.clone(),
        format: first.format,
        stride: first.stride,
        scales,
        records,
        infers_time: false,
    };
    let mut notes =
        Vec::from_iter(crs.filter(|crs| Some(crs) != first.crs.as_ref()).and_then(|crs| outline.state_system(&crs)));
    for (user, id) in first.passed_over.iter().filter(|(user, id)| !describes_layout(user, *id)) {
        notes.push(format!("the record `{user}` {id} of {} is too large, and was not copied", first.path.display()));
    }
    if first.has_waveforms() {
        notes.push("the points keep their places in the waveform data, which is not copied".into());
        outline.head[6] &= !2;
        outline.head.get_mut(227..235).filter(|_| first.head[25] >= 3).into_iter().for_each(|start| start.fill(0));
    }

    let parts = inputs.iter().zip(rescales).flat_map(|(input, rescale)| {
        let parts = input.parts(PART).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
        parts.map(move |part| {
            Ok((Box::new(Named(part.map_err(|error| error.reading(input.path))?, input)) as Box<dyn Part>, rescale))
        })
    });
    let moved = |Rows { mut columns, numbers }: Rows, rescale: Rescale| {
        for (axis, [multiply, add]) in rescale.into_iter().enumerate() {
            let (scale, means) = (scales[axis], picker.thinned.centroids(["x", "y", "z"][axis]));
            for (record, kept) in columns[0]
                .chunks_exact_mut(first.stride)
                .zip(numbers.clone())
                .filter(|_| means.is_some() || [multiply, add] != [1, 0])
            {
                let steps = i128::from(number::<i32>(record, 4 * axis)) * i128::from(multiply) + i128::from(add);
                let value = || means.map_or(steps as f64 * scale.scale + scale.offset, |means| means[kept]);
                put(
                    record,
                    4 * axis,
                    i32::try_from(steps)
                        .ok()
                        .filter(|_| means.is_none())
                        .map_or_else(|| stored(value(), scale, axis), Ok)?,
                );
            }
        }
        Ok(columns.remove(0))
    };
    let mut writer = Writer::new(outline, compressed, sink)?;
    picker.run(parts, (&[], first.stride), moved, |records| writer.push(&records))?;
    writer.finish().map(|()| notes)
}

/// Compression, indexes and waveforms belong to the input's own bytes, and would be false of the output.
fn describes_layout(user: &str, id: u16) -> bool {
    matches!((user, id), ("laszip encoded" | "copc" | "entwine", _) | ("LAStools", 30) | ("LASF_Spec", 65535))
}

/// The least and greatest extra values of one input are not those of the others.
fn forget_ranges(record: &mut Record) {
    const HAS_RANGE: u8 = 0b110;
    if (record.user.as_str(), record.id) == ("LASF_Spec", 4) {
        // With type 0, the options are a count of bytes.
        for entry in record.data.chunks_exact_mut(192).filter(|entry| entry[2] != 0) {
            entry[3] &= !HAS_RANGE;
            entry[64..112].fill(0);
        }
    }
}

/// A part whose errors name its file.
struct Named<'a>(Box<dyn Part + 'a>, &'a StoredLas<'a>);

impl Part for Named<'_> {
    fn count(&mut self) -> Result<u64> {
        self.0.count()
    }

    fn read(&mut self, out: &mut crate::points::Batch<'_>) -> Result<crate::points::Filled> {
        self.0.read(out).map_err(|error| error.reading(self.1.path))
    }
}
