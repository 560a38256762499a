//! Reads the `#pragma gridfold` lines of a user's kernel.

use super::conditions::first_word;
use crate::program::expr::{Named, parse_expression};
use crate::source::points::Dtype;
use crate::util::error::{Error, Result};
use crate::util::naming;

const PRAGMAS: [&str; 6] = ["columns", "param", "table", "plane", "band", "reach"];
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

/// How two partial grids merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Merge {
    Add,
    Min,
    Max,
    Or,
    Pick,
}

#[derive(Clone, Debug)]
pub(crate) struct UserPlane {
    pub name: String,
    pub dtype: Dtype,
    pub merge: Merge,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Declarations {
    pub columns: Vec<String>,
    /// Whether `index` is listed among the columns.
    pub index: bool,
    pub params: Vec<(String, f64)>,
    pub tables: Vec<String>,
    pub planes: Vec<UserPlane>,
    pub bands: Vec<Named>,
    pub reach: usize,
}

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
    pub(super) fn add(&mut self, pragma: &str) -> Result<()> {
        let parts = pragma.trim_end_matches([';', ' ']).strip_suffix(')').and_then(|pragma| pragma.split_once('('));
        let (kind, inner) = parts
            .ok_or_else(|| Error::usage("a pragma's arguments go in brackets").help("#pragma gridfold columns(z)"))?;
        let arguments: Vec<_> = inner.split(',').map(str::trim).collect();
        match (kind.trim(), arguments.as_slice()) {
            ("columns", names) => {
                self.index |= names.contains(&"index");
                for &name in names.iter().filter(|name| !["", "index"].contains(name)) {
                    if !self.columns.iter().any(|other| other == name) {
                        self.columns.push(identifier(name)?);
                    }
                }
            }
            ("param", [name, value]) => {
                let value = value.parse().map_err(|_| Error::usage(format!("`{value}` is not a number")))?;
                self.params.push((self.new_name(name)?, value));
            }
            ("table", [name]) => self.tables.push(self.new_name(name)?),
            ("plane", [name, dtype, merge]) => self.planes.push(plane(self.new_name(name)?, dtype, merge)?),
            ("band", [name, _, ..]) => {
                let syntax = parse_expression(inner.split_once(',').unwrap_or_default().1.trim())?;
                self.bands.push(Named { name: name.trim_matches('"').into(), syntax });
            }
            ("reach", [cells]) => {
                let cells = cells.parse().ok().filter(|&cells| cells <= MOST_REACH);
                self.reach = cells
                    .ok_or_else(|| Error::usage(format!("the reach is a whole number of cells, up to {MOST_REACH}")))?;
            }
            (kind, _) if PRAGMAS.contains(&kind) => {
                return Err(Error::usage(format!("`{kind}` has the wrong number of arguments"))
                    .help("the forms are param(NAME, DEFAULT), table(NAME), plane(NAME, TYPE, OPERATION), band(NAME, EXPR) and reach(N)"));
            }
            (kind, _) => return Err(naming::unknown("pragma", kind, PRAGMAS)),
        }
        if self.params.len() + 2 * self.tables.len() > MOST_PARAMS {
            return Err(Error::usage(format!("a kernel has room for {MOST_PARAMS} parameters, and a table takes two"))
                .help("put numbers in a table"));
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
        merge => Ok(UserPlane { name, dtype, merge }),
    }
}
