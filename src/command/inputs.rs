//! The options that name a command's inputs, and say how to read them.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use crate::storage;
use crate::{Cancel, Crs, Files, ReadOptions, RecordLayout, Result};

/// Parses a `--crs` value: a code, WKT or PROJJSON, or the path of a file that holds one of these.
pub fn crs(text: &str) -> Result<Crs> {
    let path = Path::new(text);
    if path.is_file() || storage::is_url(path) { storage::read_text(path)?.parse() } else { text.parse() }
}

#[derive(Clone, Copy, ValueEnum)]
enum Decimal {
    Point,
    Comma,
}

#[derive(Args)]
#[command(next_help_heading = "Inputs")]
pub struct Inputs {
    /// A file, a folder, a quoted glob, a URL, a .vpc file, @list.txt, - for standard input, or synthetic:N. Several are one cloud
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Take the inputs to be in this CRS, whatever they state: EPSG:2154, WKT, or a file of WKT
    #[arg(long, value_parser = crs)]
    crs: Option<Crs>,
    /// Name the columns in order (id,y,x,z), or some of them (x=Rechtswert,z=4)
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// The decimal mark in text, where the file does not settle it
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// Read files with no header as binary records: kitti, or fields such as x:f64,y:f64,z:f32,class:u8,_:3
    #[arg(long, value_name = "LAYOUT")]
    raw: Option<RecordLayout>,
    /// Leave out lines and whole files that cannot be read, and name them
    #[arg(long)]
    skip_bad: bool,
    /// Read even the files, COPC nodes and row groups that say they lie outside --bounds
    #[arg(long)]
    read_all: bool,
}

impl Inputs {
    pub fn are_given(&self) -> bool {
        !self.inputs.is_empty()
    }

    pub fn open(&self, cancel: &Cancel) -> Result<Files> {
        let mut options =
            ReadOptions::new().columns(&self.columns).skip_bad(self.skip_bad).read_all(self.read_all).cancel(cancel);
        if let Some(layout) = &self.raw {
            options = options.raw(layout.clone());
        }
        if let Some(crs) = &self.crs {
            options = options.crs(crs.clone());
        }
        if let Some(mark) = self.decimal {
            options = options.decimal_comma(matches!(mark, Decimal::Comma));
        }
        Files::open_with(&self.inputs, &options)
    }
}
