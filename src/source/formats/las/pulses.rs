//! Which points of a layered chunk have a new GPS time.
//!
//! That is one bit in the chunk's first layer, which the `laz` crate does not give out. So the layer is read a second
//! time here, and every other symbol in it is decoded only to get past it.

use std::io::{self, Cursor};

use laz::decoders::ArithmeticDecoder;
use laz::decompressors::{IntegerDecompressor, IntegerDecompressorBuilder};
use laz::models::{ArithmeticModel, ArithmeticModelBuilder};

pub(super) type Layer = ArithmeticDecoder<Cursor<Vec<u8>>>;

/// The bits of the symbol that says what has changed since the channel's last point.
const RETURN_NUMBER: u32 = 3;
const NUMBER_OF_RETURNS: u32 = 4;
const TIME: u32 = 16;
const CHANNEL: u32 = 64;

pub(super) fn layer(bytes: Vec<u8>) -> io::Result<Layer> {
    let mut layer = ArithmeticDecoder::new(Cursor::new(bytes));
    layer.read_init_bytes()?;
    Ok(layer)
}

pub(super) fn symbols(count: u32) -> ArithmeticModel {
    ArithmeticModelBuilder::new(count).build()
}

pub(super) fn integers(contexts: u32) -> IntegerDecompressor {
    IntegerDecompressorBuilder::new().bits(32).contexts(contexts).build_initialized()
}

/// The scanner channel of a decoded record.
pub(super) fn channel_of(record: &[u8]) -> usize {
    usize::from(record[15] >> 4 & 3)
}

#[derive(Clone, Copy)]
struct Returns {
    number: usize,
    count: usize,
}

impl Returns {
    fn of(record: &[u8]) -> Self {
        Self { number: usize::from(record[14] & 15), count: usize::from(record[14] >> 4) }
    }
}

/// Each scanner channel has models of its own.
struct Channel {
    last: Returns,
    last_had_new_time: bool,
    changes: [ArithmeticModel; 8],
    next_channel: ArithmeticModel,
    counts: [ArithmeticModel; 16],
    numbers_with_new_time: [ArithmeticModel; 16],
    numbers_with_same_time: ArithmeticModel,
    x: IntegerDecompressor,
    y: IntegerDecompressor,
}

impl Channel {
    fn after(last: Returns) -> Box<Self> {
        Box::new(Self {
            last,
            last_had_new_time: false,
            changes: std::array::from_fn(|_| symbols(128)),
            next_channel: symbols(3),
            counts: std::array::from_fn(|_| symbols(16)),
            numbers_with_new_time: std::array::from_fn(|_| symbols(16)),
            numbers_with_same_time: symbols(13),
            x: integers(2),
            y: integers(22),
        })
    }
}

pub(super) struct Pulses {
    layer: Layer,
    channels: [Option<Box<Channel>>; 4],
    /// The last point's channel and returns.
    channel: usize,
    returns: Returns,
}

impl Pulses {
    /// `first` is the chunk's first record, which is stored as it is.
    pub(super) fn new(layer: Layer, first: &[u8]) -> Self {
        Self { layer, channels: Default::default(), channel: channel_of(first), returns: Returns::of(first) }
    }

    /// Whether the next point has a new time. `record` is that point, with its other fields decoded.
    pub(super) fn has_new_time(&mut self, record: &[u8]) -> io::Result<bool> {
        let Self { layer, channels, channel, returns } = self;
        let before = channels[*channel].get_or_insert_with(|| Channel::after(*returns));
        let context = usize::from(before.last.number == 1)
            + 2 * usize::from(before.last.number >= before.last.count)
            + 4 * usize::from(before.last_had_new_time);
        let changes = layer.decode_symbol(&mut before.changes[context])?;
        if changes & CHANNEL != 0 {
            layer.decode_symbol(&mut before.next_channel)?;
            *channel = channel_of(record);
        }
        let models = channels[*channel].get_or_insert_with(|| Channel::after(*returns));
        let has_new_time = changes & TIME != 0;
        if changes & NUMBER_OF_RETURNS != 0 {
            layer.decode_symbol(&mut models.counts[models.last.count])?;
        }
        if changes & RETURN_NUMBER == RETURN_NUMBER && has_new_time {
            layer.decode_symbol(&mut models.numbers_with_new_time[models.last.number])?;
        } else if changes & RETURN_NUMBER == RETURN_NUMBER {
            layer.decode_symbol(&mut models.numbers_with_same_time)?;
        }
        *returns = Returns::of(record);
        let is_single = u32::from(returns.count == 1);
        models.x.decompress(layer, 0, is_single)?;
        models.y.decompress(layer, 0, is_single + (models.x.k() & !1).min(20))?;
        models.last = *returns;
        models.last_had_new_time = has_new_time;
        Ok(has_new_time)
    }
}
