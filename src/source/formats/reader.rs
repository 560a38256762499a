//! What each format gives for one file.

use std::borrow::Cow;

use super::left_out::LeftOut;
use super::text_columns::TextField;
use crate::source::crs::Crs;
use crate::source::points::{Area, Dtype, Parts, Scale, Size};
use crate::util::error::Result;

pub(super) type Opened = (Header, Box<dyn Reader>);

/// One file. It holds no handle between reads, so any number can be open.
pub(super) trait Reader: Send + Sync {
    /// Starts a read of these places in the header's fields. Parts give stored numbers; the caller scales them.
    ///
    /// The places after the last field are those of the header's columns of text.
    fn parts(&self, fields: Vec<usize>, part_points: usize) -> Result<Parts<'_>>;

    /// For a file with an index, a reader that leaves out what is surely outside the area, whose ranges are of fields.
    fn prune(&self, _area: &Area) -> Option<PrunedFile<'_>> {
        None
    }

    /// Whether release 0.1.0 knew this field's range too. See [`Area::is_as_first_release`].
    fn had_range_in_first_release(&self, _field: usize) -> bool {
        true
    }

    /// Whether the file has an index by which it can be pruned.
    fn is_indexed(&self) -> bool {
        false
    }

    /// For a file that is pruned by its nodes' own ranges, the share of a field's range that a node covers on average.
    fn node_share(&self, _field: usize) -> f64 {
        1.0
    }

    /// For the reader of a [`PrunedFile`], whether its nodes are Parquet's row groups.
    fn has_row_groups(&self) -> bool {
        false
    }

    /// These fields, if a GPU can decode them.
    #[cfg(feature = "laz")]
    fn decodable(&self, _fields: &[usize]) -> Option<super::las::DecodableFields> {
        None
    }

    /// The file, if it is LAS. A read of no fields then gives its records as they are stored.
    fn las(&self) -> Option<&super::Input> {
        None
    }

    /// For LAS, where these fields are in its records.
    fn record_picker(&self, _fields: &[usize]) -> Option<super::records::Picker> {
        None
    }

    /// For text, the account of the lines that the latest read left out.
    fn left_out(&self) -> Option<&LeftOut> {
        None
    }
}

/// The nodes of a file that may lie within an area.
pub(super) struct PrunedFile<'a> {
    pub reader: Box<dyn Reader + 'a>,
    pub skipped_nodes: u64,
    pub skipped_points: u64,
}

pub(super) struct Header {
    /// In words, with its version.
    pub format: String,
    pub fields: Vec<Field>,
    pub texts: Vec<TextField>,
    pub size: Size,
    pub crs: Option<Crs>,
    /// As in [`SourceStats`](crate::source::points::SourceStats).
    pub nanoseconds: f64,
    pub scratch: u64,
    /// What a user should know, each as a clause that follows the file's name.
    pub notes: Vec<String>,
}

impl Header {
    /// For a format that states no system, and is quick to read.
    pub(super) fn new(format: impl Into<String>, fields: Vec<Field>, size: Size) -> Self {
        Self {
            format: format.into(),
            fields,
            texts: Vec::new(),
            size,
            crs: None,
            nanoseconds: 5.0,
            scratch: super::records::READ_BYTES as u64,
            notes: Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub name: Cow<'static, str>,
    /// The file's own name for it, if it has been renamed.
    pub alias: Option<Cow<'static, str>>,
    pub dtype: Dtype,
    pub scale: Option<Scale>,
    /// The least and greatest value, as the file claims.
    pub range: Option<[f64; 2]>,
}

impl Field {
    pub(super) fn new(name: impl Into<Cow<'static, str>>, dtype: Dtype) -> Self {
        Self { name: name.into(), alias: None, dtype, scale: None, range: None }
    }
}
