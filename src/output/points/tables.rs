//! Points as CSV, PLY, NPY and Parquet.

use std::io::{self, Write};

use super::files::{Batches, FileSet, as_ours};
use super::reader::Routes;
use super::table::{Rows, Table, View, value};
use crate::engine::pick::{Picked, Shape};
use crate::output::csv::{end_row, push_number, push_text, text_field};
use crate::output::{OutputFile, npy};
use crate::source::crs::Crs;
use crate::source::formats::number;
use crate::source::points::Dtype;
use crate::util::atomic_file::Draft;
use crate::util::error::{Error, Result};

/// Some files, each of which holds a view of one table.
#[derive(Clone, Copy)]
pub(super) struct Tables<'a> {
    pub table: &'a Table,
    pub views: &'a [View],
    pub files: FileSet<'a>,
    pub crs: Option<&'a Crs>,
}

type Drafts = Result<Vec<Draft<'static>>>;

impl Tables<'_> {
    /// As [`FileSet::write`], with each file's own columns.
    pub(super) fn write<T: Send>(
        self,
        encode: impl Fn(usize, Rows) -> Result<T> + Sync,
        write: impl Fn(usize, Batches<T>, &mut OutputFile) -> io::Result<()> + Sync,
    ) -> Drafts {
        let encode = |file: usize, picked| encode(file, self.views[file].rows(picked)?);
        self.files.write(Shape::Columns(&self.table.places), encode, write)
    }

    /// A pass that comes before the one that writes. It reads the columns at these places.
    pub(super) fn look_ahead<T: Send>(
        self,
        places: &[usize],
        look: impl Fn(usize, Picked) -> Result<T> + Sync,
        mut take: impl FnMut(usize, T),
    ) -> Result<()> {
        let FileSet { reader, routes, targets, .. } = self.files;
        let look = |file: usize, picked| {
            look(file, picked).map_err(|error| error.under(format!("cannot write {}", targets[file].path.display())))
        };
        let take = |file, seen| {
            take(file, seen);
            Ok(())
        };
        reader.each(Shape::Columns(places), routes, look, take).map_err(as_ours)?;
        // The pass that writes counts the same points again.
        reader.take_counters();
        Ok(())
    }

    pub(super) fn write_csv(self) -> Drafts {
        let lines = |file: usize, rows: Rows| {
            let dtypes = self.views[file].dtypes();
            let mut text = Vec::new();
            for row in 0..rows.indexes.len() {
                for (at, (column, &dtype)) in rows.columns.iter().zip(&dtypes).enumerate() {
                    match dtype {
                        _ if self.views[file].columns[at].column.is_text => push_text(&mut text, rows.text(at, row)),
                        // These have more digits than an `f64`.
                        Dtype::U64 => text.extend(format!("{},", number::<u64>(column, 8 * row)).bytes()),
                        Dtype::I64 => text.extend(format!("{},", number::<i64>(column, 8 * row)).bytes()),
                        _ => push_number(&mut text, value(column, dtype, row)),
                    }
                }
                end_row(&mut text);
            }
            Ok(text)
        };
        self.write(lines, |file, mut batches, sink| {
            let names = Vec::from_iter(self.views[file].columns.iter().map(|own| text_field(own.column.name())));
            writeln!(sink, "{}", names.join(","))?;
            batches.try_for_each(|text| sink.write_all(&text?))
        })
    }

    /// Binary and little-endian. PLY has no 64-bit integers, so those become doubles.
    pub(super) fn write_ply(self) -> Drafts {
        use Dtype::*;
        const KINDS: [(Dtype, &str); 7] =
            [(U8, "uchar"), (I8, "char"), (U16, "ushort"), (I16, "short"), (U32, "uint"), (I32, "int"), (F32, "float")];
        let header = |view: &View, count, sink: &mut OutputFile| {
            writeln!(sink, "ply\nformat binary_little_endian 1.0")?;
            if let Some(crs) = self.crs {
                writeln!(sink, "comment crs {}", crs.to_string().replace(|c: char| !c.is_ascii_graphic(), " "))?;
            }
            writeln!(sink, "element vertex {count}")?;
            for column in view.columns.iter().map(|own| &own.column) {
                let kind =
                    KINDS.into_iter().find(|(dtype, _)| *dtype == column.dtype()).map_or("double", |(_, name)| name);
                writeln!(sink, "property {kind} {}", column.name().replace(|c: char| !c.is_ascii_graphic(), "_"))?;
            }
            writeln!(sink, "end_header")
        };
        self.write_counted(header, |mut rows, dtypes| {
            for (column, &dtype) in rows.columns.iter_mut().zip(dtypes).filter(|(_, dtype)| matches!(dtype, U64 | I64))
            {
                *column = (0..rows.indexes.len()).flat_map(|row| value(column, dtype, row).to_le_bytes()).collect();
            }
            interleaved(&rows, dtypes)
        })
    }

    /// A structured array, with a field for each column.
    pub(super) fn write_npy(self) -> Drafts {
        let escaped = |c: char| {
            if c.is_ascii_alphanumeric() || " _-".contains(c) {
                c.to_string()
            } else {
                format!("\\U{:08x}", u32::from(c))
            }
        };
        let header = |view: &View, count, sink: &mut OutputFile| {
            let fields = view.columns.iter().map(|own| {
                let name: String = own.column.name().chars().map(escaped).collect();
                format!("('{name}', {}), ", npy::descriptor(own.column.dtype()))
            });
            npy::write_header(sink, &format!("[{}]", fields.collect::<String>()), &[count as usize])
        };
        self.write_counted(header, |rows, dtypes| interleaved(&rows, dtypes))
    }

    /// For a format of fixed records, whose header has their number.
    fn write_counted(
        self,
        header: impl Fn(&View, u64, &mut OutputFile) -> io::Result<()> + Sync,
        records: impl Fn(Rows, &[Dtype]) -> Vec<u8> + Sync,
    ) -> Drafts {
        let counts = self.counts()?;
        let encode =
            |file: usize, rows: Rows| Ok((rows.indexes.len() as u64, records(rows, &self.views[file].dtypes())));
        self.write(encode, |file, batches, sink| {
            header(&self.views[file], counts[file], sink)?;
            let mut written = 0;
            for batch in batches {
                let (points, bytes) = batch?;
                written += points;
                sink.write_all(&bytes)?;
            }
            if written != counts[file] {
                let error = Error::input("the points were not the same when they were read again");
                return Err(io::Error::other(error.help("the inputs must not change until the output is written")));
            }
            Ok(())
        })
    }

    /// How many points each file gets.
    fn counts(self) -> Result<Vec<u64>> {
        let reader = self.files.reader;
        let is_whole = matches!(self.files.routes, Routes::AllToOne);
        if let Some(count) = reader.count().filter(|_| is_whole) {
            return Ok(vec![count]);
        }
        // Which lines are bad depends on the columns that are read.
        let reads_all = reader.scan.source.skips_bad_files() || !reader.reads_columns();
        let places = if reads_all { &self.table.places[..] } else { &[] };
        let mut counts = vec![0; self.views.len()];
        self.look_ahead(places, |_, picked| Ok(picked.indexes.len() as u64), |file, count| counts[file] += count)?;
        Ok(counts)
    }

    /// A file's row groups are encoded on all the threads, so one file is open at a time.
    #[cfg(feature = "parquet")]
    pub(super) fn write_parquet(self) -> Drafts {
        let write = |file: usize, mut batches: Batches<Rows>, sink: &mut OutputFile| {
            let columns = Vec::from_iter(self.views[file].columns.iter().map(|own| own.column.clone()));
            crate::util::host::with_threads(self.files.reader.plan.threads, || {
                let mut table = crate::output::parquet::Table::new(sink, &columns, self.crs)?;
                batches.try_for_each(|rows| table.push(rows?))?;
                table.finish()
            })
        };
        Self { files: FileSet { most_open: 1, ..self.files }, ..self }.write(|_, rows| Ok(rows), write)
    }
}

#[cfg(feature = "parquet")]
impl crate::output::parquet::Rows for Rows {
    fn count(&self) -> usize {
        self.indexes.len()
    }

    fn copy(&self, column: usize, rows: std::ops::Range<usize>, out: &mut [u8]) {
        let bytes = &self.columns[column];
        let size = bytes.len() / self.indexes.len();
        out.copy_from_slice(&bytes[rows.start * size..rows.end * size]);
    }

    fn text(&self, column: usize, row: usize) -> Option<&[u8]> {
        Rows::text(self, column, row)
    }
}

fn interleaved(rows: &Rows, dtypes: &[Dtype]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(rows.columns.iter().map(Vec::len).sum());
    for row in 0..rows.indexes.len() {
        for (column, dtype) in rows.columns.iter().zip(dtypes) {
            bytes.extend_from_slice(&column[row * dtype.size()..][..dtype.size()]);
        }
    }
    bytes
}
