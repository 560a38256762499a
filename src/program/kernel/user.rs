//! A user's kernel.

use std::path::Path;
use std::sync::Arc;

use super::source::{self, Source};
use super::user_columns::{BoundColumn, RecordLayout};
use super::{Declarations, Feed, Op, Plane, Program, RecordShape, SortBuffer, Stage, Table, UserColumn, UserPlane};
use crate::program::expr::{Named, Syntax};
use crate::storage;
use crate::util::error::{Error, Result};
use crate::util::naming;

/// A few lines of CUDA C++ that fold one point into its cell, or map it to a number. The same source runs on the CPU,
/// where a C++ compiler is installed. docs/kernels.md describes the language.
///
/// ```
/// # use gridfold::{Job, Kernel};
/// let kernel = Kernel::new("above.cu", "
///     #pragma gridfold columns(z)
///     #pragma gridfold param(floor, 0.0)
///     #pragma gridfold plane(above, u32, add)
///     __device__ void fold(const Point& p, Cell cell, const Params& params) {
///         cell.above.add(p.z > params.floor);
///     }")?;
/// let job = Job::cell(1.0).kernel(kernel.param("floor", 2.5)?);
/// # Ok::<(), gridfold::Error>(())
/// ```
///
/// A kernel is trusted like any code that a program links. On the CPU it runs in this process, where a stray pointer or
/// an integer division by zero is as fatal as in C++.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(crate) name: String,
    source: Arc<Source>,
    /// Of its own file, whatever its line endings. Saved states have this, so its headers are no part of it.
    pub(crate) digest: String,
    pub(crate) declared: Declarations,
    pub(crate) tables: Vec<Option<Table>>,
}

impl Kernel {
    /// Reads the source's pragmas, and the headers that it includes in quotes. It is compiled when it first runs.
    ///
    /// `name` is what errors call it. Headers are looked for beside a file of that name, and then in the current folder.
    pub fn new(name: &str, source: &str) -> Result<Self> {
        let digest = crate::util::text::digest(source::normalised(source).trim().as_bytes());
        let source = Arc::new(Source::read(name, source)?);
        let declared = source.declared.clone();
        Ok(Self { name: name.into(), source, digest, tables: vec![None; declared.tables.len()], declared })
    }

    /// The kernel in a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::new(&storage::shown(path).to_string_lossy(), &storage::read_text(path)?)
    }

    /// Sets a parameter. This needs no recompile.
    pub fn param(mut self, name: &str, value: f64) -> Result<Self> {
        let params = &mut self.declared.params;
        let at = params.iter().position(|(other, _)| other == name);
        let at = at.ok_or_else(|| naming::unknown("parameter", name, params.iter().map(|(name, _)| name.as_str())))?;
        params[at].1 = value;
        Ok(self)
    }

    /// Gives a look-up table its values. This needs no recompile.
    ///
    /// A [table of the job](crate::Job::table) can have any shape, and takes the place of this one.
    pub fn table(self, name: &str, values: impl Into<Vec<f64>>) -> Result<Self> {
        self.with_table(name, Table::new(values.into()))
    }

    /// Gives a look-up table the numbers in a file, as [`Table::open`] reads them.
    pub fn table_file(self, name: &str, path: impl AsRef<Path>) -> Result<Self> {
        self.with_table(name, Table::open(path)?)
    }

    fn with_table(mut self, name: &str, table: Table) -> Result<Self> {
        let names = || self.declared.tables.iter().map(String::as_str);
        let at = names().position(|other| other == name).ok_or_else(|| naming::unknown("table", name, names()))?;
        self.tables[at] = Some(table);
        Ok(self)
    }

    /// Whether another kernel is this one, but perhaps with other parameters and tables.
    pub(crate) fn has_source_of(&self, other: &Self) -> bool {
        let has_its_text = || self.digest == other.digest && self.code() == other.code();
        self.name == other.name && (Arc::ptr_eq(&self.source, &other.source) || has_its_text())
    }

    /// The source as a compiler should see it.
    pub(crate) fn code(&self) -> &str {
        &self.source.code
    }

    /// Those that it declares, or else one for each plane.
    pub(crate) fn bands(&self) -> Vec<Named> {
        let Declarations { planes, bands, .. } = &self.declared;
        let plain = |plane: &UserPlane| Named { name: plane.name.clone(), syntax: Syntax::Name(plane.name.clone()) };
        if bands.is_empty() { planes.iter().map(plain).collect() } else { bands.clone() }
    }

    /// Whether it includes a header that was left for the compiler to find.
    pub(crate) fn has_foreign_headers(&self) -> bool {
        self.source.has_foreign_headers
    }

    /// Whether its text has this word.
    pub(super) fn mentions(&self, word: &str) -> bool {
        self.source.mentions(word)
    }

    /// Whether its text has this word after `gf::`.
    pub(super) fn mentions_ours(&self, word: &str) -> bool {
        self.source.mentions_ours(word)
    }

    /// The first that it calls of the functions that tell where the whole grid is.
    pub(crate) fn asks_of_the_grid(&self) -> Option<&'static str> {
        ["index", "low", "cells"].into_iter().find(|word| self.mentions_ours(word))
    }

    /// The columns of the points that it reads. A vector `f` is `f_0` onwards.
    #[doc(hidden)]
    pub fn column_names(&self) -> Vec<String> {
        self.declared.columns.iter().flat_map(UserColumn::elements).collect()
    }
}

/// A kernel as part of a program.
#[derive(Clone, Debug)]
pub(crate) struct User {
    pub kernel: Kernel,
    pub(super) columns: Vec<BoundColumn>,
    /// `Some` if it gathers.
    pub(super) record: Option<RecordLayout>,
    /// The program's plane for each of its planes.
    pub planes: Vec<usize>,
    /// The plane that shows which cells have a point, or were written to.
    pub presence: usize,
    /// The place of each of its tables among the program's.
    pub tables: Vec<usize>,
    pub(super) uses_index: bool,
    pub(super) uses_centres: bool,
}

impl Program {
    /// Reads the kernel's columns, and gives it its planes.
    pub(crate) fn attach(&mut self, kernel: &Kernel) -> Result<()> {
        let declared = &kernel.declared;
        let columns = self.bind_columns(kernel)?;
        let tables = self.tables_of(kernel)?;
        let plane = |(number, plane): (usize, &UserPlane)| {
            self.plane(Plane { op: plane.op(), feed: Feed::User(number), when: None })
        };
        let planes = declared.planes.iter().enumerate().map(plane).collect::<Result<_>>()?;
        let presence =
            if self.axes.is_empty() { 0 } else { self.plane(Plane { op: Op::Max32, feed: Feed::One, when: None })? };
        let uses_index = kernel.source.uses_index();
        let uses_centres = kernel.source.mentions("centre");
        let record = || RecordLayout::new(&columns, declared.sort.as_deref(), uses_index);
        let record = declared.has(Stage::Gather).then(record);
        if let Some(RecordLayout { shape, .. }) = record {
            self.sort_buffer(SortBuffer::Points(shape))?;
        }
        let kernel = kernel.clone();
        self.user = Some(User { kernel, columns, record, planes, presence, tables, uses_index, uses_centres });
        Ok(())
    }

    /// Gives the kernel its tables. The job's come before the kernel's own.
    fn tables_of(&mut self, kernel: &Kernel) -> Result<Vec<usize>> {
        let derivations = self.schema.derivations.clone();
        let mut places = Vec::new();
        for (name, own) in kernel.declared.tables.iter().zip(&kernel.tables) {
            let Some(table) = derivations.table(name).or(own.as_ref()) else {
                let given = Vec::from_iter(derivations.tables.iter().map(|(name, _)| name.as_str())).join(", ");
                let error = Error::usage(format!("the table `{name}` of {} has no values", kernel.name))
                    .help(format!("give them with --table {name}=FILE"));
                return Err(if given.is_empty() {
                    error
                } else {
                    error.because(format!("the job's tables are {given}"))
                });
            };
            places.push(self.named_table(name, table));
        }
        Ok(places)
    }

    /// The number of the sort buffer that a user's `gather` reads, and the shape of its records.
    pub(crate) fn gathered(&self) -> Option<(usize, RecordShape)> {
        let number = self.sort_buffers.iter().position(|buffer| matches!(buffer, SortBuffer::Points(_)))?;
        Some((number, self.sort_buffers[number].shape()))
    }

    /// Whether the CPU folds this plane a word for each point. The others are fed whole vectors, or by a user's kernel, or
    /// after the pass.
    pub(crate) fn takes_words(&self, plane: usize) -> bool {
        let is_marked_by_kernel = self.user.as_ref().is_some_and(|user| user.presence == plane);
        !is_marked_by_kernel
            && !matches!(
                self.planes[plane].feed,
                Feed::User(_) | Feed::Ranked { .. } | Feed::Interpolated(_) | Feed::Elements { .. }
            )
    }
}
