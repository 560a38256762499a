//! The plain statistics of a packed vector, such as `max(f)`. One vector plane serves all their bands.
//!
//! That is far quicker than a plane for each element, which is what any other statistic of a vector gets.

use super::Reading;
use crate::program::expr::{Call, Syntax, Term};
use crate::program::kernel::{ElementWord, Feed, Merge, Op, Plane, Program};
use crate::source::points::Dtype;
use crate::util::error::Result;

/// An aggregate of one element of a packed vector.
pub(super) struct OfElement {
    pub term: Term<Reading>,
    /// The vector's type.
    pub dtype: Dtype,
    /// Whether it gives one of the element's values.
    pub is_extreme: bool,
}

/// `None` unless the call is `min`, `max`, or for floats `sum` or `mean`, of just an element of a packed vector.
pub(super) fn aggregate(program: &mut Program, call: &Call) -> Result<Option<OfElement>> {
    let ([Syntax::Name(name)], None) = (&call.arguments[..], &call.condition) else { return Ok(None) };
    let Some((inputs, element)) = program.packed_element(name) else { return Ok(None) };
    let inputs = inputs.to_vec();
    let dtype = program.column(inputs[0]).dtype();
    let mut read = |op: &'static Op, word, dtype, merge| -> Result<Term<Reading>> {
        let feed = Feed::Elements { inputs: inputs.clone(), word };
        let plane = program.plane(Plane { op: Op::Vector(op, inputs.len() as u32), feed, when: None })?;
        Ok(Term::Leaf(Reading::Element { plane, element, dtype, merge }))
    };
    let aggregate = call.name.to_ascii_lowercase();
    let term = match aggregate.as_str() {
        "min" | "max" => {
            let least = aggregate == "min";
            let merge = if least { Merge::Min } else { Merge::Max };
            match dtype == Dtype::F32 || dtype.size() <= 2 {
                true => read(&Op::Max32, ElementWord::Key { least }, Dtype::F32, merge)?,
                false => read(&Op::Max64, ElementWord::Key { least }, Dtype::F64, merge)?,
            }
        }
        "sum" if dtype.is_float() => read(&Op::AddFloat, ElementWord::Float, Dtype::F64, Merge::Add)?,
        "mean" if dtype.is_float() => {
            let sum = read(&Op::AddFloat, ElementWord::Float, Dtype::F64, Merge::Add)?;
            Term::apply("/", [sum, read(&Op::Add64, ElementWord::Count, Dtype::U64, Merge::Add)?])
        }
        _ => return Ok(None),
    };
    Ok(Some(OfElement { term, dtype, is_extreme: ["min", "max"].contains(&aggregate.as_str()) }))
}
