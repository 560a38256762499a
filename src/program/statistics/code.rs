//! A job's bands as C++, so that a GPU can compute them where the planes are. The rest is in kernels/finish.

use std::sync::Arc;

use super::{Counter, Moments, Reading, Statistics, Sums};
use crate::program::expr::Term;
use crate::program::kernel::{Op, Program};
use crate::util::kernel_files::kernel_file;

/// This many fit in a launch's arguments, beside the addresses of the planes.
const MOST_NUMBERS: usize = 256;

/// Code that defines `gf::band`.
#[derive(Clone, Debug)]
pub(crate) struct BandCode {
    pub text: Arc<str>,
    pub bands: usize,
    /// Any number in a band may be a kernel's parameter. These are given at launch, so that new values need no compiler.
    pub numbers: Vec<f64>,
}

impl Statistics {
    /// Like [`band_code`](Self::band_code), for bands that go into one array. Only the host has masks and zones' areas.
    pub(crate) fn array_code(&self, program: &Program) -> Option<BandCode> {
        if self.recipe.mask.is_some() || self.recipe.zones.is_some() { None } else { self.band_code(program) }
    }

    /// `None` if a GPU might not give the host's bits for some band.
    pub(crate) fn band_code(&self, program: &Program) -> Option<BandCode> {
        if !self.bands.iter().all(|band| band.term.is_exact()) {
            return None;
        }
        let code_of = ReadingCode(program);
        let has_params = program.user.as_ref().is_some_and(|user| !user.kernel.declared.params.is_empty());
        let mut numbers = Vec::new();
        let bands = self.bands.iter().enumerate().map(|(number, band)| {
            let term = spelt(&band.term, &code_of, &mut numbers, if has_params { MOST_NUMBERS } else { 0 });
            let value = term.code(&String::clone);
            let limit = Term::<Reading>::Number(band.single_limit()).code(&|_| String::new());
            format!(" \\\n    GF_EACH({number}, {value}, {limit}, {})", band.is_class)
        });
        let bands = String::from_iter(bands);
        let parts = [
            &format!("#define GF_PLANE_COUNT {}\n", program.planes.len()),
            &format!("#define GF_NUMBER_COUNT {}\n", numbers.len()),
            &format!("#define GF_BANDS(GF_EACH){bands}\n"),
            kernel_file!("common/prelude.cuh"),
            kernel_file!("common/words.cuh"),
            kernel_file!("common/float_sum.cuh"),
            kernel_file!("common/powers.cuh"),
            kernel_file!("finish/exact.cuh"),
            kernel_file!("finish/bands.cuh"),
        ];
        Some(BandCode { text: parts.concat().into(), bands: self.bands.len(), numbers })
    }
}

/// The same term with its leaves as C++. Up to `most` numbers become leaves too, whose values are added to `numbers`.
fn spelt(term: &Term<Reading>, code_of: &ReadingCode<'_>, numbers: &mut Vec<f64>, most: usize) -> Term<String> {
    match term {
        Term::Number(number) if numbers.len() < most => {
            numbers.push(*number);
            Term::Leaf(format!("cell.planes.numbers[{}]", numbers.len() - 1))
        }
        Term::Number(number) => Term::Number(*number),
        Term::Leaf(reading) => Term::Leaf(code_of.reading(reading)),
        Term::Apply(operator, operands) => {
            // A loop, since an iterator's frames would deepen the recursion.
            let mut spelt_operands = Vec::with_capacity(operands.len());
            for operand in operands {
                spelt_operands.push(spelt(operand, code_of, numbers, most));
            }
            Term::Apply(operator, spelt_operands)
        }
    }
}

/// Writes what [`Cells`](super::Cells) computes, as calls on the `gf::CellStates` named `cell`.
struct ReadingCode<'a>(&'a Program);

impl ReadingCode<'_> {
    fn reading(&self, reading: &Reading) -> String {
        match *reading {
            Reading::Count(counter) => format!("double({})", self.count(counter)),
            Reading::Measure => "cell.planes.measure".into(),
            Reading::Extreme { plane, least, denominator } => {
                let is_said_to_be_small = self.0.planes[plane].is_said_to_be_small();
                let key = format!("cell.state<u{}>({plane})", 8 * self.op(plane).size());
                format!("(cell.checked(gf::unkey({key}, {least}), {is_said_to_be_small}) / {denominator:e})")
            }
            Reading::Sum(sums) => self.share(sums, "1"),
            Reading::Mean(counter, sums) => self.share(sums, &self.count(counter)),
            Reading::Variance(of) => self.variance(of),
            Reading::Shape { plane, power } => format!("gf::shape(cell.state<gf::Powers>({plane}), {power})"),
            Reading::Picked(plane) => format!("cell.picked<{}>({plane})", self.op(plane).words()),
            Reading::Integer { plane, signed, flipped } => {
                let bits = 8 * self.op(plane).size();
                let kind = if signed { 'i' } else { 'u' };
                format!("double({kind}{bits}(cell.state<u{bits}>({plane}) ^ u{bits}({flipped}ull)))")
            }
            Reading::SingleSum(plane) => format!("double(float(gf::total({})))", float(plane)),
            Reading::Element { plane, element, dtype, merge } => {
                let length = self.0.planes[plane].op.length();
                let value = self.reading(&Reading::of_user(plane, dtype, merge));
                format!("([](const gf::CellStates cell) {{ return {value}; }}(cell.element({length}, {element})))")
            }
        }
    }

    fn op(&self, plane: usize) -> Op {
        self.0.planes[plane].op.element()
    }

    fn whole(&self, plane: usize) -> String {
        let state = match self.op(plane) {
            Op::Add32 => "u32",
            Op::Add64 => "i64",
            _ => "gf::Wide",
        };
        format!("gf::widened(cell.state<{state}>({plane}))")
    }

    fn count(&self, Counter { all, missing }: Counter) -> String {
        let missing = missing.map_or("0".into(), |plane| format!("{}.low", self.whole(plane)));
        format!("i64({}.low - {missing})", self.whole(all))
    }

    fn share(&self, sums: Sums, count: &str) -> String {
        match sums {
            Sums::Whole { plane, denominator, .. } => {
                format!("gf::share({}, {count}, {denominator}ull)", self.whole(plane))
            }
            Sums::Float(plane) => format!("gf::share({}, {count})", float(plane)),
        }
    }

    fn variance(&self, of: Moments) -> String {
        let count = self.count(of.counter);
        match of.sums {
            Sums::Whole { plane, denominator, .. } => {
                let high = of.high_squares.map_or("gf::Wide()".into(), |plane| self.whole(plane));
                let (sum, low) = (self.whole(plane), self.whole(of.squares));
                format!("gf::variance({count}, {sum}, {low}, {high}, {denominator}ull)")
            }
            Sums::Float(plane) => format!("gf::variance({count}, {}, {})", float(plane), float(of.squares)),
        }
    }
}

fn float(plane: usize) -> String {
    format!("cell.state<gf::FloatSum>({plane})")
}
