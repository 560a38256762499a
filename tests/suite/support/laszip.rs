//! LAZ files in the forms that the `las` crate does not write: each coder, no chunks, and COPC.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Write};

use laz::compressors::{IntegerCompressor, IntegerCompressorBuilder};
use laz::encoders::ArithmeticEncoder;
use laz::models::{ArithmeticModel, ArithmeticModelBuilder};
use laz::record::{FieldCompressor, RecordCompressor, SequentialPointRecordCompressor};
use laz::{LasZipCompressor, LazItemType, LazVlr, LazVlrBuilder};

use super::survey::{PLAIN, Survey};

#[derive(Clone, Copy)]
pub enum Chunks<'a> {
    None,
    Of(u32),
    Sizes(&'a [usize]),
}

pub fn number<T: bytemuck::Pod>(bytes: &[u8], at: usize) -> T {
    bytemuck::pod_read_unaligned(&bytes[at..at + size_of::<T>()])
}

pub fn patch<T: bytemuck::Pod>(bytes: &mut [u8], at: usize, value: T) {
    bytes[at..at + size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
}

pub fn points_start(las: &[u8]) -> usize {
    number::<u32>(las, 96) as usize
}

/// Puts bytes just before the points.
pub fn pad(las: &mut Vec<u8>, bytes: &[u8]) {
    let start = points_start(las);
    las.splice(start..start, bytes.iter().copied());
    patch(las, 96, (start + bytes.len()) as u32);
}

/// Returns where the record's data begins.
pub fn add_record(las: &mut Vec<u8>, user: &str, id: u16, data: &[u8]) -> usize {
    let mut head = [0; 54];
    head[2..2 + user.len()].copy_from_slice(user.as_bytes());
    patch(&mut head, 18, [id, data.len() as u16]);
    // LAS 1.0 has two more bytes between the records and the points.
    let (count, start) = (number::<u32>(las, 100), points_start(las));
    let end = start - if las[25] == 0 { 2 } else { 0 };
    las.splice(end..end, [&head, data].concat());
    patch(las, 96, [(start + head.len() + data.len()) as u32, count + 1]);
    end + head.len()
}

/// Version 1 of the colour coder. The `laz` crate's own codes the last byte in the wrong context.
struct OldColour {
    last: [u8; 6],
    changed: ArithmeticModel,
    bytes: IntegerCompressor,
}

impl<W: Write> FieldCompressor<W> for OldColour {
    fn size_of_field(&self) -> usize {
        self.last.len()
    }

    fn compress_first(&mut self, out: &mut W, colour: &[u8]) -> io::Result<()> {
        self.last.copy_from_slice(colour);
        out.write_all(colour)
    }

    fn compress_with(&mut self, encoder: &mut ArithmeticEncoder<W>, colour: &[u8]) -> io::Result<()> {
        let last = std::mem::replace(&mut self.last, number(colour, 0));
        let mut changed = (0..6).filter(|&at| last[at] != colour[at]);
        encoder.encode_symbol(&mut self.changed, changed.clone().map(|at| 1 << at).sum())?;
        changed.try_for_each(|at| self.bytes.compress(encoder, last[at].into(), colour[at].into(), at as u32))
    }
}

/// Compresses a LAS file with this version of every item's coder. Colours of version 1 are right only with no chunks.
pub fn compress(las: &[u8], version: u16, chunks: Chunks<'_>) -> Vec<u8> {
    let (head, records) = las.split_at(points_start(las));
    let (mut head, stride) = (head.to_vec(), usize::from(number::<u16>(las, 105)));
    let builder = LazVlrBuilder::default().with_point_format(las[104], 0).unwrap();
    let builder = match chunks {
        Chunks::Of(points) => builder.with_fixed_chunk_size(points),
        _ => builder.with_variable_chunk_size(),
    };
    let mut described = Vec::new();
    builder.build().write_to(&mut described).unwrap();
    (38..described.len()).step_by(6).for_each(|at| patch(&mut described, at, version));
    if let Chunks::None = chunks {
        patch(&mut described, 0, 1u16);
    }
    add_record(&mut head, LazVlr::USER_ID, LazVlr::RECORD_ID, &described);
    head[104] |= 0x80;

    let (vlr, mut file) = (LazVlr::from_buffer(&described).unwrap(), Cursor::new(head));
    file.set_position(file.get_ref().len() as u64);
    if let Chunks::None = chunks {
        let mut coder = SequentialPointRecordCompressor::new(file);
        for &item in vlr.items() {
            match (item.item_type(), version) {
                (LazItemType::RGB12, 1) => coder.add_field_compressor(OldColour {
                    last: [0; 6],
                    changed: ArithmeticModelBuilder::new(64).build(),
                    bytes: IntegerCompressorBuilder::new().bits(8).contexts(6).build_initialized(),
                }),
                _ => coder.set_fields_from(&vec![item]).unwrap(),
            }
        }
        coder.compress_many(records).and_then(|()| coder.done()).unwrap();
        return coder.into_inner().into_inner();
    }
    let (mut coder, mut rest) = (LasZipCompressor::new(file, vlr).unwrap(), records);
    if let Chunks::Sizes([sizes @ .., _]) = chunks {
        for size in sizes {
            coder.compress_many(rest.split_off(..size * stride).unwrap()).unwrap();
            coder.finish_current_chunk().unwrap();
        }
    }
    coder.compress_many(rest).and_then(|()| coder.done()).unwrap();
    coder.into_inner().into_inner()
}

/// Points in the cube from 0 to 128, in nodes of side 64. All but the first node are on a second page.
///
/// The octree says that the cube's centre is at `centre` on each axis, which is true of 64.
pub fn copc(points: Vec<las::Point>, centre: f64) -> Vec<u8> {
    let mut nodes = BTreeMap::<[i32; 3], Vec<_>>::new();
    for point in points {
        nodes.entry([point.x, point.y, point.z].map(|place| place as i32 / 64)).or_default().push(point);
    }
    let sizes: Vec<_> = nodes.values().map(Vec::len).collect();
    let mut las = Survey { format: 6, ..PLAIN }.write(nodes.values().flatten().cloned());
    let info = add_record(&mut las, "copc", 1, &[0; 160]);
    let pages = add_record(&mut las, "copc", 1000, &vec![0; 32 * (nodes.len() + 1)]);
    let mut file = compress(&las, 3, Chunks::Sizes(&sizes));

    patch(&mut file, info, [centre, centre, centre, 64.0]);
    patch(&mut file, info + 40, [pages as i32, 0, 64, 0]);
    patch(&mut file, pages, [0, 0, 0, 0, pages as i32 + 64, 0, 32 * (nodes.len() as i32 - 1), -1]);
    let mut start = points_start(&file) as i32 + 8;
    for (at, ([x, y, z], points)) in nodes.into_iter().enumerate() {
        let length = 70 + number::<[i32; 9]>(&file, start as usize + 34).iter().sum::<i32>();
        patch(&mut file, pages + 32 * (at + 1), [1, x, y, z, start, 0, length, points.len() as i32]);
        start += length;
    }
    file
}
