//! Resolves the names in an expression that has a value for each point.

use super::{BandFunction, Field, OWN_INDEX, Origin, Program, Table};
use crate::program::expr::{Call, Operator, Syntax, Term, constant, is_aggregate};
use crate::source::points::Column;
use crate::util::error::{Error, Result};
use crate::util::naming;

impl Program {
    /// Resolves an expression over columns, and reads those that it names.
    pub(crate) fn bind(&mut self, syntax: &Syntax) -> Result<Term<Field>> {
        self.bind_within(syntax, None)
    }

    /// Whether a name means something for each point. The program does not begin to use it.
    pub(crate) fn has_for_each_point(&self, name: &str) -> bool {
        self.schema.vector_length(name).is_some() || self.clone().bind(&Syntax::Name(name.into())).is_ok()
    }

    /// Uses only the points that meet all the conditions.
    pub(crate) fn set_filter(&mut self, conditions: &[Syntax]) -> Result<()> {
        if let Some(syntax) = Syntax::all_of(conditions) {
            let filter = self.bind(&syntax)?;
            self.filter = Some(self.passing_points_outside(filter));
        }
        Ok(())
    }

    /// `within` is the place of the derived column that the expression defines, if it defines one.
    pub(super) fn bind_within(&mut self, syntax: &Syntax, within: Option<usize>) -> Result<Term<Field>> {
        syntax.bind(&mut |name, call| match call {
            None => self.bind_name(name, within),
            Some(call) if call.is_bin() => self.bind_bin(call, within),
            Some(_) if BandFunction::takes_a_band(self.functions, name) => {
                Err(Error::usage(format!("`{name}` has a value for each cell, not for each point"))
                    .help("use it outside any aggregate; or make a grid of it first, and give that with --lookup GRID"))
            }
            Some(_) if is_aggregate(name) || BandFunction::find(self.functions, name).is_some() => {
                Err(self.misplaced_aggregate(name, within))
            }
            Some(_) => Err(naming::unknown("function", name, Operator::function_names().chain(["bin"]))),
        })
    }

    fn bind_name(&mut self, name: &str, within: Option<usize>) -> Result<Term<Field>> {
        if name == OWN_INDEX {
            return Ok(Term::Leaf(Field::Index));
        }
        if self.schema.find(name, within).is_err() {
            if naming::plain(name) == "index" {
                return Ok(Term::Leaf(Field::Index));
            }
            if let Some(number) = constant(name) {
                return Ok(Term::Number(number));
            }
        }
        Ok(Term::Leaf(Field::Value(self.input_within(name, within)?)))
    }

    fn bind_bin(&mut self, call: &Call, within: Option<usize>) -> Result<Term<Field>> {
        let (value, name) = call.value_and_table()?;
        let value = self.bind_within(value, within)?;
        let table = self.edges_named(name)?;
        Ok(Term::Leaf(Field::Value(self.unnamed_input("a bin", Origin::Binned { table, value }))))
    }

    /// The place among the program's tables of the job's table `name`, which must be ascending edges.
    pub(crate) fn edges_named(&mut self, name: &str) -> Result<usize> {
        let derivations = self.schema.derivations.clone();
        let table = derivations.table(name).ok_or_else(|| {
            let error = naming::unknown("table", name, derivations.tables.iter().map(|(name, _)| name.as_str()));
            if derivations.tables.is_empty() { error.help(format!("give it with --table {name}=FILE")) } else { error }
        })?;
        table.expect_edges(name)?;
        Ok(self.named_table(name, table))
    }

    /// The place among the program's tables of a user's table, which the program uses from now on.
    pub(super) fn named_table(&mut self, name: &str, table: &Table) -> usize {
        if let Some(&(_, place)) = self.table_names.iter().find(|(other, _)| other == name) {
            return place;
        }
        self.table_names.push((name.into(), self.tables.len()));
        self.tables.push(table.clone());
        self.tables.len() - 1
    }

    fn misplaced_aggregate(&self, name: &str, within: Option<usize>) -> Error {
        let cause = match within {
            Some(_) => "a derived column has a value for each point, and an aggregate has one for each cell",
            None if self.axes.is_empty() => "a map has a value for each point, and no cells to aggregate over",
            None => "an aggregate cannot be in a condition or in another aggregate",
        };
        let lookup = "for its value in each point's cell, make a grid of it first, and give that with --lookup GRID";
        // A lookup's unnamed band is a column that is called as its statistic was typed, such as `max(z)`.
        let call = format!("{name}(");
        let column = self.schema.columns().iter().map(Column::name).find(|column| column.starts_with(&call));
        let help = match (column, name.to_lowercase().as_str()) {
            (Some(column), _) => format!("for the column of that name, write it in double quotes: \"{column}\""),
            (None, pairwise @ ("min" | "max")) => format!("`f{pairwise}(a, b)` compares two values; {lookup}"),
            (None, _) => lookup.into(),
        };
        Error::usage(format!("`{name}` is an aggregate")).because(cause).help(help)
    }
}
