//! The kernel that decodes LAZ on a GPU, for the columns of one job.

use super::fields;
use super::packer::{ChunkPacker, Head, LAYERS};
use crate::source::points::{ChunkEntry, DecodeEstimate, DeviceDecoder, Dtype};
use crate::util::kernel_files::kernel_file;

const CODE: &str = concat!(
    kernel_file!("common/prelude.cuh"),
    kernel_file!("laz/launch.cuh"),
    kernel_file!("laz/warp.cuh"),
    kernel_file!("laz/models.cuh"),
    kernel_file!("laz/stream.cuh"),
    kernel_file!("laz/integer.cuh"),
    kernel_file!("laz/position.cuh"),
    kernel_file!("laz/time.cuh"),
    kernel_file!("laz/colour.cuh"),
    kernel_file!("laz/layers.cuh"),
    kernel_file!("laz/chunk.cuh"),
    kernel_file!("laz/pointwise.cuh"),
    kernel_file!("laz/layered.cuh"),
    kernel_file!("laz/entry.cu"),
);

/// The bytes of `laz::Symbols`. The kernel does not compile unless these sums are right.
const fn symbols(count: usize) -> usize {
    128 * (1 + (count + 30) / 32)
}

/// The bytes of `laz::Integer`.
const fn integer(bits: usize, contexts: usize) -> usize {
    contexts * symbols(bits + 1) + 128 + 5 * symbols(32) + (if bits < 32 { bits } else { 31 } - 5) * symbols(256)
}

const STEPS: usize = integer(32, 2) + integer(32, 22);
const TIME: usize = symbols(5) + symbols(515) + integer(32, 9);
const COLOUR: usize = symbols(128) + 6 * symbols(256);
const POINTWISE: usize =
    symbols(64) + 770 * symbols(256) + integer(16, 4) + integer(16, 1) + STEPS + integer(32, 20) + TIME + COLOUR;

/// For each layer, the bytes of one channel's models, and about how many symbols a point takes.
const LAYER_COSTS: [(usize, f64); LAYERS] = [
    (8 * symbols(128) + 34 * symbols(16) + STEPS, 5.5),
    (integer(32, 20), 2.0),
    (64 * symbols(256), 1.0),
    (64 * symbols(64), 1.0),
    (integer(16, 4), 2.0),
    (integer(16, 2), 0.5),
    (64 * symbols(256), 1.0),
    (integer(16, 1), 0.1),
    (TIME, 2.5),
    (COLOUR, 4.0),
    (symbols(4) + 2 * symbols(256), 2.0),
];
const CHANNELS: usize = 4;
/// The symbols a point in formats 0 to 3.
const POINTWISE_SYMBOLS: [f64; 4] = [10.0, 12.5, 14.0, 16.5];

/// Some standard fields of one file, which a GPU can decode.
pub(in crate::source::formats) struct DecodableFields {
    fields: Vec<(&'static str, Dtype)>,
    layered: bool,
    estimate: DecodeEstimate,
}

impl DecodableFields {
    /// `None` if any of these places among the file's fields is an extra one.
    pub(super) fn new(packer: &ChunkPacker, places: &[usize]) -> Option<Self> {
        let standard = fields::standard(packer.format());
        let fields = places.iter().map(|&place| standard.get(place).map(|&(name, dtype, _)| (name, dtype)));
        let fields = fields.collect::<Option<Vec<_>>>()?;
        let layered = packer.is_layered();
        let read = || wanted(layers_of(&fields)).filter(|&layer| packer.density[layer] > 0.0);
        let symbols = match POINTWISE_SYMBOLS.get(usize::from(packer.format())) {
            Some(&symbols) => symbols,
            None => read().map(|layer| LAYER_COSTS[layer].1).sum(),
        };
        let ChunkPacker { chunks, points, longest, density, .. } = *packer;
        let bytes = read().map(|layer| density[layer]).sum::<f64>();
        let estimate = DecodeEstimate {
            chunks,
            points,
            longest,
            bytes: (points as f64 * bytes) as u64,
            symbols: points as f64 * symbols,
        };
        Some(Self { fields, layered, estimate })
    }

    /// For a read of about this share of the file.
    pub(super) fn share(self, share: f64) -> Self {
        Self { estimate: self.estimate.share(share), ..self }
    }

    /// Whether `device_decoder` was made with this file in mind.
    pub(super) fn suits(&self, device_decoder: &DeviceDecoder) -> bool {
        self.fields.iter().map(|(name, _)| name).eq(&device_decoder.fields)
    }

    pub(super) fn layers(&self) -> u32 {
        layers_of(&self.fields)
    }

    /// The kernel for the first of these files, and all the rest that give the same fields.
    pub(in crate::source::formats) fn device_decoder(files: Vec<Self>) -> Option<DeviceDecoder> {
        let first = files.first()?;
        let alike = || files.iter().filter(|file| file.fields == first.fields);
        let [pointwise, layered] = [false, true].map(|layered| alike().any(|file| file.layered == layered));
        let layers = first.layers();
        let layered_bytes = model_bytes(layers);
        let scratch = (usize::from(pointwise) * POINTWISE).max(usize::from(layered) * layered_bytes);
        // Each layer's stream takes five registers, and fewer warps leave more for each.
        let warps = if layered && layers.count_ones() > 4 { 16 } else { 32 };
        let columns =
            first.fields.iter().enumerate().map(|(at, (name, dtype))| format!("EACH({at}, {dtype}, {name}) "));
        let definitions = [
            ("GF_COLUMN_COUNT", first.fields.len()),
            ("GF_SCRATCH_BYTES", scratch),
            ("GF_LAZ_WARPS", warps),
            ("GF_LAZ_LAYERS", layers as usize),
            ("GF_LAZ_POINTWISE", pointwise.into()),
            ("GF_LAZ_LAYERED", layered.into()),
            ("GF_LAZ_HEAD_BYTES", size_of::<Head>()),
            ("GF_LAZ_POINTWISE_BYTES", POINTWISE),
            ("GF_LAZ_LAYERED_BYTES", layered_bytes),
        ];
        let definitions = definitions.map(|(name, value)| format!("#define {name} {value}\n")).concat();
        let columns: String = columns.collect();
        let layout_checks = ChunkEntry::layout_checks();
        Some(DeviceDecoder {
            code: format!("{definitions}#define GF_LAZ_COLUMNS(EACH) {columns}\n{CODE}{layout_checks}"),
            fields: first.fields.iter().map(|&(name, _)| name).collect(),
            scratch,
            warps,
            estimate: alike().map(|file| file.estimate).fold(DecodeEstimate::default(), DecodeEstimate::and),
        })
    }
}

/// A bit for each layer that these fields are in. Every other layer depends on the first.
fn layers_of(fields: &[(&str, Dtype)]) -> u32 {
    let layer = |name| match name {
        "z" => 1,
        "classification" => 2,
        "synthetic" | "key_point" | "withheld" | "overlap" | "scan_direction_flag" | "edge_of_flight_line" => 3,
        "intensity" => 4,
        "scan_angle" => 5,
        "user_data" => 6,
        "point_source_id" => 7,
        "gps_time" => 8,
        "red" | "green" | "blue" => 9,
        "nir" => 10,
        _ => 0,
    };
    fields.iter().fold(1, |layers, &(name, _)| layers | 1 << layer(name))
}

/// The bytes of all channels' models, given a bit for each layer.
pub(super) fn model_bytes(layers: u32) -> usize {
    CHANNELS * wanted(layers).map(|layer| LAYER_COSTS[layer].0).sum::<usize>()
}

fn wanted(layers: u32) -> impl Iterator<Item = usize> {
    (0..LAYERS).filter(move |layer| layers >> layer & 1 == 1)
}
