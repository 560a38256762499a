//! Users' text: reading it in whatever encoding their editor chose, and keeping it text in what is written.

use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};

/// UTF-16 if it has a byte order mark, else UTF-8 if it can be, else Latin-1.
pub(crate) fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let decoder =
        |file| encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let read = std::fs::File::open(path).and_then(|file| decoder(file).read_to_end(&mut bytes));
    read.map_err(|cause| Error::input(cause).reading(path).help("check the name"))?;
    Ok(String::from_utf8(bytes).unwrap_or_else(|other| other.into_bytes().into_iter().map(char::from).collect()))
}

pub(crate) fn escape_xml(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace(char::is_control, " ")
}

/// The SHA-256 of some bytes, in hexadecimal.
pub(crate) fn digest(bytes: &[u8]) -> String {
    use sha2::Digest;
    sha2::Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
