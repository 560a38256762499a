//! The GPS times of a layered chunk.
//!
//! The `laz` crate's decoder of this layer recurses for as long as the data says, so a damaged layer overflows the stack
//! and ends the process. The decoder here is a bounded loop, as kernels/laz/time.cuh is on the GPU.
//!
//! A time is coded as the bits of a double. Up to four sequences of times may be interleaved. Each has a usual step, and
//! a time is predicted as a whole multiple of that step from the last.

use std::io;

use laz::decompressors::IntegerDecompressor;
use laz::models::ArithmeticModel;

use super::packer::FAULTS;
use super::pulses::{Layer, Pulses, channel_of, integers, layer, symbols};
use crate::source::formats::input::number;

/// Where the time is in a record.
const AT: usize = 22;
/// An encoder changes sequence once at most for each point. The GPU allows as many changes as this does.
const MOST_CHANGES: usize = 64;

/// Multiples from 0 to `MOST` are their own symbols, and those from -1 down to -10 follow.
const MOST: u32 = 500;
const MOST_BACK: u32 = MOST + 10;
/// The symbol of a time that starts a new sequence. The three after it change to another sequence.
const JUMP: u32 = MOST_BACK + 1;

#[derive(Clone, Copy, Default)]
struct Sequence {
    time: i64,
    step: i32,
    /// How many steps in a row were far from the usual one.
    outliers: u32,
}

/// Each scanner channel has sequences and models of its own.
struct Channel {
    sequences: [Sequence; 4],
    current: usize,
    newest: usize,
    with_no_step: ArithmeticModel,
    with_step: ArithmeticModel,
    steps: IntegerDecompressor,
}

pub(super) struct Times {
    layer: Layer,
    pulses: Pulses,
    channels: [Option<Box<Channel>>; 4],
    /// `None` until the chunk's first record has been passed.
    last_time: Option<i64>,
}

impl Times {
    /// Takes the chunk's first record, and the bytes of the chunk's first layer and of its layer of times.
    pub(super) fn new(first: &[u8], first_layer: Vec<u8>, times: Vec<u8>) -> io::Result<Self> {
        let mut channels: [_; 4] = Default::default();
        channels[channel_of(first)] = Some(Channel::starting_at(number(first, AT)));
        Ok(Self { layer: layer(times)?, pulses: Pulses::new(layer(first_layer)?, first), channels, last_time: None })
    }

    /// Writes the time into the chunk's next record, whose other fields have been decoded.
    pub(super) fn fill(&mut self, record: &mut [u8]) -> io::Result<()> {
        let Some(last_time) = self.last_time else {
            self.last_time = Some(number(record, AT));
            return Ok(());
        };
        let channel = self.channels[channel_of(record)].get_or_insert_with(|| Channel::starting_at(last_time));
        if self.pulses.has_new_time(record)? {
            channel.advance(&mut self.layer)?;
        }
        let time = channel.sequences[channel.current].time;
        record[AT..AT + 8].copy_from_slice(&time.to_le_bytes());
        self.last_time = Some(time);
        Ok(())
    }
}

impl Channel {
    fn starting_at(time: i64) -> Box<Self> {
        let mut sequences = [Sequence::default(); 4];
        sequences[0].time = time;
        Box::new(Self {
            sequences,
            current: 0,
            newest: 0,
            with_no_step: symbols(5),
            with_step: symbols(JUMP + 4),
            steps: integers(9),
        })
    }

    fn advance(&mut self, layer: &mut Layer) -> io::Result<()> {
        for _ in 0..MOST_CHANGES {
            let symbol = match self.sequences[self.current].step {
                0 => match layer.decode_symbol(&mut self.with_no_step)? {
                    0 => return self.take_first_step(layer),
                    choice => JUMP + choice - 1,
                },
                _ => layer.decode_symbol(&mut self.with_step)?,
            };
            match symbol {
                ..JUMP => return self.take_step(layer, symbol),
                JUMP => return self.jump(layer),
                _ => self.current = (self.current + (symbol - JUMP) as usize) % 4,
            }
        }
        Err(io::Error::other(FAULTS[2]))
    }

    fn take_first_step(&mut self, layer: &mut Layer) -> io::Result<()> {
        let sequence = &mut self.sequences[self.current];
        let step = self.steps.decompress(layer, 0, 0)?;
        *sequence = Sequence { time: sequence.time.wrapping_add(step.into()), step, outliers: 0 };
        Ok(())
    }

    fn take_step(&mut self, layer: &mut Layer, symbol: u32) -> io::Result<()> {
        let context = match symbol {
            0 => 7,
            1 => 1,
            2..10 => 2,
            10..MOST => 3,
            MOST => 4,
            MOST_BACK => 6,
            _ => 5,
        };
        let multiple = if symbol <= MOST { symbol as i32 } else { MOST as i32 - symbol as i32 };
        let sequence = &mut self.sequences[self.current];
        let step = self.steps.decompress(layer, multiple.wrapping_mul(sequence.step), context)?;
        sequence.time = sequence.time.wrapping_add(step.into());
        match symbol {
            1 => sequence.outliers = 0,
            0 | MOST | MOST_BACK => sequence.outliers += 1,
            _ => {}
        }
        if sequence.outliers > 3 {
            *sequence = Sequence { step, outliers: 0, ..*sequence };
        }
        Ok(())
    }

    /// Starts a sequence in place of the oldest.
    fn jump(&mut self, layer: &mut Layer) -> io::Result<()> {
        let high = self.steps.decompress(layer, (self.sequences[self.current].time >> 32) as i32, 8)?;
        let time = i64::from(high) << 32 | i64::from(layer.read_int()?);
        self.newest = (self.newest + 1) % 4;
        self.current = self.newest;
        self.sequences[self.current] = Sequence { time, ..Sequence::default() };
        Ok(())
    }
}
