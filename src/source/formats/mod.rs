//! Files of points. A format is one module, and one line in [`FORMATS`].

mod bucket;
mod common;
mod copies;
#[cfg(feature = "e57")]
mod e57;
mod entry;
mod expand;
mod files;
mod foreign;
mod gaps;
mod input;
mod input_file;
mod las;
mod left_out;
mod listed;
mod names;
mod npy;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
mod part;
mod pattern;
mod pcd;
mod ply;
mod preamble;
mod pruned;
mod raw;
mod reader;
mod records;
mod source;
mod stac;
mod synthetic;
mod text;
mod text_columns;

pub use files::{FileInfo, Files};
pub(crate) use gaps::WithGaps;
use input::Input;
pub(crate) use input::number;
pub(crate) use input_file::{InputFile, LasField, RecordColumns};
pub(crate) use las::PointFormat;
pub(crate) use las::slot::FieldSlot;
pub(crate) use las::stored::{ExtraBytes, Record, RecordField, StoredLas};
pub(crate) use las::summary::RecordSummary;
pub(crate) use listed::RemoteNeeds;
pub(crate) use npy::{is_npy, read_npy_array};
pub use options::ReadOptions;
#[cfg(feature = "cli")]
pub(crate) use pattern::matches;
pub use raw::RecordLayout;
use reader::{Field, Header, Opened, Reader};

use crate::storage::Spools;
use crate::util::error::{Error, Result};
use crate::util::naming;

/// A format that is told by its first bytes. Whatever is none of these is tried as text.
struct Format {
    name: &'static str,
    begins: fn(&[u8]) -> bool,
    extensions: &'static [&'static str],
    open: Open,
    /// Whether a URL is read by ranges. Otherwise it is fetched whole.
    by_ranges: bool,
}

type Open = fn(Input, &ReadOptions) -> Result<Opened>;

/// The reader of a format that has a cargo feature, or else one that says how to get it.
macro_rules! optional {
    ($feature:literal, $open:path) => {{
        #[cfg(feature = $feature)]
        let open: Open = $open;
        #[cfg(not(feature = $feature))]
        let open: Open = |_, _| Err(not_built($feature));
        open
    }};
}

#[rustfmt::skip]
const FORMATS: &[Format] = &[
    Format { name: "LAS", begins: |head| head.starts_with(b"LASF"), extensions: &["las", "laz"], open: las::open, by_ranges: true },
    Format { name: "PLY", begins: ply::begins, extensions: &["ply"], open: ply::open, by_ranges: false },
    Format { name: "PCD", begins: pcd::begins, extensions: &["pcd"], open: pcd::open, by_ranges: false },
    Format { name: "E57", begins: |head| head.starts_with(b"ASTM-E57"), extensions: &["e57"], open: optional!("e57", e57::open), by_ranges: false },
    Format { name: "NPY", begins: |head| head.starts_with(npy::MAGIC), extensions: &["npy"], open: npy::open, by_ranges: false },
    Format { name: "Parquet", begins: |head| head.starts_with(b"PAR1") && !text::is_plain(head), extensions: &["parquet", "pq"], open: optional!("parquet", parquet::open), by_ranges: true },
];

/// Enough to tell any format.
const HEAD: usize = 4096;
/// In one file. It is checked before a header's count of them is believed.
const MOST_COLUMNS: usize = 4096;

fn by_content(head: &[u8]) -> Option<&'static Format> {
    FORMATS.iter().find(|format| (format.begins)(head))
}

fn by_extension(extension: &str) -> Option<&'static Format> {
    FORMATS.iter().find(|format| format.extensions.contains(&extension))
}

fn is_read_by_ranges(input: &Input) -> Result<bool> {
    Ok(by_content(&input.head(HEAD)?).is_some_and(|format| format.by_ranges))
}

fn open(input: Input, options: &ReadOptions, spools: &Spools) -> Result<Opened> {
    let head = input.head(HEAD)?;
    let extension = naming::extension(&input.path);
    if head.is_empty() {
        return Err(Error::input("it is empty").help("the download or the program that wrote it may have failed"));
    }
    if let Some(format) = by_content(&head) {
        return (format.open)(input, options);
    }
    // Raw records can begin with any bytes, gzip's too, so for them only the name says that they are gzipped.
    let layout = options.raw.as_ref();
    if let Some(layout) = layout.filter(|_| extension != "gz" && !text::is_plain(&head)) {
        return raw::open(input, layout);
    }
    let head = text::decoded_head(&input, HEAD)?;
    if let Some(format) = by_content(&head) {
        return (format.open)(input.spooled(text::content(&input)?, spools)?, options);
    }
    if let Some(layout) = layout.filter(|_| !text::is_plain(&head)) {
        return raw::open(input.spooled(input.unzipped()?, spools)?, layout);
    }
    let misnamed = by_extension(&extension)
        .map(|Format { name, .. }| format!("it is named as {name}, but does not begin as {name} does"));
    if let Err(foreign) = foreign::refuse(&head, &extension) {
        return Err(misnamed.iter().fold(foreign, Error::because));
    }
    text::open(input, options).map_err(|error| match misnamed {
        Some(misnamed) => {
            Error::input(misnamed).help("it may be damaged, or an error page that was saved in its place")
        }
        None => error,
    })
}

/// The error for content that no reader takes.
fn unknown() -> Error {
    let names: Vec<_> = FORMATS.iter().map(|format| format.name).collect();
    Error::input("it is in no known format").help(format!(
        "gridfold reads {}, LAZ, COPC and text; --raw describes binary records with no header",
        names.join(", ")
    ))
}

#[cfg(not(all(feature = "e57", feature = "laz", feature = "parquet")))]
fn not_built(feature: &str) -> Error {
    Error::input("this build cannot read its format").help(format!("build gridfold with its `{feature}` feature"))
}

fn check_columns(count: usize) -> Result<()> {
    if count <= MOST_COLUMNS {
        return Ok(());
    }
    Err(Error::input(format!("it has {count} columns or more, and the limit is {MOST_COLUMNS}"))
        .help("save it again with only the columns that are needed"))
}
