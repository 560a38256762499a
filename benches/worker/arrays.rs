//! Made-up points in memory.

use std::path::Path;

use gridfold::{Columns, Element};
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

#[derive(Default)]
pub struct Arrays {
    /// `x`, `y` and `z`; and `z + 1`, once it has been asked for.
    columns: Vec<MmapMut>,
    double: bool,
}

fn huge_pages(bytes: usize) -> std::io::Result<MmapMut> {
    let pages = MmapMut::map_anon(bytes)?;
    // NumPy asks for these too.
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    Ok(pages)
}

fn random(index: usize, column: usize) -> f64 {
    let mut bits = (3 * index as u64 + column as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    // 24 bits, so that every peer's arithmetic is exact too.
    (bits >> 40) as i32 as f64 / f64::from(1 << 24)
}

impl Arrays {
    pub fn make(&mut self, recipe: &Recipe) -> Answer {
        let bytes = recipe.points * if recipe.double { 8 } else { 4 };
        let line = recipe.points.isqrt() + 1;
        self.columns.truncate(3);
        if self.columns.first().is_none_or(|column| column.len() != bytes) {
            self.columns.clear();
            self.columns = (0..3).map(|_| huge_pages(bytes)).collect::<Result<_, _>>()?;
        }
        for (column, values) in self.columns.iter_mut().enumerate() {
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

    /// `z`, and room for as many results. The points must be `f32`.
    pub fn heights_and_room(&mut self) -> std::io::Result<(&[f32], &mut [f32])> {
        if self.columns.len() == 3 {
            let mut raised = huge_pages(self.columns[2].len())?;
            let z = bytemuck::cast_slice::<_, f32>(&self.columns[2]);
            fill(bytemuck::cast_slice_mut(&mut raised), |index| z[index] + 1.0);
            self.columns.push(raised);
        }
        let (points, room) = self.columns.split_at_mut(3);
        Ok((bytemuck::cast_slice(&points[2]), bytemuck::cast_slice_mut(&mut room[0])))
    }

    /// The first `points`, or all. `raised` needs a call of `heights_and_room` first.
    pub fn columns(&self, points: Option<usize>, raised: bool) -> gridfold::Result<Columns<'_>> {
        fn typed<T: Element>(maps: [&MmapMut; 3], points: Option<usize>) -> gridfold::Result<Columns<'_>> {
            let [x, y, z] =
                maps.map(|map| bytemuck::cast_slice::<_, T>(map)).map(|all| &all[..points.unwrap_or(all.len())]);
            Columns::xyz(x, y, z)
        }
        let maps = [0, 1, 2 + usize::from(raised)].map(|at| &self.columns[at]);
        if self.double { typed::<f64>(maps, points) } else { typed::<f32>(maps, points) }
    }
}

fn fill<T: Send>(values: &mut [T], value: impl Fn(usize) -> T + Sync) {
    const RUN: usize = 1 << 20;
    values.par_chunks_mut(RUN).enumerate().for_each(|(run, values)| {
        values.iter_mut().zip(run * RUN..).for_each(|(out, index)| *out = value(index));
    });
}
