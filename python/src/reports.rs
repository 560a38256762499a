//! Plans and accounts. They cross as JSON, so Python's keys are those of the command's files.

use std::path::PathBuf;

use gridfold::{GridReport, Outputs, Plan};
use pyo3::prelude::*;
use serde_json::json;

use crate::error::Outcome;

pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("reports have only strings for keys")
}

pub fn plan(plan: &Plan) -> String {
    json(&json!({
        "device": plan.device,
        "grid": GridReport::from(&plan.geometry),
        "passes": plan.passes,
        "storage": plan.storage,
        "segment_points": plan.segment_points,
        "threads": plan.threads,
        "buffers": plan.buffers,
        "memory": plan.memory(),
        "context_bytes": plan.context_bytes,
        "notes": plan.notes,
        "_text": plan.to_string(),
    }))
}

#[pyclass(frozen, module = "gridfold._native")]
pub struct BenchReport(pub gridfold::BenchReport);

#[pymethods]
impl BenchReport {
    fn json(&self) -> String {
        json(&self.0)
    }

    fn text(&self) -> String {
        self.0.to_string()
    }

    fn save(&self, path: PathBuf) -> Outcome<()> {
        Ok(Outputs::new([path])?.write_bench(&self.0)?)
    }

    fn save_as_default(&self) -> Outcome<PathBuf> {
        Ok(self.0.save_as_default()?)
    }
}
