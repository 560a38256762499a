//! Reads the `#pragma gridfold` lines of a user's kernel.

use super::conditions::{Conditions, first_word};
use super::{Declarations, Merge, Reach, Stage, UserColumn, UserPlane};
use crate::program::expr::{Named, Syntax, parse_expression};
use crate::source::points::Dtype;
use crate::util::error::{Error, Result};
use crate::util::naming;

const PRAGMAS: [&str; 9] = ["columns", "param", "table", "plane", "band", "reach", "finish", "gather", "sort"];
const FORMS: &str = "the forms are param(NAME, DEFAULT), table(NAME), plane(NAME, TYPE, OPERATION), band(NAME, EXPR), \
    reach(N), reach(NX, NY, NZ), reach(all) and sort(COLUMN)";
const LONGEST_VECTOR: usize = 4096;
const MOST_REACH: usize = 256;
/// This limit keeps a launch's arguments within what every GPU takes.
const MOST_PARAMS: usize = 32;
/// The keywords of C++17, and the types and macros that every kernel has.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t
    class compl const const_cast constexpr continue decltype default delete do double dynamic_cast else enum explicit
    export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
    operator or or_eq private protected public register reinterpret_cast return short signed sizeof static static_assert
    static_cast struct switch template this thread_local throw true try typedef typeid typename union unsigned using
    virtual void volatile wchar_t while xor xor_eq
    u8 i8 u16 i16 u32 i32 u64 i64 f32 f64 Point Cell Params NAN INFINITY NULL M_PI FLT_MAX DBL_MAX";

/// The text after `gridfold` in a pragma, or `None` for a compiler's own pragma.
///
/// A pragma that seems meant for gridfold but lacks the word is an error, since a compiler would silently ignore it.
pub(super) fn ours(pragma: &str) -> Result<Option<&str>> {
    let (word, rest) = first_word(pragma);
    match word {
        "gridfold" => Ok(Some(rest)),
        _ if PRAGMAS.contains(&word) || naming::nearest(word, &["gridfold"]).is_some() => {
            Err(Error::usage(format!("no compiler knows `#pragma {word}`")).help("begin it with #pragma gridfold"))
        }
        _ => Ok(None),
    }
}

impl Declarations {
    /// A length or a reach may be given by the kernel's `macros`.
    pub(super) fn add(&mut self, pragma: &str, macros: &Conditions) -> Result<()> {
        let parts = pragma.trim_end_matches([';', ' ']).strip_suffix(')').and_then(|pragma| pragma.split_once('('));
        let (kind, inner) = parts
            .ok_or_else(|| Error::usage("a pragma's arguments go in brackets").help("#pragma gridfold columns(z)"))?;
        let arguments: Vec<_> = inner.split(',').map(str::trim).collect();
        match (kind.trim(), arguments.as_slice()) {
            ("columns", names) => {
                self.index |= names.contains(&"index");
                for &name in names.iter().filter(|name| !["", "index"].contains(name)) {
                    self.add_column(sized(name, macros)?)?;
                }
            }
            ("sort", [name]) => self.set_sort(name)?,
            ("finish", names) => self.add_computed_bands(Stage::Finish, names, macros)?,
            ("gather", names) => self.add_computed_bands(Stage::Gather, names, macros)?,
            ("param", [name, value]) => {
                let value = value.parse().map_err(|_| Error::usage(format!("`{value}` is not a number")))?;
                self.params.push((self.new_name(name)?, value));
            }
            ("table", [name]) => self.tables.push(self.new_name(name)?),
            ("plane", [name, dtype, merge]) => {
                let (name, length) = sized(name, macros)?;
                self.planes.push(UserPlane { length, ..plane(self.new_name(name)?, dtype, merge)? });
            }
            ("band", [name, _, ..]) => {
                let syntax = parse_expression(inner.split_once(',').unwrap_or_default().1.trim())?;
                self.bands.push(Named { name: name.trim_matches('"').into(), syntax });
            }
            ("reach", ["all"]) => self.reach = Reach::All,
            ("reach", [cells]) => self.reach = Reach::Cells([reach(cells, macros)?; 3]),
            ("reach", [x, y]) => self.reach = Reach::Cells([reach(x, macros)?, reach(y, macros)?, 0]),
            ("reach", [x, y, z]) => {
                self.reach = Reach::Cells([reach(x, macros)?, reach(y, macros)?, reach(z, macros)?])
            }
            (kind, _) if PRAGMAS.contains(&kind) => {
                return Err(Error::usage(format!("`{kind}` has the wrong number of arguments")).help(FORMS));
            }
            (kind, _) => return Err(naming::unknown("pragma", kind, PRAGMAS)),
        }
        if self.params.len() + 2 * self.tables.len() > MOST_PARAMS {
            return Err(Error::usage(format!("a kernel has room for {MOST_PARAMS} parameters, and a table takes two"))
                .help("put numbers in a table"));
        }
        Ok(())
    }

    fn add_column(&mut self, (name, length): (&str, Option<usize>)) -> Result<()> {
        let column = UserColumn { name: identifier(name)?, length };
        match self.columns.iter().find(|other| other.name == name) {
            None => self.columns.push(column),
            Some(other) if *other == column => {}
            Some(_) => {
                return Err(Error::usage(format!("the column `{name}` is given two lengths"))
                    .help("list a vector once; to sort by one of its elements, name that, as in sort(f_0)"));
            }
        }
        Ok(())
    }

    fn set_sort(&mut self, name: &str) -> Result<()> {
        if self.sort.replace(name.into()).is_some() {
            return Err(Error::usage("points are sorted by one column").help("leave out the other `sort`"));
        }
        // Ties are in the order of the index anyway.
        if name == "index" {
            return Ok(());
        }
        self.add_column((name, None)).map_err(|error| error.help("to sort by an expression, name it with --derive"))
    }

    /// Each band has a plane, in which its values are kept as the keys of a maximum.
    fn add_computed_bands(&mut self, stage: Stage, names: &[&str], macros: &Conditions) -> Result<()> {
        for name in names {
            let (name, length) = sized(name, macros)?;
            let name = self.new_name(name)?;
            self.bands.push(Named { name: name.clone(), syntax: Syntax::Name(name.clone()) });
            self.planes.push(UserPlane { name, length, dtype: Dtype::F64, merge: Merge::Max, stage });
        }
        Ok(())
    }

    fn new_name(&self, name: &str) -> Result<String> {
        let params = self.params.iter().map(|(name, _)| name);
        let planes = self.planes.iter().map(|plane| &plane.name);
        let names = params.chain(&self.tables).chain(planes);
        match names.map(String::as_str).chain(["offset", "centre"]).any(|other| other == name) {
            true => Err(Error::usage(format!("the name `{name}` is taken")).help("choose another")),
            false => identifier(name),
        }
    }
}

/// Splits `top[64]` into a name and a length.
fn sized<'a>(text: &'a str, macros: &Conditions) -> Result<(&'a str, Option<usize>)> {
    let Some((name, length)) = text.strip_suffix(']').and_then(|text| text.split_once('[')) else {
        return Ok((text, None));
    };
    match macros.number(length).and_then(|length| usize::try_from(length).ok()) {
        Some(length @ 1..=LONGEST_VECTOR) => Ok((name.trim_end(), Some(length))),
        _ => Err(Error::usage(format!("the length of `{text}` is not a whole number from 1 to {LONGEST_VECTOR}"))
            .help("write a number, or a macro that is defined above this line")),
    }
}

fn reach(cells: &str, macros: &Conditions) -> Result<usize> {
    let cells = cells.parse().ok().or_else(|| macros.number(cells).and_then(|cells| usize::try_from(cells).ok()));
    cells.filter(|&cells| cells <= MOST_REACH).ok_or_else(|| {
        Error::usage(format!("the reach is a whole number of cells, up to {MOST_REACH}"))
            .help("with reach(all), `fold` can write to any cell")
    })
}

fn identifier(name: &str) -> Result<String> {
    if RESERVED.split_whitespace().any(|word| word == name) {
        return Err(Error::usage(format!("`{name}` cannot be a name in C++, where it has a meaning already"))
            .help(format!("write {name}_, which also finds a column named `{name}`")));
    }
    match name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        true => Ok(name.into()),
        false => Err(Error::usage(format!("`{name}` cannot be a name in C++"))
            .help("use letters, digits and underscores; pulse_width finds a column named `Pulse Width`")),
    }
}

fn plane(name: String, dtype: &str, merge: &str) -> Result<UserPlane> {
    const TYPES: [&str; 6] = ["u32", "u64", "i32", "i64", "f32", "f64"];
    const MERGES: [(&str, Merge); 5] =
        [("add", Merge::Add), ("min", Merge::Min), ("max", Merge::Max), ("or", Merge::Or), ("pick", Merge::Pick)];
    if !TYPES.contains(&dtype) {
        return Err(naming::unknown("type", dtype, TYPES));
    }
    let dtype: Dtype = dtype.parse()?;
    let found = MERGES.iter().find(|(other, _)| *other == merge).map(|&(_, merge)| merge);
    match found.ok_or_else(|| naming::unknown("operation", merge, MERGES.map(|(name, _)| name)))? {
        Merge::Or if dtype.is_float() => Err(Error::usage("`or` needs an integer type").help("use u32 or u64")),
        merge => Ok(UserPlane { name, length: None, dtype, merge, stage: Stage::Fold }),
    }
}
