//! A program as CUDA C++. Only the lists of inputs, axes and planes are generated; the rest is in kernels/.

use super::{Feed, Field, Op, Plane, Program};
use crate::expr::Term;

macro_rules! kernel_file {
    ($name:literal) => {
        concat!("#line 1 \"gridfold/", $name, "\"\n", include_str!(concat!("../../kernels/", $name)))
    };
}

impl Program {
    /// A whole translation unit, whose entry point is `gf_fold`.
    pub(crate) fn code(&self) -> String {
        let inputs = self.dtypes().into_iter().enumerate();
        let inputs = inputs.map(|(at, dtype)| format!("{at}, {dtype}, {}", self.column(at).is_scaled()));
        let axes =
            self.axes.iter().enumerate().rev().map(|(at, &input)| format!("{at}, {}", field(&self.domain(input))));
        let planes = self.planes.iter().enumerate().map(|(at, plane)| format!("{at}, {:?}, {}", plane.op, word(plane)));
        let generated = [
            list("GF_INPUTS", inputs),
            list("GF_AXES", axes),
            list("GF_PLANES", planes),
            format!("#define GF_FILTER {}\n", self.filter.as_ref().map_or("true".into(), condition)),
        ];
        let files = [
            kernel_file!("prelude.cuh"),
            kernel_file!("planes.cuh"),
            kernel_file!("points.cuh"),
            kernel_file!("fold.cu"),
        ];
        generated.concat() + &files.concat()
    }
}

/// A macro that applies its argument to each item.
fn list(name: &str, items: impl Iterator<Item = String>) -> String {
    format!("#define {name}(EACH){}\n", items.map(|item| format!(" \\\n    EACH({item})")).collect::<String>())
}

fn field(field: &Field) -> String {
    match field {
        Field::Value(input) => format!("row.value{input}"),
        Field::Numerator(input) => format!("row.numerator{input}"),
        Field::Index => "double(row.index)".into(),
    }
}

fn condition(term: &Term<Field>) -> String {
    format!("gf::is_true({})", term.code(&field))
}

fn word(plane: &Plane) -> String {
    let word = match &plane.feed {
        Feed::One => "u64(1)".into(),
        Feed::Key { term, least } if plane.op == Op::Max32 => {
            format!("u64(gf::key(float({}), {least}))", term.code(&field))
        }
        Feed::Key { term, least } => format!("gf::key({}, {least})", term.code(&field)),
        Feed::Whole(input) => format!("u64(row.whole{input})"),
        Feed::Square { input, high } => format!("gf::square(row.whole{input}, {high})"),
        Feed::Float(term) => format!("gf::addend({})", term.code(&field)),
    };
    match &plane.when {
        Some(when) => format!("({} ? {word} : 0)", condition(when)),
        None => word,
    }
}
