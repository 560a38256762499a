//! LAS 1.0 to 1.5 in every point format, and its compressed forms, LAZ and COPC.

#[cfg(feature = "laz")]
mod chunks;
#[cfg(feature = "laz")]
mod copc;
#[cfg(feature = "laz")]
mod device_decoder;
#[cfg(feature = "laz")]
mod device_encoder;
#[cfg(feature = "laz")]
mod downloads;
mod fields;
mod header;
#[cfg(feature = "laz")]
mod laz;
#[cfg(feature = "laz")]
mod old_colour;
#[cfg(feature = "laz")]
mod packer;
mod point_format;
#[cfg(feature = "laz")]
mod pulses;
#[cfg(feature = "laz")]
mod shallow;
pub(super) mod slot;
pub(super) mod stored;
pub(super) mod summary;
#[cfg(feature = "laz")]
mod times;

#[cfg(feature = "laz")]
pub(super) use device_decoder::DecodableFields;
use header::LasHeader;
pub(crate) use point_format::PointFormat;

use super::input::{SURPLUS, cut_off};
use super::records::{Picker, Slice};
use super::{Header, Input, Opened, ReadOptions, Reader};
use crate::source::points::{Parts, Size};
use crate::util::error::Result;
use crate::util::human;

struct Las {
    input: Input,
    /// Where the points begin.
    start: u64,
    points: u64,
    stride: usize,
    slices: Vec<Slice>,
    #[cfg(feature = "laz")]
    codec: Option<laz::Codec>,
    #[cfg(feature = "laz")]
    octree: Option<copc::Octree>,
}

pub(super) fn open(input: Input, _: &ReadOptions) -> Result<Opened> {
    let file = input.open()?;
    let las = LasHeader::read(&file)?;
    let (fields, slices) = fields::of(&las)?.into_iter().unzip();
    let kind = if las.compressed { "LAZ" } else { "LAS" };
    let format = format!("{kind} 1.{}, point format {}", las.minor_version, las.format);
    let mut header = Header { crs: las.crs(), ..Header::new(format, fields, Size::Unknown) };
    let mut reader = Las {
        input,
        start: las.start,
        points: las.points,
        stride: las.stride,
        slices,
        #[cfg(feature = "laz")]
        codec: None,
        #[cfg(feature = "laz")]
        octree: None,
    };
    if las.compressed {
        reader.open_compressed(&las, &mut header)?;
    } else {
        let room = las.end.saturating_sub(las.start) / las.stride as u64;
        if room < las.points {
            return Err(cut_off(las.points, room));
        } else if las.points == 0 && room > 0 {
            // A writer that was stopped, or that wrote to a pipe, leaves the count unset.
            reader.points = room;
            header.notes.push("has a header that counts no points; all of its records were read".into());
        } else if room > las.points && PointFormat::new(las.format).waveform().is_none() {
            // A file of another format may hold waveforms after its points.
            header.notes.push(SURPLUS.into());
        }
    }
    if let Some(legacy) = las.rival_count {
        let legacy = human::count(legacy);
        let points = human::count(las.points);
        header.notes.push(format!("has a header that counts both {points} and {legacy} points; {points} were read"));
    }
    header.size = Size::Exactly(reader.points);
    Ok((header, Box::new(reader)))
}

impl Las {
    fn picker(&self, fields: &[usize]) -> Picker {
        Picker { stride: self.stride, slices: fields.iter().map(|&field| self.slices[field]).collect() }
    }

    #[cfg(not(feature = "laz"))]
    fn open_compressed(&mut self, _: &LasHeader, _: &mut Header) -> Result<()> {
        Err(super::not_built("laz"))
    }
}

impl Reader for Las {
    fn parts(&self, fields: Vec<usize>, part_points: usize) -> Result<Parts<'_>> {
        let file = self.input.open()?.part(self.start, u64::MAX);
        #[cfg(feature = "laz")]
        if let Some(codec) = &self.codec {
            return Ok(Box::new(codec.split_into_chunks(self, file, &fields, &|_| true)?.map(|(_, part)| Ok(part))));
        }
        Ok(self.picker(&fields).split_into_parts(file, self.points, part_points))
    }

    #[cfg(feature = "laz")]
    fn decodable(&self, fields: &[usize]) -> Option<DecodableFields> {
        DecodableFields::new(self.codec.as_ref()?.packer.as_ref()?, fields)
    }

    fn las(&self) -> Option<&Input> {
        Some(&self.input)
    }

    fn record_picker(&self, fields: &[usize]) -> Option<Picker> {
        Some(self.picker(fields))
    }

    #[cfg(feature = "laz")]
    fn prune(&self, area: &crate::source::points::Area) -> Option<super::reader::PrunedFile<'_>> {
        self.octree.as_ref()?.prune(copc::SomeNodes::all(self, self.codec.as_ref()?), area)
    }

    #[cfg(feature = "laz")]
    fn is_indexed(&self) -> bool {
        self.octree.is_some()
    }
}
