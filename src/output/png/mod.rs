//! A picture of the first band, north up: coloured by value, and shaded as relief if it is a surface.
//!
//! The planes may already take all the memory that the job is allowed, so the picture is never held whole.
//! Its values are first sorted into strips of rows. The strips are read once for the colour scale, and again to be painted.

mod buckets;
mod paint;
mod picture;
mod scale;

use std::cell::Cell;
use std::io::{self, Write};

use paint::Painter;
use picture::Picture;

use super::OutputFile;
use crate::grid::Grid;
use crate::source::points::Dtype;

/// A picture with more pixels than this is compressed quickly rather than well.
const MANY_PIXELS: usize = 1 << 22;
/// The length of each chunk of image data in the file.
const CHUNK_BYTES: usize = 1 << 16;

pub(super) fn write(grid: &Grid, _: Option<Dtype>, sink: &mut OutputFile) -> io::Result<()> {
    let cancel = sink.get_ref().cancel.clone();
    let mut picture = Picture::of(grid, &cancel)?;
    let painter = Painter {
        ends: scale::ends(&mut picture, &cancel)?,
        relief: grid.state.bands()[0].is_height && grid.is_map(),
        width: picture.width,
        pixel: picture.pixel,
    };
    let failure = Cell::new(None);
    let check = || failure.take().map_or(Ok(()), Err);
    let mut encoder =
        png::Encoder::new(Watched { sink, failure: &failure }, picture.width as u32, picture.height as u32);
    encoder.set_color(png::ColorType::Rgba);
    let is_large = picture.width * picture.height > MANY_PIXELS;
    encoder.set_compression(if is_large { png::Compression::Fast } else { png::Compression::Balanced });
    let mut file = encoder.write_header()?;
    let mut rows = file.stream_writer_with_size(CHUNK_BYTES)?;

    let mut above = Vec::new();
    let mut strip = picture.strip(0)?;
    for next in 1..=picture.strips() {
        cancel.check().map_err(io::Error::other)?;
        let below = if next < picture.strips() { picture.strip(next)? } else { Vec::new() };
        rows.write_all(painter.paint(&above, &strip, &below).as_flattened())?;
        check()?;
        above = strip[strip.len() - picture.width..].to_vec();
        strip = below;
    }
    rows.finish()?;
    file.finish()?;
    check()
}

/// Keeps a sink's errors from the streaming encoder, which ignores a failure to write its last chunk.
struct Watched<'a> {
    sink: &'a mut OutputFile,
    failure: &'a Cell<Option<io::Error>>,
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let failure = self.failure.take().or_else(|| self.sink.write_all(bytes).err());
        self.failure.set(failure);
        Ok(bytes.len())
    }

    /// The sink's owner flushes it.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
