//! The account of what a read left out. Saved states carry it as it is, so a new field needs a default.

use serde::{Deserialize, Serialize};

use crate::util::human;

/// How many files [`Skipped::notes`] names of each kind.
const NAMED: usize = 5;

/// What was not read: because it lies outside the bounds, is no point, or is damaged and that was allowed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Whole files outside the bounds.
    pub outside_files: u64,
    /// COPC nodes outside the bounds, in files that were read.
    pub outside_nodes: u64,
    /// Parquet row groups outside the bounds, in files that were not skipped whole.
    #[serde(default, skip_serializing_if = "num_traits::Zero::is_zero")]
    pub outside_row_groups: u64,
    /// The points in all of those. They count as `outside`, whatever a filter would have made of them.
    pub outside_points: u64,
    /// Files that were left out whole. None of their points is counted anywhere.
    pub bad_files: Vec<BadFile>,
    /// Files of text from which lines were left out. Those lines are not counted as points.
    pub bad_lines: Vec<BadLines>,
    /// Files of text with a spreadsheet's rows of totals, which are never points. Each `reason` has the row's label.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub total_rows: Vec<BadLines>,
}

/// A file that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BadFile {
    /// The file's path.
    pub path: String,
    /// What is wrong with the file.
    pub reason: String,
}

/// The lines of one file that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BadLines {
    /// The file's path.
    pub path: String,
    /// The number of bad lines.
    pub count: u64,
    /// The first twenty bad lines.
    pub first: Vec<BadLine>,
}

/// A line that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BadLine {
    /// The line's number, from 1.
    pub line: u64,
    /// What is wrong with the line.
    pub reason: String,
}

impl BadLines {
    /// How many of a file's bad lines are named. All are counted.
    pub(crate) const NAMED: usize = 20;

    /// Joins the lists of two consecutive reads. The last file of one read may be the first file of the next.
    fn joined(earlier: &[Self], later: &[Self]) -> Vec<Self> {
        let mut all = earlier.to_vec();
        let mut later = later.iter().cloned().peekable();
        if let Some(last) = all.last_mut()
            && let Some(rest) = later.next_if(|next| next.path == last.path)
        {
            last.count = last.count.saturating_add(rest.count);
            last.first.extend(rest.first);
            last.first.truncate(Self::NAMED);
        }
        all.extend(later);
        all
    }
}

impl Skipped {
    /// Adds all that was left out of other inputs.
    pub(crate) fn add(&mut self, others: &Self) {
        self.outside_files += others.outside_files;
        self.outside_nodes += others.outside_nodes;
        self.outside_row_groups += others.outside_row_groups;
        self.outside_points += others.outside_points;
        self.add_from_inputs(others);
    }

    /// Adds what was left out of other inputs, apart from what lay outside the bounds.
    pub(crate) fn add_from_inputs(&mut self, others: &Self) {
        self.bad_files.extend_from_slice(&others.bad_files);
        self.bad_lines.extend_from_slice(&others.bad_lines);
        self.total_rows.extend_from_slice(&others.total_rows);
    }

    /// Adds the lines of an `earlier` read, which stopped where this one began.
    pub(crate) fn follow(&mut self, earlier: &Self) {
        self.bad_lines = BadLines::joined(&earlier.bad_lines, &self.bad_lines);
        self.total_rows = BadLines::joined(&earlier.total_rows, &self.total_rows);
    }

    /// What was left out, in a few sentences. The list is empty if nothing was left out.
    pub fn notes(&self) -> Vec<String> {
        let some = |count: u64, what| format!("{} {what}{}", human::count(count), if count == 1 { "" } else { "s" });
        let mut notes = Vec::new();
        let outside =
            [(self.outside_files, "file"), (self.outside_nodes, "COPC node"), (self.outside_row_groups, "row group")];
        let outside: Vec<_> = outside.iter().filter(|(count, _)| *count > 0).map(|&(n, what)| some(n, what)).collect();
        if !outside.is_empty() {
            let outside = outside.join(" and ");
            let points = some(self.outside_points, "point");
            notes.push(format!("skipped {outside} outside the bounds, with {points}; --read-all reads them"));
        }
        let lines = |BadLines { path, count, first }: &BadLines, what| {
            let first = first.first().map_or("", |bad| &bad.reason);
            format!("skipped {} of {path}: {first}", some(*count, what))
        };
        notes.extend(self.total_rows.iter().take(NAMED).map(|rows| lines(rows, "total row")));
        notes.extend(self.bad_files.iter().take(NAMED).map(|bad| format!("skipped {}: {}", bad.path, bad.reason)));
        notes.extend(self.bad_lines.iter().take(NAMED).map(|bad| lines(bad, "bad line")));
        if self.bad_files.len() + self.bad_lines.len() > 1 {
            let files = some(self.bad_files.len() as u64, "bad file");
            let lines = some(self.bad_lines.iter().map(|bad| bad.count).sum(), "bad line");
            notes.push(format!("skipped {files} and {lines} in all; --report lists them"));
        }
        notes
    }
}
