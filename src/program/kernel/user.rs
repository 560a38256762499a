//! A user's kernel.

use std::path::Path;
use std::sync::Arc;

use super::pragma::{Declarations, Merge, UserPlane};
use super::source::{self, Source};
use super::{Feed, Op, PassCounters, Plane, Program, Table};
use crate::program::expr::{Named, Syntax};
use crate::util::error::{Error, ErrorKind, Result};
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
        Self::new(&path.as_ref().to_string_lossy(), &crate::util::text::read(path.as_ref())?)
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

    /// The source as a compiler should see it.
    pub(crate) fn code(&self) -> &str {
        &self.source.code
    }

    /// Those that it declares, or else one for each plane.
    pub(crate) fn bands(&self) -> Result<Vec<Named>> {
        let Declarations { planes, bands, .. } = &self.declared;
        if planes.is_empty() {
            return Err(Error::new(ErrorKind::Kernel, format!("{} declares no plane", self.name))
                .help("add one: #pragma gridfold plane(total, f64, add)"));
        }
        let plain = |plane: &UserPlane| Named { name: plane.name.clone(), syntax: Syntax::Name(plane.name.clone()) };
        Ok(if bands.is_empty() { planes.iter().map(plain).collect() } else { bands.clone() })
    }

    /// Whether it includes a header that was left for the compiler to find.
    pub(crate) fn has_foreign_headers(&self) -> bool {
        self.source.has_foreign_headers
    }

    /// Adds a remedy to a compiler's error, if it is one of the usual mistakes.
    pub(crate) fn advise(error: Error) -> Error {
        const REMEDIES: [(&[&str], &str); 6] = [
            (&["no member", "Point", "index"], "list it in #pragma gridfold columns(index)"),
            (&["no member", "Cell", "centre"], "name `centre` in the kernel's own file, or in a header beside it"),
            (
                &["no member", "Point"],
                "list each column that it reads, `x` and `y` too, in #pragma gridfold columns(...)",
            ),
            (&["no member", "Params"], "declare it with #pragma gridfold param(NAME, DEFAULT) or table(NAME)"),
            (&["no member", "Cell"], "declare it with #pragma gridfold plane(NAME, TYPE, OPERATION)"),
            (&["operator", "gf::"], "a plane is only written to, and by a call, such as cell.total.add(v)"),
        ];
        let said = error.to_string();
        // NVRTC gives the operands' types on the line after.
        let lines = Vec::from_iter(said.lines());
        let complaints = lines.iter().enumerate().filter(|(_, line)| line.contains("error"));
        let mut complaints =
            complaints.map(|(at, line)| match lines.get(at + 1).filter(|next| next.contains("operand types")) {
                Some(next) => format!("{line}{next}"),
                None => line.to_string(),
            });
        let remedy = |line: String| {
            // The file's name comes first, and could hold any of the words.
            let complaint = line.split_once("error").unwrap_or_default().1;
            REMEDIES.iter().find(|(words, _)| words.iter().all(|word| complaint.contains(word)))
        };
        complaints.find_map(remedy).into_iter().fold(error, |error, (_, remedy)| error.help(*remedy))
    }

    /// Fails unless the source has a function of this name.
    pub(crate) fn expect_function(&self, name: &str, signature: &str) -> Result<()> {
        match self.source.mentions(name) || self.has_foreign_headers() {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Kernel, format!("{} has no function named `{name}`", self.name))
                .help(format!("define {signature}"))),
        }
    }
}

/// A kernel as part of a program.
#[derive(Clone, Debug)]
pub(crate) struct User {
    pub kernel: Kernel,
    /// The program's input for each of its columns, and the program's plane for each of its planes.
    pub inputs: Vec<usize>,
    pub planes: Vec<usize>,
    /// The plane that it marks when it writes to a neighbour.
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
        let inputs = declared.columns.iter().map(|name| self.input(name)).collect::<Result<_>>();
        let inputs = inputs.map_err(|error| error.under(format!("cannot run {} on these points", kernel.name)))?;
        let tables = self.tables_of(kernel)?;
        let plane = |(number, plane): (usize, &UserPlane)| {
            self.plane(Plane { op: plane.op(), feed: Feed::User(number), when: None })
        };
        let planes = declared.planes.iter().enumerate().map(plane).collect::<Result<_>>()?;
        let presence =
            if self.axes.is_empty() { 0 } else { self.plane(Plane { op: Op::Max32, feed: Feed::One, when: None })? };
        let uses_index = kernel.source.uses_index();
        let uses_centres = kernel.source.mentions("centre");
        self.user = Some(User { kernel: kernel.clone(), inputs, planes, presence, tables, uses_index, uses_centres });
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

    /// Fails if the kernel wrote past its reach. Such writes are lost only at seams, so the plan would change the result.
    pub(crate) fn expect_within_reach(&self, counters: &PassCounters) -> Result<()> {
        let Some(User { kernel, .. }) = self.user.as_ref().filter(|_| counters.out_of_reach > 0) else { return Ok(()) };
        let headline = format!("{} goes further than its reach of {}", kernel.name, kernel.declared.reach);
        Err(Error::new(ErrorKind::Kernel, headline)
            .help("raise N in `#pragma gridfold reach(N)`, and offset only along the grid's axes"))
    }
}

impl UserPlane {
    fn op(&self) -> Op {
        let by_size = |narrow, wide| if self.dtype.size() == 4 { narrow } else { wide };
        match self.merge {
            Merge::Add if self.dtype.is_float() => Op::AddFloat,
            Merge::Add => by_size(Op::Add32, Op::Add64),
            Merge::Min | Merge::Max => by_size(Op::Max32, Op::Max64),
            Merge::Or => by_size(Op::Or32, Op::Or64),
            Merge::Pick => Op::Pick,
        }
    }
}
