//! Version 1 of LASzip's colour coder. The `laz` crate's decoder of it mixes each high byte with the one before.

use std::io::{self, Read};

use laz::decoders::ArithmeticDecoder;
use laz::decompressors::{IntegerDecompressor, IntegerDecompressorBuilder};
use laz::models::{ArithmeticModel, ArithmeticModelBuilder};
use laz::record::FieldDecompressor;

const BYTES: usize = 6;

/// A symbol says which of the bytes have changed, and each of those is coded against its last value.
pub(super) struct OldColour {
    last: [u8; BYTES],
    changed: ArithmeticModel,
    bytes: IntegerDecompressor,
}

impl OldColour {
    pub(super) fn new() -> Self {
        Self {
            last: [0; BYTES],
            changed: ArithmeticModelBuilder::new(1 << BYTES).build(),
            bytes: IntegerDecompressorBuilder::new().bits(8).contexts(BYTES as u32).build_initialized(),
        }
    }
}

impl<R: Read> FieldDecompressor<R> for OldColour {
    fn size_of_field(&self) -> usize {
        BYTES
    }

    fn decompress_first(&mut self, source: &mut R, out: &mut [u8]) -> io::Result<()> {
        source.read_exact(&mut self.last)?;
        out.copy_from_slice(&self.last);
        Ok(())
    }

    fn decompress_with(&mut self, decoder: &mut ArithmeticDecoder<R>, out: &mut [u8]) -> io::Result<()> {
        let changed = decoder.decode_symbol(&mut self.changed)?;
        for (at, byte) in (0..).zip(&mut self.last).filter(|(at, _)| changed >> at & 1 == 1) {
            *byte = self.bytes.decompress(decoder, (*byte).into(), at)? as u8;
        }
        out.copy_from_slice(&self.last);
        Ok(())
    }
}
