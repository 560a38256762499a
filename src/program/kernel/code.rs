//! A program as C++. Only lists and per-point expressions are generated; the rest is in kernels/.

use super::pragma::Merge;
use super::{Binning, Feed, Field, Op, Plane, Program, SortBuffer};
use crate::program::expr::Term;
use crate::source::points::Dtype;
use crate::util::kernel_files::kernel_file;

/// The function that each translation unit is entered by.
pub(crate) const ENTRY: &str = "gf_entry";
pub(crate) const STANDARD: &str = kernel_file!("common/standard.cuh");
pub(crate) const SORT_CODE: &str =
    concat!(kernel_file!("common/prelude.cuh"), kernel_file!("common/words.cuh"), kernel_file!("sort/radix.cu"));

/// Which compiler the code is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CompileTarget {
    Cuda,
    /// Only the user's kernel runs as C++. The built-in planes are folded in Rust.
    Host,
}

impl Program {
    pub(crate) fn fold_code(&self, target: CompileTarget, binning: Binning) -> String {
        let mut parts = vec![self.common_code(target, binning)];
        if let Some(condition) = self.in_radius() {
            parts.push(format!("#define GF_IN_RADIUS {}\n", truth(&condition)));
        }
        parts.push(match target {
            CompileTarget::Cuda => concat!(kernel_file!("fold/planes.cuh"), kernel_file!("fold/fold.cu")).into(),
            CompileTarget::Host => kernel_file!("host/fold.h").into(),
        });
        if let Some(user) = &self.user {
            let handles = user.kernel.declared.planes.iter().zip(&user.planes);
            let handles =
                handles.map(|(plane, at)| format!("{}, {}, {at}, {}", plane.name, handle(plane.merge), plane.dtype));
            parts.push(list("GF_HANDLES", handles));
            parts.push(format!(
                "#define GF_PRESENCE {}\n#define GF_REACH {}\n",
                user.presence, user.kernel.declared.reach
            ));
            parts.extend([kernel_file!("fold/user_cell.cuh"), user.kernel.code()].map(String::from));
        }
        parts.concat() + kernel_file!("fold/entry.cu")
    }

    /// Of the user's `map` function, or else of `term`.
    pub(crate) fn map_code(&self, target: CompileTarget, term: &Term<Field>, output: Dtype) -> String {
        let (source, result) = match &self.user {
            Some(user) => (user.kernel.code(), "map(gf::point_of(row), gf::params_of(launch))".into()),
            None => ("", term.code(&field)),
        };
        let common = self.common_code(target, Binning::Device);
        format!("{common}{source}#define GF_MAP {result}\n#define GF_OUTPUT {output}\n{}", kernel_file!("map/entry.cu"))
    }

    fn common_code(&self, target: CompileTarget, binning: Binning) -> String {
        let sent = self.sent(binning);
        let inputs = sent.iter().enumerate().map(|(at, &input)| {
            format!("{input}, {at}, {}, {}", self.column(input).dtype(), self.column(input).is_scaled())
        });
        let axes = self.axes.iter().enumerate().rev().filter(|_| self.bins_on_device(binning));
        let declared = self.user.as_ref().map(|user| user.kernel.declared.clone()).unwrap_or_default();
        // A map has no planes, and writes its results where the first would be.
        let counts = [
            sent.len(),
            self.axes.len(),
            self.planes.len().max(1),
            self.sort_buffers.len(),
            declared.params.len(),
            declared.tables.len(),
        ];
        let counts = ["INPUTS", "AXES", "PLANES", "SORT_BUFFERS", "PARAMS", "TABLES"]
            .iter()
            .zip(counts)
            .map(|(name, count)| format!("{name} = {count}"));
        let mut parts = vec![
            if target == CompileTarget::Host { kernel_file!("host/shim.h") } else { "" }.to_owned(),
            list("GF_INPUTS", inputs),
            list("GF_AXES", axes.map(|(at, &input)| format!("{at}, {}", field(&self.domain(input))))),
            list(
                "GF_PLANES",
                self.planes.iter().enumerate().map(|(at, plane)| format!("{at}, {:?}, {}", plane.op, state(plane))),
            ),
            list(
                "GF_SORT_BUFFERS",
                self.sort_buffers
                    .iter()
                    .enumerate()
                    .map(|(at, sort_buffer)| format!("{at}, {}, {}", sort_buffer.words(), record_key(sort_buffer))),
            ),
            format!("#define GF_FILTER {}\n", self.filter.as_ref().map_or("true".into(), truth)),
            format!(
                "#define GF_PLACED {}\n#define GF_SPARSE {}\n",
                binning != Binning::Device,
                binning == Binning::Sparse
            ),
            format!("#define GF_COUNTS {}\n", counts.collect::<Vec<_>>().join(", ")),
            [
                STANDARD,
                kernel_file!("common/prelude.cuh"),
                kernel_file!("common/words.cuh"),
                kernel_file!("common/points.cuh"),
            ]
            .concat(),
        ];
        if let Some(user) = &self.user {
            let columns = declared.columns.iter().zip(&user.inputs).map(|(name, &input)| match self.column(input) {
                column if column.is_scaled() || column.dtype().is_float() => {
                    format!("{name}, double, row.value{input}")
                }
                column => format!("{name}, {}, row.stored{input}", column.dtype()),
            });
            let params = declared
                .params
                .iter()
                .enumerate()
                .map(|(at, (name, _))| format!("{name}, double, launch.params[{at}]"));
            let tables =
                declared.tables.iter().enumerate().map(|(at, name)| format!("{name}, gf::Table, launch.tables[{at}]"));
            parts.extend([
                format!("#define GF_USES_INDEX {}\n", u8::from(user.uses_index)),
                format!("#define GF_USES_CENTRES {}\n", u8::from(user.uses_centres)),
                list("GF_COLUMNS", columns),
                list("GF_PARAMS", params.chain(tables)),
                kernel_file!("common/user_point.cuh").into(),
            ]);
        }
        parts.concat()
    }
}

/// A macro that applies its argument to each item.
fn list(name: &str, items: impl Iterator<Item = String>) -> String {
    format!("#define {name}(GF_EACH){}\n", items.map(|item| format!(" \\\n    GF_EACH({item})")).collect::<String>())
}

fn handle(merge: Merge) -> &'static str {
    match merge {
        Merge::Add => "Adding",
        Merge::Min => "Least",
        Merge::Max => "Greatest",
        Merge::Or => "Flags",
        Merge::Pick => "Picked",
    }
}

fn field(field: &Field) -> String {
    match field {
        Field::Value(input) => format!("row.value{input}"),
        Field::Numerator(input) => format!("row.numerator{input}"),
        Field::Index => "double(row.index)".into(),
        Field::Centre(axis) => format!("launch.binners[{axis}].centres[row.place.along[{axis}]]"),
    }
}

fn truth(term: &Term<Field>) -> String {
    format!("gf::is_true({})", term.code(&field))
}

fn key(term: &Term<Field>, least: bool, single: bool) -> String {
    format!("u64(gf::key({}({}), {least}))", if single { "float" } else { "double" }, term.code(&field))
}

fn state(plane: &Plane) -> String {
    let empty = format!("{:?}::State()", plane.op);
    let words = match &plane.feed {
        Feed::User(_) | Feed::Ranked { .. } => return empty,
        Feed::One => "u64(1)".into(),
        Feed::Key { term, least } => key(term, *least, plane.op == Op::Max32),
        Feed::Whole(input) => format!("u64(row.whole{input})"),
        Feed::Square { input, high } => format!("gf::square(row.whole{input}, {high})"),
        Feed::Float(term) => format!("gf::addend({})", term.code(&field)),
        Feed::Pick { key, value } => {
            let value = value.as_ref().map(|value| format!(", gf::to_bits({})", value.code(&field)));
            format!("gf::pick_key({}), ~row.index{}", key.code(&field), value.unwrap_or_default())
        }
    };
    let state = format!("{:?}::lift({words})", plane.op);
    plane.when.as_ref().map_or(state.clone(), |when| format!("({} ? {state} : {empty})", truth(when)))
}

fn record_key(sort_buffer: &SortBuffer) -> String {
    let key = key(&sort_buffer.term, false, sort_buffer.single);
    sort_buffer.when.as_ref().map_or(key.clone(), |when| format!("({} ? {key} : 0)", truth(when)))
}
