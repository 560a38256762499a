//! The outer layer of a state file: a signature, a version, and frames that each end in a checksum.
//!
//! A checksum covers all of the file before it, but for the other checksums. So a frame that is lost, repeated or from
//! another file is noticed too.

use std::io::{self, Read, Write};

use crc32fast::Hasher;

use crate::util::error::{Error, Result};
use crate::util::human;

/// As in PNG, a transfer that takes the file for text changes this.
const SIGNATURE: &[u8; 12] = b"\x89gridfold\r\n\x1a";
/// The newest version. A file has the oldest that can hold it.
const VERSION: u32 = 4;
/// The bytes of a frame besides its content.
pub(super) const OVERHEAD: u64 = 8;

/// The error for a file whose content contradicts the format.
pub(super) fn damaged(what: impl std::fmt::Display) -> Error {
    Error::input(what).help("the file is damaged; copy it again, or run its job again")
}

pub(super) struct Writer<W> {
    out: W,
    checksum: Hasher,
}

impl<W: Write> Writer<W> {
    pub(super) fn new(out: W, version: u32) -> io::Result<Self> {
        let mut writer = Self { out, checksum: Hasher::new() };
        writer.put(SIGNATURE)?;
        writer.put(&version.to_le_bytes())?;
        Ok(writer)
    }

    pub(super) fn frame(&mut self, content: &[u8]) -> io::Result<()> {
        self.put(&u32::try_from(content.len()).map_err(io::Error::other)?.to_le_bytes())?;
        self.put(content)?;
        self.out.write_all(&self.checksum.clone().finalize().to_le_bytes())
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.out.write_all(bytes)
    }
}

/// A place between two frames, from which reading can go on.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    pub offset: u64,
    checksum: u32,
}

impl Mark {
    /// Reads the signature and the version.
    pub(super) fn start(input: &mut dyn Read) -> Result<Self> {
        let mut head = Vec::new();
        input.take(SIGNATURE.len() as u64 + 4).read_to_end(&mut head).map_err(Error::input)?;
        match head.strip_prefix(SIGNATURE).and_then(|rest| rest.try_into().ok()).map(u32::from_le_bytes) {
            Some(1..=VERSION) => Ok(Self { offset: head.len() as u64, checksum: crc32fast::hash(&head) }),
            Some(0) => Err(damaged("its version is 0")),
            Some(newer) => Err(Error::input(format!("it is a state of version {newer}, from a newer gridfold"))
                .because(format!("this one reads up to version {VERSION}"))
                .help("upgrade gridfold")),
            None if SIGNATURE.starts_with(&head) || head.starts_with(SIGNATURE) => Err(cut_off(head.len() as u64)),
            None if is_state(&head) => {
                Err(Error::input("it was changed as if it were text").help("copy it again, in binary mode"))
            }
            None => Err(Error::input("it is not a gridfold state")
                .help("make one with `gridfold grid INPUT ... -o NAME.gridfold`")),
        }
    }

    /// Reads the next frame's content from an input of `length` bytes. No more is allocated than the input holds.
    pub(super) fn frame(&mut self, input: &mut dyn Read, length: u64) -> Result<Vec<u8>> {
        let mut fill = |out: &mut [u8]| {
            input.read_exact(out).map_err(|cause| match cause.kind() {
                io::ErrorKind::UnexpectedEof => cut_off(length),
                _ => Error::input(cause),
            })
        };
        let mut size = [0; 4];
        let mut stated = [0; 4];
        fill(&mut size)?;
        let end = self.offset + OVERHEAD + u64::from(u32::from_le_bytes(size));
        if end > length {
            return Err(cut_off(length));
        }
        let mut content = vec![0; u32::from_le_bytes(size) as usize];
        fill(&mut content)?;
        fill(&mut stated)?;
        let mut checksum = Hasher::new_with_initial(self.checksum);
        checksum.update(&size);
        checksum.update(&content);
        let checksum = checksum.finalize();
        if checksum != u32::from_le_bytes(stated) {
            let start = human::count(self.offset);
            let end = human::count(end);
            return Err(damaged(format!("the checksum of bytes {start} to {end} is wrong")));
        }
        *self = Self { offset: end, checksum };
        Ok(content)
    }
}

/// Whether a file that begins with these bytes is, or once was, a state.
pub(crate) fn is_state(head: &[u8]) -> bool {
    head.windows(9).take(4).any(|bytes| bytes.starts_with(b"gridfold") && b"\r\n".contains(&bytes[8]))
}

fn cut_off(length: u64) -> Error {
    Error::input(format!("it ends too soon, at byte {}", human::count(length)))
        .help("the file is incomplete or damaged; copy it again, or run its job again")
}
