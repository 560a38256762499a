//! PLY, as text or in either byte order. The points are the `vertex` element, less its lists.

use std::io::{self, BufReader, Read};

use super::input::{Span, cut_off, damaged, number, unreadable};
use super::preamble::Preamble;
use super::records::{Flat, Held, Kind, Picker, Record};
use super::text::{Declared, Token};
use super::{Header, Input, Opened, ReadOptions, Reader, check_columns};
use crate::source::points::{Dtype, Parts, Size, with_type};
use crate::util::error::Result;

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Text,
    Binary { big_endian: bool },
}

struct Element {
    name: String,
    count: u64,
    properties: Vec<Property>,
}

struct Property {
    name: String,
    dtype: Dtype,
    /// For a list, the type of its length.
    length: Option<Dtype>,
}

pub(super) fn begins(head: &[u8]) -> bool {
    let first = head.trim_ascii_start().split(|byte| matches!(byte, b'\n' | b'\r')).next();
    first.is_some_and(|line| line.trim_ascii().eq_ignore_ascii_case(b"ply"))
}

pub(super) fn open(input: Input, options: &ReadOptions) -> Result<Opened> {
    let file = input.open()?;
    let mut preamble = Preamble::new(&file);
    let (encoding, mut before) = read_header(&mut preamble)?;
    let is_vertex = |element: &Element| ["vertex", "vertices", "point", "points"].contains(&element.name.as_str());
    let at = before.iter().position(is_vertex).ok_or_else(|| damaged("its header has no `vertex` element"))?;
    let is_last = before.drain(at + 1..).all(|element| element.count == 0);
    let vertex = before.remove(at);

    let mut record = Record::default();
    let kind = if encoding == (Encoding::Binary { big_endian: true }) { Kind::Swapped } else { Kind::Whole };
    for property in vertex.properties.iter().filter(|property| property.length.is_none()) {
        record.push(property.name.clone(), property.dtype, kind)?;
    }
    if record.stride == 0 {
        return Err(damaged("its `vertex` element has no plain properties"));
    }
    let Encoding::Binary { big_endian } = encoding else {
        let token = |property: &Property| match property.length {
            Some(_) => Token::List,
            None => Token::Number(property.dtype),
        };
        let rows = before.iter().filter(|element| !element.properties.is_empty()).map(|element| element.count);
        let declared = Declared {
            tokens: vertex.properties.iter().map(token).collect(),
            rows_before: rows.fold(0, u64::saturating_add),
            points: vertex.count,
            is_last,
        };
        return declared.open("PLY, ASCII", input, &preamble, record, options);
    };

    let mut walk = Walk::new(file.part(preamble.end, file.end), big_endian);
    for element in &before {
        walk.pass(element).map_err(|_| cut_off(vertex.count, 0))?;
    }
    let format = format!("PLY, binary {}-endian", if big_endian { "big" } else { "little" });
    if vertex.stride().is_some() {
        return Flat::open(format, input, walk.at, vertex.count, record, is_last);
    }
    let room = (file.end - walk.at) / record.stride as u64;
    if room < vertex.count {
        return Err(cut_off(vertex.count, room));
    }
    let header = Header::new(format, record.fields.clone(), Size::Exactly(vertex.count));
    let reader = Ragged { input, start: walk.at, big_endian, vertex, record };
    Ok((Header { nanoseconds: 50.0, ..header }, Box::new(reader)))
}

fn read_header(preamble: &mut Preamble) -> Result<(Encoding, Vec<Element>)> {
    let mut encoding = None;
    let mut elements = Vec::<Element>::new();
    loop {
        let line = preamble.line("end_header")?;
        let words: Vec<_> = line.split_whitespace().collect();
        let keyword = words.first().map(|word| word.to_ascii_lowercase()).unwrap_or_default();
        let dtype = |word: &str| {
            named_type(word).ok_or_else(|| preamble.fault(format!("has the type `{word:.40}`, which PLY lacks")))
        };
        let (length, item, name) = match (keyword.as_str(), words.get(1..).unwrap_or_default()) {
            ("end_header", _) => {
                return Ok((encoding.ok_or_else(|| damaged("its header has no `format` line"))?, elements));
            }
            ("format", [name, ..]) => {
                encoding = Some(match name.to_ascii_lowercase().as_str() {
                    "ascii" => Encoding::Text,
                    "binary_little_endian" => Encoding::Binary { big_endian: false },
                    "binary_big_endian" => Encoding::Binary { big_endian: true },
                    _ => return Err(preamble.fault(format!("has the format `{name:.40}`, which PLY lacks"))),
                });
                continue;
            }
            ("element", [name, count]) => {
                elements.push(Element { name: name.to_lowercase(), count: preamble.count(count)?, properties: vec![] });
                continue;
            }
            ("property", ["list", length, item, name @ ..]) => (Some(dtype(length)?), dtype(item)?, name),
            ("property", [item, name @ ..]) if !name.is_empty() => (None, dtype(item)?, name),
            // Some programs sign their files with no `comment`, but that is before any element.
            ("" | "comment" | "obj_info", _) => continue,
            (word, _) if elements.is_empty() && !["element", "property"].contains(&word) => continue,
            _ => return Err(preamble.fault(format!("is `{:.60}`, which is not PLY", line.escape_debug().to_string()))),
        };
        let element = elements.last_mut().ok_or_else(|| preamble.fault("has a property of no element"))?;
        element.properties.push(Property { name: name.join(" "), dtype: item, length });
        check_columns(element.properties.len())?;
    }
}

fn named_type(word: &str) -> Option<Dtype> {
    Some(match word.to_ascii_lowercase().as_str() {
        "char" => Dtype::I8,
        "uchar" => Dtype::U8,
        "short" => Dtype::I16,
        "ushort" => Dtype::U16,
        "int" => Dtype::I32,
        "uint" => Dtype::U32,
        "float" => Dtype::F32,
        "double" => Dtype::F64,
        sized => sized.parse().ok()?,
    })
}

impl Element {
    /// The size of every record, if there are no lists.
    fn stride(&self) -> Option<usize> {
        self.properties.iter().map(|property| property.length.is_none().then(|| property.dtype.size())).sum()
    }
}

/// Goes through binary records whose lists give each its own size.
struct Walk {
    bytes: BufReader<Span>,
    big_endian: bool,
    at: u64,
}

impl Walk {
    fn new(file: Span, big_endian: bool) -> Self {
        Self { at: file.at, bytes: BufReader::with_capacity(1 << 16, file), big_endian }
    }

    fn pass(&mut self, element: &Element) -> io::Result<()> {
        match element.stride() {
            Some(stride) => self.skip(element.count.saturating_mul(stride as u64)),
            None => (0..element.count).try_for_each(|_| self.record(element, |_| ())),
        }
    }

    /// Gives `keep` the bytes of each property that is not a list.
    fn record(&mut self, element: &Element, mut keep: impl FnMut(&[u8])) -> io::Result<()> {
        for property in &element.properties {
            let mut bytes = [0; 8];
            let bytes = &mut bytes[..property.length.unwrap_or(property.dtype).size()];
            self.bytes.read_exact(bytes)?;
            self.at += bytes.len() as u64;
            let Some(length) = property.length else {
                keep(bytes);
                continue;
            };
            if self.big_endian {
                bytes.reverse();
            }
            #[expect(clippy::unnecessary_cast, reason = "the same line serves every type")]
            let length = with_type!(length, T => number::<T>(bytes, 0) as i64 as u64);
            self.skip(length.saturating_mul(property.dtype.size() as u64))?;
        }
        Ok(())
    }

    fn skip(&mut self, bytes: u64) -> io::Result<()> {
        if bytes > self.bytes.get_ref().end - self.at {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.at += bytes;
        self.bytes.seek_relative(bytes as i64)
    }
}

/// Binary vertices with lists in them. A record can be found only from the one before, so the thread that claims a part
/// takes the lists out.
struct Ragged {
    input: Input,
    start: u64,
    big_endian: bool,
    vertex: Element,
    record: Record,
}

impl Reader for Ragged {
    fn parts(&self, fields: Vec<usize>, _: usize) -> Result<Parts<'_>> {
        let mut walk = Walk::new(self.input.open()?.part(self.start, u64::MAX), self.big_endian);
        let picker: Picker = self.record.picker(&fields);
        Ok(Box::new(crate::source::points::spans(self.vertex.count, picker.points_per_read()).map(move |points| {
            let mut records = Vec::new();
            for point in points {
                walk.record(&self.vertex, |bytes| records.extend_from_slice(bytes)).map_err(|cause| {
                    match cause.kind() {
                        io::ErrorKind::UnexpectedEof => cut_off(self.vertex.count, point),
                        _ => unreadable(cause),
                    }
                })?;
            }
            Ok(Held::part(picker.clone(), move || Ok(records)))
        })))
    }
}
