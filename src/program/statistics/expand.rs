//! Rewrites a job's statistics so that each is one band, and stands alone.
//!
//! The name of an earlier band is replaced by that band's statistic. Equal planes are shared, so this costs none.
//! A statistic of a vector becomes a band for each element.

use crate::program::expr::{Call, Named, Operator, Syntax, gives_way, is_aggregate};
use crate::program::kernel::{BandFunction, Program, UserColumn, UserPlane};
use crate::util::error::{Error, Result};

/// Trees are walked by recursion, and bands that name bands could otherwise double in size with each one.
const MOST_NODES: usize = 1 << 14;
const DEEPEST: usize = 1100;

/// The statistic of one band.
pub(super) struct Expanded {
    pub name: String,
    pub syntax: Syntax,
    /// The vector that the band is an element of.
    pub vector: Option<String>,
}

/// The bands that are written, in order. The program reads the vectors that they name from then on.
pub(super) fn expand(statistics: &[Named], program: &mut Program) -> Result<Vec<Expanded>> {
    let functions = program.functions;
    for Named { syntax, .. } in statistics {
        rename(syntax, functions, false, &mut |name, is_in_aggregate| {
            if is_in_aggregate && let Some(length) = program.schema.vector_length(name) {
                program.pack(&UserColumn { name: name.into(), length: Some(length) }.elements());
            }
            Ok(None)
        })?;
    }
    let mut earlier = EarlierBands { program, bands: Vec::new() };
    let mut groups = Vec::new();
    for (at, Named { name, syntax }) in statistics.iter().enumerate() {
        let syntax = earlier.substitute(syntax, &statistics[at..])?;
        let (nodes, depth) = syntax.size_and_depth();
        if nodes > MOST_NODES || depth > DEEPEST {
            return Err(too_large());
        }
        let group = elements(name, &syntax, program)?;
        earlier.add(name, syntax)?;
        for element in group.iter().filter(|band| band.vector.is_some()) {
            earlier.add(&element.name, element.syntax.clone())?;
        }
        groups.push((name, group));
    }
    let is_hidden = |name: &str, group: &[Expanded]| {
        name.starts_with('_') && (earlier.is_named(name) || group.iter().any(|band| earlier.is_named(&band.name)))
    };
    groups.retain(|(name, group)| !is_hidden(name, group));
    Ok(groups.into_iter().flat_map(|(_, group)| group).collect())
}

fn too_large() -> Error {
    Error::usage("a band is too large once the bands that it names are written out")
        .help("write the bands that it needs, and combine them afterwards")
}

struct EarlierBands<'a> {
    program: &'a Program,
    bands: Vec<EarlierBand>,
}

struct EarlierBand {
    name: String,
    syntax: Syntax,
    /// Whether a later band names it.
    is_named: bool,
}

impl EarlierBands<'_> {
    fn add(&mut self, name: &str, syntax: Syntax) -> Result<()> {
        let is_axis = self.program.axis_columns().iter().any(|column| column.name() == name);
        if is_axis || self.bands.iter().any(|band| band.name == name) {
            return Err(Error::usage(format!("`{name}` already names a band or an axis"))
                .help("give each band its own name, as in top=max(z)"));
        }
        self.bands.push(EarlierBand { name: name.into(), syntax, is_named: false });
        Ok(())
    }

    fn is_named(&self, name: &str) -> bool {
        self.bands.iter().any(|band| band.name == name && band.is_named)
    }

    /// Fails if a name in an aggregate is that of an earlier band or a kernel's plane, and of no column.
    fn expect_fit_for_aggregate(&self, name: &str) -> Result<()> {
        let is_band_or_plane = self.bands.iter().any(|band| band.name == name) || is_plane(self.program, name);
        if !is_band_or_plane || self.program.has_for_each_point(name) {
            return Ok(());
        }
        Err(Error::usage(format!("`{name}` cannot be in an aggregate"))
            .because("it has a value for each cell, and an aggregate takes one for each point")
            .help("name it outside the aggregate, or make a grid of it first and give that with --lookup GRID"))
    }

    /// Replaces the names of earlier bands. `rest` has this statistic and those after it.
    fn substitute(&mut self, syntax: &Syntax, rest: &[Named]) -> Result<Syntax> {
        let functions = self.program.functions;
        let mut nodes = 0;
        rename(syntax, functions, false, &mut |name, is_in_aggregate| {
            if is_in_aggregate {
                return self.expect_fit_for_aggregate(name).map(|()| None);
            }
            if is_aggregate(name) && !gives_way(name) || is_kernels(self.program, name) {
                return Ok(None);
            }
            if let Some(band) = self.bands.iter_mut().find(|band| band.name == name) {
                band.is_named = true;
                nodes += band.syntax.size_and_depth().0;
                return if nodes > MOST_NODES { Err(too_large()) } else { Ok(Some(band.syntax.clone())) };
            }
            // A statistic that is only a name is also called by it.
            let is_later =
                |band: &Named| band.name == name && !matches!(&band.syntax, Syntax::Name(own) if own == name);
            match rest.iter().any(is_later) && self.program.schema.find(name, None).is_err() {
                true => Err(Error::usage(format!("the band `{name}` is used before it is defined"))
                    .help("a band can name only the bands before it")),
                false => Ok(None),
            }
        })
    }
}

/// Whether the user's kernel has a plane or a parameter of this name.
fn is_kernels(program: &Program, name: &str) -> bool {
    let mut parameters = program.user.iter().flat_map(|user| &user.kernel.declared.params);
    is_plane(program, name) || parameters.any(|(own, _)| own == name)
}

fn is_plane(program: &Program, name: &str) -> bool {
    let is_called = |plane: &UserPlane| plane.name == name || plane.element_called(name).is_some();
    program.user.as_ref().is_some_and(|user| user.kernel.declared.planes.iter().any(is_called))
}

/// How many elements a name has, if it is a vector. They are called `NAME_0` onwards.
fn vector_length(program: &Program, name: &str, is_in_aggregate: bool) -> Option<usize> {
    if is_in_aggregate {
        return program.schema.vector_length(name);
    }
    program.user.as_ref()?.kernel.declared.planes.iter().find(|plane| plane.name == name)?.length
}

/// One band, or one for each element of the vectors that the statistic names.
fn elements(name: &str, syntax: &Syntax, program: &Program) -> Result<Vec<Expanded>> {
    let functions = program.functions;
    let mut vectors = Vec::new();
    rename(syntax, functions, false, &mut |name, is_in_aggregate| {
        let length = vector_length(program, name, is_in_aggregate);
        vectors.extend(length.map(|length| ((name.to_owned(), is_in_aggregate), length)));
        Ok(None)
    })?;
    let Some(((first, _), length)) = vectors.first() else {
        return Ok(vec![Expanded { name: name.into(), syntax: syntax.clone(), vector: None }]);
    };
    if let Some(((other, _), other_length)) = vectors.iter().find(|(_, other)| other != length) {
        return Err(Error::usage(format!("the vectors in `{name}` differ in length"))
            .because(format!("`{first}` has {length} elements, and `{other}` has {other_length}"))
            .help(format!("name one element, such as {other}_0")));
    }
    let element = |element: usize| {
        let syntax = rename(syntax, functions, false, &mut |name, is_in_aggregate| {
            let is_vector = vectors.iter().any(|((other, inside), _)| other == name && *inside == is_in_aggregate);
            Ok(is_vector.then(|| Syntax::Name(format!("{name}_{element}"))))
        })?;
        Ok(Expanded { name: format!("{name}_{element}"), syntax, vector: Some(name.into()) })
    };
    (0..*length).map(element).collect()
}

/// Gives what replaces a name, if anything does. It is told whether the name is inside an aggregate.
type Replacer<'a> = dyn FnMut(&str, bool) -> Result<Option<Syntax>> + 'a;

fn rename(
    syntax: &Syntax,
    functions: &'static [BandFunction],
    is_in_aggregate: bool,
    replace: &mut Replacer<'_>,
) -> Result<Syntax> {
    match syntax {
        Syntax::Number(_) => Ok(syntax.clone()),
        Syntax::Name(name) => Ok(replace(name, is_in_aggregate)?.unwrap_or_else(|| syntax.clone())),
        Syntax::Apply(operator, operands) => {
            // A loop, since an iterator's frames would deepen the recursion.
            let mut renamed = Vec::with_capacity(operands.len());
            for operand in operands {
                renamed.push(rename(operand, functions, is_in_aggregate, replace)?);
            }
            Ok(Syntax::Apply(operator, renamed))
        }
        Syntax::Call(call) => rename_in_call(call, functions, is_in_aggregate, replace).map(Syntax::Call),
    }
}

fn rename_in_call(
    call: &Call,
    functions: &'static [BandFunction],
    is_in_aggregate: bool,
    replace: &mut Replacer<'_>,
) -> Result<Call> {
    let is_function =
        call.is_bin() || Operator::function(&call.name).is_some() || BandFunction::takes_a_band(functions, &call.name);
    let is_in_aggregate = is_in_aggregate || !is_function;
    let mut renamed = call.clone();
    let values = renamed.arguments.iter_mut().take(call.values().len());
    for part in values.chain(renamed.condition.as_deref_mut()) {
        *part = rename(part, functions, is_in_aggregate, replace)?;
    }
    Ok(renamed)
}
