//! Points that are computed as they are needed, by many threads at once.

use gridfold::{Column, Dtype, Fill, Job, Result, Session, Source};

/// A sunflower's seeds, which cover a disc evenly.
struct Sunflower {
    seeds: u64,
}

impl Source for Sunflower {
    fn columns(&self) -> Vec<Column> {
        vec![Column::new("x", Dtype::F64), Column::new("y", Dtype::F64)]
    }

    fn points(&self) -> u64 {
        self.seeds
    }

    fn fill(&self, out: &mut Fill<'_, '_>) -> Result<()> {
        let seeds = out.range();
        for (name, along) in [("x", f64::cos as fn(f64) -> f64), ("y", f64::sin)] {
            // A column that the job does not read is `None`.
            let Some(values) = out.column::<f64>(name)? else { continue };
            for (value, seed) in values.iter_mut().zip(seeds.clone()) {
                *value = (seed as f64 / self.seeds as f64).sqrt() * along(seed as f64 * 2.399_963_229_728_653);
            }
        }
        Ok(())
    }
}

pub fn main() -> Result<()> {
    let grid = Session::auto().run(&Job::cell(1.0).stat("count")?, &Sunflower { seeds: 400_000 })?;
    println!("seeds in each quarter:\n{}", grid.band("count")?);
    assert!(grid.band("count")?.iter().all(|count| (count - 100_000.0).abs() < 20.0));
    Ok(())
}
