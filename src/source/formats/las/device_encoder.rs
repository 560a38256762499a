//! The kernel that encodes LAZ on a GPU, for one point format.

use super::PointFormat;
use super::device_decoder::model_bytes;
use crate::source::points::{DeviceEncoder, EncodedChunk};
use crate::util::kernel_files::kernel_file;

const CODE: &str = concat!(
    kernel_file!("common/prelude.cuh"),
    kernel_file!("laz/warp.cuh"),
    kernel_file!("laz/models.cuh"),
    kernel_file!("laz/stream.cuh"),
    kernel_file!("laz/integer.cuh"),
    kernel_file!("laz/position.cuh"),
    kernel_file!("laz/time.cuh"),
    kernel_file!("laz/colour.cuh"),
    kernel_file!("laz/layers.cuh"),
    kernel_file!("laz/encode/lanes.cuh"),
    kernel_file!("laz/encode/intervals.cuh"),
    kernel_file!("laz/encode/coder.cuh"),
    kernel_file!("laz/encode/record.cuh"),
    kernel_file!("laz/encode/time.cuh"),
    kernel_file!("laz/encode/colour.cuh"),
    kernel_file!("laz/encode/layered.cuh"),
    kernel_file!("laz/encode/entry.cu"),
);

/// Models begin on this boundary.
const MODEL_ALIGN: usize = 128;

impl PointFormat {
    /// The kernel for records of this format that have no extra bytes. `None` unless the format is 6, 7 or 8.
    pub(crate) fn device_encoder(self, chunk_points: usize) -> Option<DeviceEncoder> {
        let layer_count = match self.number() {
            6 => 9,
            7 => 10,
            8 => 11,
            _ => return None,
        };
        let layers = (1 << layer_count) - 1;
        let record_bytes = self.size();
        // Each layer has room for one more byte a point than its fields take in a record.
        let layer_bytes = chunk_points * (record_bytes + layer_count);
        let scratch = (model_bytes(layers) + layer_bytes).next_multiple_of(MODEL_ALIGN);
        let definitions = [
            ("GF_LAZ_LAYERS", layers as usize),
            ("GF_LAZ_RECORD_BYTES", record_bytes),
            ("GF_LAZ_CHUNK_POINTS", chunk_points),
            ("GF_SCRATCH_BYTES", scratch),
        ];
        let definitions = definitions.map(|(name, value)| format!("#define {name} {value}\n")).concat();
        let code = format!("{definitions}{CODE}{}", EncodedChunk::layout_checks());
        Some(DeviceEncoder { code, scratch })
    }
}
