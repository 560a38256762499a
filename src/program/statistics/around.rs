//! Binds the functions whose value in a cell depends on other cells: interpolations, gradients and `fill`.

use super::aggregates::{self, Yields};
use super::band::{BandBinder, is_of_classes};
use super::builder::AggregateBuilder;
use super::reading::Reading;
use crate::program::expr::{Call, MOST_FILL, MOST_NESTED, Stencil, Syntax, Term, constant, parse_expression};
use crate::program::kernel::Interpolator;
use crate::util::error::{Error, Result};

impl BandBinder<'_> {
    pub(super) fn interpolation(
        &mut self,
        method: &'static Interpolator,
        call: Option<&Call>,
    ) -> Result<Term<Reading>> {
        let Interpolator { name, distance_name, .. } = *method;
        let mut call = call.cloned().unwrap_or(Call { name: name.into(), arguments: Vec::new(), condition: None });
        let distance = match call.arguments.split_off(call.arguments.len().min(1))[..] {
            [] => None,
            [Syntax::Number(distance)] if distance > 0.0 => Some(distance),
            _ => {
                return Err(Error::usage(format!(
                    "`{name}` takes a value, and then {distance_name} as a positive number"
                ))
                .help(format!("write {name}(z), {name}(z, 50) or {name}(z, 50 where classification == 2)")));
            }
        };
        let aggregate = aggregates::plain(name, Yields::Level, |_| unreachable!("it is built below"));
        let mut builder = AggregateBuilder::new(&aggregate, Some(&call), self.program, self.points)?;
        self.step = self.step.min(builder.step());
        self.of_column = false;
        self.is_height &= builder.is_z();
        builder.interpolated(method, distance)
    }

    pub(super) fn of_gradient(&mut self, name: &str, formula: &str, call: Option<&Call>) -> Result<Term<Reading>> {
        let Some(([band], None)) = call.map(|call| (&call.arguments[..], &call.condition)) else {
            return Err(Error::usage(format!("`{name}` takes one band or statistic"))
                .help(format!("write {name}(max(z)) or {name}(tin(z where classification == 2))")));
        };
        if self.program.axes.len() < 2 {
            return Err(Error::usage(format!("`{name}` needs a grid of two axes or more")));
        }
        // The result has none of the digits that the band's inputs store.
        let step = self.step;
        let band = self.operand(name, band)?;
        self.step = step;
        self.is_height = false;
        parse_expression(formula)?.bind(&mut |word, _| {
            Ok(match ["east", "north"].iter().position(|own| *own == word) {
                Some(axis) => Stencil::Gradient { axis }.apply(band.clone()),
                None => Term::Number(constant(word).expect("a formula has no other names")),
            })
        })
    }

    pub(super) fn fill(&mut self, call: &Call) -> Result<Term<Reading>> {
        let is_reach = |cells: f64| cells.fract() == 0.0 && cells <= MOST_FILL as f64;
        let (band, reach) = match (&call.arguments[..], &call.condition) {
            ([band, Syntax::Number(reach)], None) if is_reach(*reach) => (self.operand("fill", band)?, *reach as usize),
            _ => {
                return Err(Error::usage(format!(
                    "`fill` takes a band, and a whole number of cells up to {MOST_FILL}"
                ))
                .help("write fill(min(z where classification == 2), 12)"));
            }
        };
        let is_class = is_of_classes(&band, self.program);
        Ok(if reach == 0 { band } else { Stencil::Fill { reach, is_class }.apply(band) })
    }

    fn operand(&mut self, name: &str, band: &Syntax) -> Result<Term<Reading>> {
        let band = self.bind(band)?;
        if band.stencil_depth() >= MOST_NESTED {
            return Err(Error::usage(format!("`{name}` is of a band that has too many functions like it"))
                .because(format!("those that read neighbouring cells can be nested {MOST_NESTED} deep")));
        }
        Ok(band)
    }
}
