//! Binary records with no header, as the user describes them.

use std::str::FromStr;

use super::records::{Flat, Kind, Record};
use super::{Input, Opened};
use crate::source::points::Dtype;
use crate::util::error::{Error, Result};
use crate::util::human;

/// In a folder, files with these extensions are taken to be raw records.
pub(super) const EXTENSIONS: [&str; 3] = ["bin", "raw", "dat"];

const KNOWN: [(&str, &str); 2] = [("kitti", "x,y,z,intensity"), ("nuscenes", "x,y,z,intensity,ring")];

/// What is in each record of a file that has no header.
///
/// It is parsed from `NAME[:TYPE]` for each field in order, or from `kitti` or `nuscenes`. The type is `f32` unless
/// given, and little-endian unless it ends in `be`. `_:N` passes over N bytes.
///
/// ```
/// let layout: gridfold::RecordLayout = "x:f64,y:f64,z,class:u8,_:3".parse()?;
/// let options = gridfold::ReadOptions::new().raw(layout);
/// # Ok::<(), gridfold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RecordLayout(Record);

impl FromStr for RecordLayout {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = KNOWN.iter().find(|(name, _)| text.trim().eq_ignore_ascii_case(name));
        let wrong = |what: String| Error::usage(what).help("write it like kitti, or x:f64,y:f64,z:f32,class:u8,_:3");
        let mut record = Record::default();
        for field in known.map_or(text, |(_, fields)| fields).split(',') {
            let (name, kind) = field.split_once(':').unwrap_or((field, "f32"));
            let name = name.trim();
            let kind = kind.trim().to_ascii_lowercase();
            let (bare, order) = match kind.strip_suffix("be") {
                Some(bare) => (bare, Kind::Swapped),
                None => (kind.trim_end_matches("le"), Kind::Whole),
            };
            match name {
                "" => return Err(wrong("a field of the record has no name".into())),
                "_" => record.pad(kind.parse().or_else(|_| bare.parse().map(Dtype::size))?)?,
                _ if name.parse::<Dtype>().is_ok() => return Err(wrong(format!("the field `{name}` has no name"))),
                _ => record.push(name.to_owned(), bare.parse()?, order)?,
            }
        }
        if record.fields.is_empty() || known.is_none() && !text.contains([',', ':']) {
            return Err(wrong(format!("`{text}` does not describe a record")));
        }
        Ok(Self(record))
    }
}

pub(super) fn open(input: Input, RecordLayout(record): &RecordLayout) -> Result<Opened> {
    let length = input.length;
    let stride = record.stride as u64;
    if !length.is_multiple_of(stride) {
        return Err(Error::input(format!("its {} bytes are not whole records of {stride}", human::count(length)))
            .help("check the layout that --raw gives; if that is right, the file is cut off"));
    }
    Flat::open("raw records".into(), input, 0, length / stride, record.clone(), true)
}
