//! Reads a band whose statistic has stencils, such as `slope` or `fill`.
//!
//! They are applied as the band is read, so states merge before them. They see the whole grid and its halo, so there is no
//! seam between passes or tiles.

use super::State;
use super::fill::{FillWeights, Holes};
use super::state::Block;
use crate::geometry::Geometry;
use crate::program::expr::{BLOCK, Evaluator, Leaves, Stencil, Term};
use crate::program::statistics::Reading;
use crate::util::cancel::Cancel;

/// A band's term, cut at its stencils.
pub(super) enum Stage {
    /// It has none.
    Plain(Term<Reading>),
    Fill {
        of: Box<Self>,
        weights: FillWeights,
        is_class: bool,
    },
    /// The parts along `x` and along `y`, which are read together.
    Gradient(Box<Self>),
    /// Arithmetic whose leaves are a stage and one of its parts. Each stage has its term beside it.
    Combined {
        term: Term<[usize; 2]>,
        stages: Vec<(Term<Reading>, Self)>,
    },
}

impl Stage {
    pub(super) fn new(term: &Term<Reading>, geometry: &Geometry) -> Self {
        if term.stencil_reach() == 0 {
            return Self::Plain(term.clone());
        }
        let mut stages = Vec::new();
        Self::Combined { term: Self::cut(term, geometry, &mut stages), stages }
    }

    /// Replaces each stencil and each reading with a leaf, and adds its stage unless that is there already.
    fn cut(term: &Term<Reading>, geometry: &Geometry, stages: &mut Vec<(Term<Reading>, Self)>) -> Term<[usize; 2]> {
        let (whole, part) = match (Stencil::of(term), term) {
            (Some((Stencil::Gradient { axis }, of)), _) => (Stencil::Gradient { axis: 0 }.apply(of.clone()), axis),
            (Some(_), _) | (None, Term::Leaf(_)) => (term.clone(), 0),
            (None, Term::Number(number)) => return Term::Number(*number),
            (None, Term::Apply(operator, operands)) => {
                // A loop, since an iterator's frames would deepen the recursion.
                let mut cut = Vec::with_capacity(operands.len());
                for operand in operands {
                    cut.push(Self::cut(operand, geometry, stages));
                }
                return Term::Apply(operator, cut);
            }
        };
        let known = stages.iter().position(|(other, _)| *other == whole);
        let place = known.unwrap_or(stages.len());
        if known.is_none() {
            let stage = match Stencil::of(&whole) {
                Some((Stencil::Gradient { .. }, of)) => Self::Gradient(Self::new(of, geometry).into()),
                Some((Stencil::Fill { reach, is_class }, of)) => Self::Fill {
                    of: Self::new(of, geometry).into(),
                    weights: FillWeights::new(geometry, reach),
                    is_class,
                },
                None => Self::Plain(whole.clone()),
            };
            stages.push((whole, stage));
        }
        Term::Leaf([place, part])
    }
}

/// The values of some stages, for a run of a block's cells. Each has its parts one after the other.
struct StageValues<'a> {
    stages: &'a [Vec<f64>],
    cells: usize,
    first: usize,
}

impl Leaves<[usize; 2]> for StageValues<'_> {
    fn write(&self, &[stage, part]: &[usize; 2], out: &mut [f64]) {
        out.copy_from_slice(&self.stages[stage][part * self.cells + self.first..][..out.len()]);
    }
}

impl State {
    /// Writes a stage's values for as many rows of a block as `out` has room for, the lowest first.
    pub(super) fn read_stage(
        &self,
        stage: &Stage,
        block: Block,
        out: &mut [f64],
        evaluator: &mut Evaluator,
        cancel: &Cancel,
    ) {
        match stage {
            Stage::Plain(term) => self.read_term(term, block, out, evaluator),
            Stage::Fill { of, weights, is_class } => {
                self.read_stage(of, block, out, evaluator, cancel);
                self.fill_holes(Holes { of, weights, is_class: *is_class }, block, out, evaluator, cancel);
            }
            Stage::Gradient(of) => self.read_gradient(of, block, out, evaluator, cancel),
            Stage::Combined { term, stages } => {
                let cells = out.len();
                let read = |(_, stage): &(_, Stage)| {
                    let mut values = vec![0.0; if matches!(stage, Stage::Gradient(_)) { 2 * cells } else { cells }];
                    self.read_stage(stage, block, &mut values, evaluator, cancel);
                    values
                };
                let stages = Vec::from_iter(stages.iter().map(read));
                for (first, out) in (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
                    evaluator.run(term, &StageValues { stages: &stages, cells, first }, out);
                }
            }
        }
    }

    /// Writes the rises along `x`, and then those along `y`. They are NaN if any of the nine cells is.
    fn read_gradient(&self, of: &Stage, block: Block, out: &mut [f64], evaluator: &mut Evaluator, cancel: &Cancel) {
        let Block { corner: [x, y, z], width } = block;
        let (along_x, along_y) = out.split_at_mut(out.len() / 2);
        let wider = Block { corner: [x - 1, y - 1, z], width: width + 2 };
        let mut around = vec![0.0; wider.width * (along_x.len() / width + 2)];
        self.read_stage(of, wider, &mut around, evaluator, cancel);

        let spans = [0, 1].map(|axis| 8.0 * self.cell.get(axis).unwrap_or(&1.0));
        for (row, (along_x, along_y)) in along_x.chunks_mut(width).zip(along_y.chunks_mut(width)).enumerate() {
            let [south, middle, north] = [0, 1, 2].map(|up| &around[(row + up) * wider.width..][..wider.width]);
            for at in 0..width {
                let column = |at: usize| south[at] + 2.0 * middle[at] + north[at];
                let across = |row: &[f64]| row[at] + 2.0 * row[at + 1] + row[at + 2];
                let rises = [column(at + 2) - column(at), across(north) - across(south)];
                let has_hole = rises[0].is_nan() | rises[1].is_nan() | middle[at + 1].is_nan();
                along_x[at] = if has_hole { f64::NAN } else { rises[0] / spans[0] };
                along_y[at] = if has_hole { f64::NAN } else { rises[1] / spans[1] };
            }
        }
    }
}
