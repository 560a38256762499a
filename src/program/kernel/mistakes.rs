//! Errors for the mistakes in a user's kernel: those that a compiler finds, and those that show only as it runs.

use super::{Kernel, PassCounters, Program, Reach, Stage, User};
use crate::util::error::{Error, ErrorKind, Result};

const BY_VALUE: &str = "take `Cell`, `gf::Points`, `gf::Folded` and `gf::Out` by value, with no `&`: each is a handle";

/// Words that are all in a compiler's complaint, and what to do about it. The first that fits is taken.
const REMEDIES: [(&[&str], &str); 16] = [
    (&["no member", "center"], "it is spelt `centre`, as in cell.centre(0)"),
    (&["no member", "Point", "index"], "list it in #pragma gridfold columns(index)"),
    (&["no member", "centre"], "name `centre` in the kernel's own file, or in a header beside it"),
    (&["no member", "gf::Out"], "list each band that it sets in #pragma gridfold finish(...) or gather(...)"),
    (&["no member", "gf::Points"], "a column belongs to one of the points, as in points[i].z"),
    (&["no member", "Point"], "list each column that it reads, `x` and `y` too, in #pragma gridfold columns(...)"),
    (&["no member", "Params"], "declare it with #pragma gridfold param(NAME, DEFAULT) or table(NAME)"),
    (&["no member", "gf::VectorPlane"], "choose an element of a vector plane first, as in cell.top[c].max(v)"),
    (&["no member", "Cell"], "declare it with #pragma gridfold plane(NAME, TYPE, OPERATION)"),
    (&["no member", "gf::Folded"], "declare it with #pragma gridfold plane(NAME, TYPE, OPERATION)"),
    // The first is how GCC says it, and the second is how NVRTC does.
    (&["non-const lvalue reference"], BY_VALUE),
    (&["reference to non-const"], BY_VALUE),
    (&["no matching function", "'fold'"], BY_VALUE),
    (&["operator", "gf::VectorPlane"], "choose an element of a vector plane first, as in cell.top[c].max(v)"),
    (&["operator", "Vector<"], "choose an element of a vector first, as in p.f[c]"),
    (&["operator", "gf::"], "a plane is only written to, and by a call, such as cell.total.add(v)"),
];

impl Kernel {
    /// Adds a remedy to a compiler's error, if it is one of the usual mistakes.
    pub(crate) fn advise(error: Error) -> Error {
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
        match self.mentions(name) || self.has_foreign_headers() {
            true => Ok(()),
            false => Err(self.mistake(&format!("has no function named `{name}`")).help(format!("define {signature}"))),
        }
    }

    /// Fails unless its functions and its pragmas make a kernel for a grid.
    pub(crate) fn expect_functions(&self) -> Result<()> {
        let declared = &self.declared;
        for (stage, argument) in [(Stage::Gather, "Points"), (Stage::Finish, "Folded")] {
            let name = stage.function();
            if declared.has(stage) {
                self.expect_function(name, stage.signature())?;
            } else if self.mentions(name) && self.mentions_ours(argument) {
                return Err(self
                    .mistake(&format!("declares no bands for `{name}` to set"))
                    .help(format!("name them: #pragma gridfold {name}(a, b)")));
            }
        }
        if declared.has(Stage::Fold) || !declared.has(Stage::Gather) {
            self.expect_function("fold", Stage::Fold.signature())?;
        }
        if !declared.has(Stage::Fold) && !declared.has(Stage::Gather) {
            return Err(self.mistake("declares no plane").help("add one: #pragma gridfold plane(total, f64, add)"));
        }
        if declared.sort.is_some() && !declared.has(Stage::Gather) {
            return Err(self
                .mistake("has `sort` but no `gather`")
                .because("`fold` sees the points in no fixed order")
                .help("use #pragma gridfold gather(a, b) to see a cell's points in order"));
        }
        Ok(())
    }

    fn mistake(&self, what: &str) -> Error {
        Error::new(ErrorKind::Kernel, format!("{} {what}", self.name))
    }
}

impl User {
    /// Columns and then planes are numbered from zero, and this number follows them. It stands for a `gf::Points`.
    ///
    /// A plane's number plus one more than this says that the wrong function set its band.
    pub(super) fn points_number(&self) -> usize {
        self.columns.len() + self.planes.len()
    }

    /// The error for a thing that the kernel reported by its number.
    fn misuse(&self, number: usize) -> Error {
        let kernel = &self.kernel;
        let planes = &kernel.declared.planes;
        let (what, name, length) = match number.checked_sub(self.columns.len()) {
            None => ("column", &self.columns[number].name, self.columns[number].inputs.len()),
            Some(plane) if plane < planes.len() => {
                let what = if planes[plane].stage == Stage::Fold { "plane" } else { "band" };
                (what, &planes[plane].name, planes[plane].length.unwrap_or(1))
            }
            Some(_) if number == self.points_number() => {
                return kernel
                    .mistake("uses an index outside the points of a cell")
                    .help("keep it from 0 to points.size() - 1; a cell can have none if its neighbours have some");
            }
            Some(_) => {
                let plane = &planes[number - self.points_number() - 1 - self.columns.len()];
                let owner = plane.stage.function();
                return kernel
                    .mistake(&format!("sets `{}` in the wrong function", plane.name))
                    .because(format!("#pragma gridfold {owner}(...) lists it, so only `{owner}` can set it"));
            }
        };
        kernel
            .mistake(&format!("uses an index outside the {what} `{name}`"))
            .because(format!("`{name}` has {length} elements, from 0 to {}", length - 1))
            .help("test the index first, or declare more elements")
    }

    fn out_of_reach(&self) -> Error {
        let reach = match self.kernel.declared.reach {
            Reach::Cells([x, y, z]) if x == y && y == z => x.to_string(),
            Reach::Cells([x, y, z]) => format!("{x}, {y}, {z}"),
            Reach::All => "0".into(),
        };
        self.kernel
            .mistake(&format!("goes further than its reach of {reach}"))
            .because("an offset is beyond the reach")
            .help("raise N in `#pragma gridfold reach(N)`, and offset only along the grid's axes")
    }
}

impl Program {
    /// Fails if the kernel used an index outside a vector, or went past its reach.
    ///
    /// Writes past the reach are lost only at seams, so the plan would change the result.
    pub(crate) fn expect_no_misuse(&self, counters: &PassCounters) -> Result<()> {
        match &self.user {
            Some(user) if counters.out_of_reach > 0 => Err(user.out_of_reach()),
            Some(user) if counters.misused > 0 => Err(user.misuse(counters.misused as usize - 1)),
            _ => Ok(()),
        }
    }
}
