//! The cells of a sparse grid that are within a fill's or a stencil's reach of an occupied cell. No others can have a value.
//!
//! They are worked out a row at a time whenever they are needed, so they take no memory.

use std::ops::Range;

use super::State;
use super::listing::PAGE;
use crate::geometry::{number_of, place_of};
use crate::util::cancel::Cancel;
use crate::util::error::Result;

impl State {
    /// The first cell of each page. A page has [`PAGE`] nearby cells.
    pub(super) fn page_starts(&self, cancel: &Cancel) -> Result<&[usize]> {
        if let Some(starts) = self.page_starts.get() {
            return Ok(starts);
        }
        let mut starts = Vec::new();
        let mut until_next_page = 0;
        for run in self.nearby_runs(0..self.cells()) {
            cancel.check()?;
            starts.extend((run.start + until_next_page..run.end).step_by(PAGE));
            until_next_page = (until_next_page as isize - run.len() as isize).rem_euclid(PAGE as isize) as usize;
        }
        Ok(self.page_starts.get_or_init(|| starts))
    }

    pub(super) fn runs_on_page(&self, number: usize, cancel: &Cancel) -> Vec<Range<usize>> {
        let Ok(starts) = self.page_starts(cancel) else { return Vec::new() };
        self.nearby_runs(starts[number]..starts.get(number + 1).copied().unwrap_or(self.cells())).collect()
    }

    /// The nearby ones among some cells, as ascending runs that are each within one row.
    fn nearby_runs(&self, cells: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let width = self.shape[0];
        let rows =
            std::iter::successors(self.nearby_row_from(cells.start / width), |row| self.nearby_row_from(row + 1));
        rows.take_while(move |row| row * width < cells.end).flat_map(move |row| {
            let first = row * width;
            let columns = cells.start.saturating_sub(first)..width.min(cells.end - first);
            self.nearby_columns(row, columns).into_iter().map(move |run| first + run.start..first + run.end)
        })
    }

    /// The first row from this one on that has nearby cells. Rows are counted through all layers.
    fn nearby_row_from(&self, row: usize) -> Option<usize> {
        let [_, height, layers] = self.shape;
        let frame = self.frame();
        let corner = self.corner_in_frame();
        let mut y = row % height;
        let mut z = row / height;
        while z < layers {
            let lowest = [0, (corner[1] + y).saturating_sub(self.reach), corner[2] + z];
            let [_, found_y, found_z] = place_of(self.occupied_from(number_of(lowest, frame)).next()?, frame);
            if found_z > lowest[2] {
                y = 0;
                z = found_z - corner[2];
                continue;
            }
            y = y.max(found_y.saturating_sub(corner[1] + self.reach));
            if y < height {
                return Some(z * height + y);
            }
            y = 0;
            z += 1;
        }
        None
    }

    /// The nearby ones among some columns of a row, as ascending runs.
    fn nearby_columns(&self, row: usize, columns: Range<usize>) -> Vec<Range<usize>> {
        let reach = self.reach;
        let frame = self.frame();
        let [left, bottom, layer] = self.corner_in_frame();
        let y = bottom + row % self.shape[1];
        let z = layer + row / self.shape[1];
        let wanted = left + columns.start..left + columns.end;
        let mut runs: Vec<Range<usize>> = Vec::new();
        for other in y.saturating_sub(reach)..frame[1].min(y + reach + 1) {
            let first = number_of([0, other, z], frame);
            let occupied = self.occupied_from(first + wanted.start.saturating_sub(reach) as u64);
            let within =
                occupied.map(|cell| (cell - first) as usize).take_while(|&x| x < frame[0].min(wanted.end + reach));
            let mut cells = 0;
            for x in within {
                extend(
                    &mut runs,
                    wanted.start.max(x.saturating_sub(reach)) - left..wanted.end.min(x + reach + 1) - left,
                );
                cells += 1;
            }
            self.have_read(cells);
        }
        runs.sort_unstable_by_key(|run| run.start);
        let mut joined = Vec::new();
        runs.into_iter().for_each(|run| extend(&mut joined, run));
        joined
    }
}

/// Adds a run, as a part of the last one if it begins within that or just after it.
fn extend(runs: &mut Vec<Range<usize>>, run: Range<usize>) {
    match runs.last_mut() {
        Some(last) if (last.start..=last.end).contains(&run.start) => last.end = last.end.max(run.end),
        _ => runs.push(run),
    }
}
