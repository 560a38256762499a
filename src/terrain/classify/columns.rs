//! The filter's rules for points, as derived columns that any job can have.

use crate::engine::JobSpec;
use crate::program::expr::Named;
use crate::program::kernel::Schema;
use crate::source::points::{Column, find_column};
use crate::util::error::Result;

/// The names of the columns. Each is in quotes, as an expression needs it.
pub(super) const CANDIDATE: &str = "\"the ground filter's candidate\"";
pub(super) const SURFACE: &str = "\"the ground filter's surface\"";
pub(super) const TOLERANCE: &str = "\"the ground filter's tolerance\"";
pub(super) const IS_GROUND: &str = "\"the ground filter's verdict\"";
pub(crate) const CLASS: &str = "\"the ground filter's class\"";

/// Greater heights are some other program's way to say that there is none, and would overflow an `f32`.
const HIGHEST: f64 = 1e18;

pub(super) fn unquoted(name: &str) -> &str {
    name.trim_matches('"')
}

/// Adds whether a point may be ground. The job's filters become a part of that, and no longer leave points out.
pub(super) fn add_candidate(job: &mut JobSpec, stored: &[Column]) -> Result<()> {
    let columns = columns_of(job, stored);
    let has = |name| find_column(&columns, name).is_ok();
    let mut conditions = vec![format!("abs(z) < {HIGHEST:e}")];
    if find_column(stored, "classification").is_ok() || has("noise") {
        conditions.push("not noise".into());
    } else if has("withheld") {
        conditions.push("not withheld".into());
    }
    if has("return_number") && has("number_of_returns") {
        // A 0 in either says that the returns were not counted, so the point may be a last one.
        conditions.push("not (0 < return_number < number_of_returns)".into());
    }
    for (number, syntax) in std::mem::take(&mut job.filters).into_iter().enumerate() {
        let name = format!("condition {}", number + 1);
        conditions.push(format!("\"{name}\""));
        job.derived.expressions.push(Named { name, syntax });
    }
    job.derived.derive(unquoted(CANDIDATE), &conditions.join(" and "))
}

/// Adds whether a point is ground, and its new class. The job must have the surface and the tolerance.
pub(super) fn add_classes(job: &mut JobSpec, stored: &[Column]) -> Result<()> {
    let other = match find_column(&columns_of(job, stored), "classification") {
        Ok(_) => "if(classification == 2, 1, fillnan(classification, 1))",
        Err(_) => "1",
    };
    job.derived.derive(unquoted(IS_GROUND), &format!("{CANDIDATE} and abs(z - {SURFACE}) <= {TOLERANCE}"))?;
    job.derived.derive(unquoted(CLASS), &format!("if({IS_GROUND}, 2, {other})"))
}

/// The stored columns and the user's own.
fn columns_of(job: &JobSpec, stored: &[Column]) -> Vec<Column> {
    Schema::new(stored.to_vec(), &job.derived).columns().to_vec()
}
