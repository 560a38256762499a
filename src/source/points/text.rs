//! How a column of text travels from a reader to a writer, among columns of numbers.
//!
//! Its values lie end to end in a buffer beside the columns. The column itself is `f64`, and has each value's place in
//! that buffer, or NaN for a null. So pruning, gaps and bad lines treat it as they treat any column.

/// A read ends early once it has this many bytes of text, however few points that is.
pub(crate) const SEGMENT_BYTES: usize = 1 << 20;

/// A value begins with its length, and a byte for `is_number`.
const HEAD: usize = size_of::<u32>() + 1;

#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    /// In UTF-8.
    pub bytes: &'a [u8],
    /// Whether it is a field of a text file that loses nothing when it is read as a number.
    pub is_number: bool,
}

impl<'a> Text<'a> {
    /// The value at a place in a buffer.
    pub(crate) fn at(buffer: &'a [u8], place: f64) -> Option<Self> {
        if place.is_nan() {
            return None;
        }
        let (&[length @ .., is_number], rest) = buffer[place as usize..].split_first_chunk::<HEAD>()?;
        Some(Self { bytes: &rest[..u32::from_ne_bytes(length) as usize], is_number: is_number != 0 })
    }

    /// Appends the value to a buffer, and returns its place.
    pub(crate) fn push(self, buffer: &mut Vec<u8>) -> f64 {
        let place = buffer.len();
        buffer.extend((self.bytes.len() as u32).to_ne_bytes());
        buffer.push(self.is_number.into());
        buffer.extend_from_slice(self.bytes);
        place as f64
    }
}
