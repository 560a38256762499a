//! Files of points. A format is one module, and one line in [`FORMATS`].

mod expand;
mod files;
mod input;
mod las;
mod names;
mod options;
mod part;
mod reader;
mod records;
mod synthetic;
mod text;

pub use files::{FileInfo, Files};
use input::Input;
pub use options::ReadOptions;
use reader::{Field, Header, Opened, Reader};

use crate::error::{Error, Result};

/// A format that is told by its first bytes. Whatever has none of these is tried as text.
struct Format {
    name: &'static str,
    magic: &'static [u8],
    extensions: &'static [&'static str],
    open: fn(Input, &ReadOptions) -> Result<Opened>,
}

const FORMATS: &[Format] = &[Format { name: "LAS", magic: b"LASF", extensions: &["las", "laz"], open: las::open }];

/// Enough for any magic number.
const HEAD: usize = 16;

fn by_content(head: &[u8]) -> Option<&'static Format> {
    FORMATS.iter().find(|format| head.starts_with(format.magic))
}

fn by_extension(extension: &str) -> Option<&'static Format> {
    FORMATS.iter().find(|format| format.extensions.contains(&extension))
}

fn open(input: Input, options: &ReadOptions) -> Result<Opened> {
    let head = input.head(HEAD)?;
    if head.is_empty() {
        return Err(Error::input("it is empty").help("the download or the program that wrote it may have failed"));
    }
    if let Some(format) = by_content(&head) {
        return (format.open)(input, options);
    }
    let named = by_extension(&input::extension(&input.path));
    text::open(input, options).map_err(|error| match named {
        Some(Format { name, .. }) => Error::input(format!("it is named as {name}, but does not begin as {name} does"))
            .help("it may be damaged, or an error page that was saved in its place"),
        None => error,
    })
}

/// The error for content that no reader takes.
fn unknown() -> Error {
    let names: Vec<_> = FORMATS.iter().map(|format| format.name).collect();
    Error::input("it is in no known format").help(format!("gridfold reads {}, LAZ, COPC and text", names.join(", ")))
}
