//! Stores the new values of a column, and words the error for one that does not fit.

use crate::source::formats::FieldSlot;
use crate::util::error::{Error, ErrorKind, Result};

/// Stores a value in each record. `name` is the column's, and `indexes` are the points'.
pub(super) fn store(
    name: &str,
    slot: &FieldSlot,
    (records, stride): (&mut [u8], usize),
    values: &[f64],
    indexes: &[u64],
) -> Result<()> {
    slot.fill(records, stride, values).map_err(|row| {
        let value = values[row];
        let help = if value.is_nan() {
            "give such points a value with fillnan(EXPR, VALUE), or leave them out with --where"
        } else if ["x", "y", "z"].contains(&name) && value.is_finite() {
            "use a larger --scale, leave such points out with --where, or write .parquet or .ply"
        } else {
            "limit the value with fmin and fmax, leave such points out with --where, or set a column of another name"
        };
        Error::new(
            ErrorKind::Output,
            format!("cannot set `{name}` to {value} for the point with index {}", indexes[row]),
        )
        .because(format!("that is out of range: its field holds {}", slot.describe()))
        .help(help)
    })
}
