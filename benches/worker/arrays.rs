//! Jobs on arrays in memory, timed from host memory to finished host arrays, on a device that is already open.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use gridfold::{Columns, Element, Job, Session};
use memmap2::MmapMut;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::Answer;

/// Points in the unit square, with heights from 0 to 1.
#[derive(Deserialize)]
pub struct Recipe {
    points: usize,
    double: bool,
    /// Whether they come in scan lines, rather than in no order.
    scan: bool,
}

#[derive(Deserialize)]
pub struct Work {
    device: String,
    side: usize,
    stat: String,
    /// Use only the first points.
    points: Option<usize>,
    segment: Option<usize>,
    threads: Option<usize>,
    save: Option<PathBuf>,
}

#[derive(Default)]
pub struct Bench {
    columns: Vec<MmapMut>,
    double: bool,
    sessions: HashMap<(String, Option<usize>, Option<usize>), Session>,
}

fn random(index: usize, column: usize) -> f64 {
    let mut bits = (3 * index as u64 + column as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    // 24 bits, so that every peer's arithmetic is exact too.
    (bits >> 40) as i32 as f64 / f64::from(1 << 24)
}

impl Bench {
    pub fn make(&mut self, recipe: &Recipe) -> Answer {
        let (bytes, line) = (recipe.points * if recipe.double { 8 } else { 4 }, recipe.points.isqrt() + 1);
        if self.columns.first().is_none_or(|column| column.len() != bytes) {
            self.columns.clear();
            self.columns = (0..3).map(|_| MmapMut::map_anon(bytes)).collect::<Result<_, _>>()?;
        }
        for (column, values) in self.columns.iter_mut().enumerate() {
            // NumPy asks for huge pages too.
            #[cfg(target_os = "linux")]
            let _ = values.advise(memmap2::Advice::HugePage);
            let along =
                |steps: usize| f64::from((steps as f64 / line as f64 * f64::from(1 << 24)) as i32) / f64::from(1 << 24);
            let value = |index: usize| match (recipe.scan, column) {
                (true, 0) => along(index % line),
                (true, 1) => along(index / line),
                _ => random(index, column),
            };
            match recipe.double {
                true => fill(bytemuck::cast_slice_mut(values), value),
                false => fill(bytemuck::cast_slice_mut(values), |index| value(index) as f32),
            }
        }
        self.double = recipe.double;
        Ok(json!({}))
    }

    pub fn dump(&self, points: usize, folder: &Path) -> Answer {
        let bytes = points * if self.double { 8 } else { 4 };
        self.columns
            .par_iter()
            .zip(["x", "y", "z"])
            .try_for_each(|(values, name)| std::fs::write(folder.join(name), &values[..bytes]))?;
        Ok(json!({}))
    }

    pub fn fold(&mut self, work: &Work) -> Answer {
        let key = (work.device.clone(), work.segment, work.threads);
        if !self.sessions.contains_key(&key) {
            let session = work.segment.into_iter().fold(work.device.parse::<Session>()?, Session::segment);
            self.sessions.insert(key.clone(), work.threads.into_iter().fold(session, Session::threads));
        }
        let session = self.sessions.get_mut(&key).ok_or("no session")?;
        let points = if self.double {
            columns::<f64>(&self.columns, work.points)?
        } else {
            columns::<f32>(&self.columns, work.points)?
        };
        let job = Job::cell(1.0 / work.side as f64).bounds([0.0, 0.0, 1.0, 1.0]).stat(&work.stat)?;

        let started = Instant::now();
        let grid = session.run(&job, &points)?;
        grid.names().into_iter().try_for_each(|name| grid.band(name).map(drop))?;
        let seconds = started.elapsed().as_secs_f64();

        work.save.iter().try_for_each(|path| grid.save(path))?;
        Ok(json!({"seconds": seconds, "report": grid.report()}))
    }
}

fn fill<T: Send>(values: &mut [T], value: impl Fn(usize) -> T + Sync) {
    const RUN: usize = 1 << 20;
    values.par_chunks_mut(RUN).enumerate().for_each(|(run, values)| {
        values.iter_mut().zip(run * RUN..).for_each(|(out, index)| *out = value(index));
    });
}

fn columns<T: Element>(maps: &[MmapMut], points: Option<usize>) -> gridfold::Result<Columns<'_>> {
    let column = |at: usize| {
        let all: &[T] = bytemuck::cast_slice(&maps[at]);
        &all[..points.unwrap_or(all.len())]
    };
    Columns::xyz(column(0), column(1), column(2))
}
