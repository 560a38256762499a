//! Reads users' text in whatever encoding their editor chose, and escapes it for output.

use std::borrow::Cow;
use std::io::Read;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;

/// The one place where a file's bytes become text. The encoding is detected, and a byte order mark is dropped.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    detect(bytes).decode(bytes).0
}

fn detect(bytes: &[u8]) -> &'static Encoding {
    // A few letters could be in many encodings. Naming a country of western Europe settles such doubts for Latin-1.
    const COUNTRY: &[u8] = b"de";
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(Some(COUNTRY), Utf8Detection::Allow)
}

/// The encoding that the start of a file shows, unless that is UTF-8. The start may end within a letter.
pub(crate) fn older_encoding(start: &[u8]) -> Option<&'static Encoding> {
    std::str::from_utf8(start).err()?.error_len()?;
    Some(detect(start))
}

/// Like [`decode`], for one of a file's many values. `encoding` is what [`older_encoding`] said of the file.
pub(crate) fn as_utf8<'a>(value: &'a [u8], encoding: Option<&'static Encoding>) -> Cow<'a, str> {
    // Files that were joined end to end may have both.
    std::str::from_utf8(value)
        .map_or_else(|_| encoding.unwrap_or_else(|| detect(value)).decode_without_bom_handling(value).0, Cow::Borrowed)
}

/// Prepares a stream that is cut into lines before it is [decoded](decode). UTF-16 with a byte order mark comes out as
/// UTF-8. Anything else comes out as it is, less a mark.
pub(crate) fn without_utf16(bytes: impl Read + Send) -> impl Read + Send {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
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
    digest_of_runs([bytes])
}

/// Like [`digest`], for bytes that come a run at a time.
pub(crate) fn digest_of_runs(runs: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    use sha2::Digest;
    let hasher = runs.into_iter().fold(sha2::Sha256::new(), Digest::chain_update);
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}
