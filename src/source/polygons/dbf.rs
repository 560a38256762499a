//! Reads a Shapefile's attributes from its `.dbf` file.
//!
//! The `dbase` crate gives the layout and the encoding. The values are cut from the records here, since the crate rounds
//! ArcGIS's doubles to `f32` and long integers to `f64`, and does not say which records are deleted.

use std::io::Cursor;

use serde_json::Value;
use shapefile::dbase::encoding::{DynEncoding, EncodingRs};
use shapefile::dbase::{CodePageMark, Encoding, FieldType, ReaderBuilder, UnicodeLossy};

use super::Attribute;
use super::shapefile::damaged;
use crate::util::error::{Error, Result};

pub(super) struct Table {
    /// Of the records that are not deleted.
    pub attributes: Vec<Attribute>,
    /// For each record.
    pub is_deleted: Vec<bool>,
    pub notes: Vec<String>,
}

/// `code_page` is the text of the `.cpg` file.
pub(super) fn read(bytes: &[u8], code_page: Option<&str>) -> Result<Table> {
    let open = |encoding: DynEncoding| {
        let reader = ReaderBuilder::new().with_encoding(encoding).build(Cursor::new(bytes));
        reader.map_err(|cause| damaged(format!("in its .dbf file: {cause}")))
    };
    let header = *open(UnicodeLossy.into())?.header();
    let record_bytes = usize::from(header.size_of_record).max(1);
    let body = bytes.get(header.offset_to_first_record.into()..);
    let body = body.and_then(|body| body.get(..record_bytes * header.num_records as usize));
    let body = body.ok_or_else(|| damaged("its .dbf file ends before its last row"))?;
    let encoding = encoding_of(code_page, header.code_page_mark, body)?;
    let reader = open(encoding.clone())?;

    let is_deleted = |record: &[u8]| record[0] == b'*';
    let records = || body.chunks(record_bytes);
    let mut table =
        Table { attributes: Vec::new(), is_deleted: records().map(is_deleted).collect(), notes: Vec::new() };
    let mut end = 1;
    for field in reader.fields() {
        let span = end..end + usize::from(field.length());
        end = span.end;
        let name = field.name();
        let Some(parse) = parser_of(field.field_type()) else {
            table.notes.push(format!("the attribute `{name}` is left out, since its type is {}", field.field_type()));
            continue;
        };
        let value = |(record, row): (&[u8], usize)| {
            let bytes = record.get(span.clone()).ok_or_else(|| damaged("its .dbf file has rows that are too short"))?;
            // A writer that cuts text to fit its field may split a letter.
            let text = encoding.decode(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes));
            let text = text.split('\0').next().unwrap_or_default().trim_end();
            if text.is_empty() {
                return Ok(Value::Null);
            }
            parse(text).ok_or_else(|| damaged(format!("in row {row} of its .dbf file, `{name}` is `{}`", text.trim())))
        };
        let values = records().zip(1..).filter(|(record, _)| !is_deleted(record)).map(value).collect::<Result<_>>()?;
        table.attributes.push(Attribute { name: name.into(), values });
    }
    Ok(table)
}

/// The encoding in the `.cpg` file; else UTF-8 if the records are that; else the header's; else Latin-1.
fn encoding_of(code_page: Option<&str>, mark: CodePageMark, records: &[u8]) -> Result<DynEncoding> {
    let stated = code_page.map(str::trim).filter(|name| !name.is_empty());
    let by_label =
        |name: &str| encoding_rs::Encoding::for_label(name.as_bytes()).map(|own| EncodingRs::from(own).into());
    let by_name = |name: &str| DynEncoding::from_name(name.trim_start_matches("ANSI ")).or_else(|| by_label(name));
    if let Some(encoding) = stated.and_then(by_name) {
        return Ok(encoding);
    }
    if str::from_utf8(records).is_ok() {
        return Ok(UnicodeLossy.into());
    }
    if let Some(name) = stated {
        return Err(Error::input(format!("its .cpg file names the unknown encoding `{name:.40}`"))
            .help("export the polygons again in UTF-8"));
    }
    // The crate takes a mark that it does not know for UTF-8. GDAL's usual mark, for Latin-1, is one of those.
    let marked = if matches!(mark, CodePageMark::Undefined | CodePageMark::Invalid | CodePageMark::Utf8) {
        None
    } else {
        mark.to_encoding()
    };
    Ok(marked.unwrap_or_else(|| EncodingRs::from(encoding_rs::WINDOWS_1252).into()))
}

/// What makes a value of a field's text. `None` for the types of FoxPro and for memos, which Shapefiles do not have.
fn parser_of(kind: FieldType) -> Option<fn(&str) -> Option<Value>> {
    match kind {
        FieldType::Character => Some(|text| Some(text.into())),
        FieldType::Numeric | FieldType::Float => Some(number),
        FieldType::Logical => Some(truth),
        FieldType::Date => Some(date),
        _ => None,
    }
}

/// GDAL fills a field that has no number with asterisks, and some locales write a decimal comma.
fn number(text: &str) -> Option<Value> {
    let text = text.trim();
    if text.starts_with('*') {
        return Some(Value::Null);
    }
    text.parse::<i64>().map(Value::from).or_else(|_| text.replace(',', ".").parse::<f64>().map(Value::from)).ok()
}

fn truth(text: &str) -> Option<Value> {
    match text.trim() {
        "T" | "t" | "Y" | "y" | "1" => Some(true.into()),
        "F" | "f" | "N" | "n" | "0" => Some(false.into()),
        "?" => Some(Value::Null),
        _ => None,
    }
}

fn date(text: &str) -> Option<Value> {
    Some(match text.trim() {
        "0" | "00000000" => Value::Null,
        digits if digits.len() == 8 && digits.is_ascii() => {
            format!("{}-{}-{}", &digits[..4], &digits[4..6], &digits[6..]).into()
        }
        other => other.into(),
    })
}
