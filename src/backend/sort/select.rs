//! Merges sorted runs a few cells at a time, and reads each cell's statistics off its values in order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::Record;
use crate::program::kernel::{Rank, key64};
use crate::util::host::HostBuffer;

/// The most records that a thread merges in memory.
const AT_ONCE: usize = 1 << 15;
/// Spooled runs are paged out after this many records have been read.
const RESIDENT: usize = 1 << 20;

/// Each statistic, and the plane that gets its key.
type Outputs<'a> = [(Rank, &'a [AtomicU64])];

pub(super) fn select<R: Record>(runs: &[HostBuffer], outputs: &Outputs<'_>) {
    let read = AtomicUsize::new(0);
    let have_read = |records: usize| {
        if read.fetch_add(records, Relaxed) + records >= RESIDENT {
            read.store(0, Relaxed);
            runs.iter().for_each(HostBuffer::page_out);
        }
    };
    divide::<R>(runs.iter().map(HostBuffer::cast).collect(), outputs, &have_read);
}

/// Halves the range of cells until their records are few, or all belong to one cell.
fn divide<R: Record>(mut runs: Vec<&[R]>, outputs: &Outputs<'_>, have_read: &(impl Fn(usize) + Sync)) {
    runs.retain(|run| !run.is_empty());
    let count: usize = runs.iter().map(|run| run.len()).sum();
    let cells = runs.iter().flat_map(|run| [run[0].cell(), run[run.len() - 1].cell()]);
    let Some((lowest, highest)) = cells.clone().min().zip(cells.max()) else { return };
    if count <= AT_ONCE {
        // The stable sort finds the runs that are already there.
        let mut records = runs.concat();
        records.sort();
        for cell in records.chunk_by(|a, b| a.cell() == b.cell()) {
            for output in outputs {
                store(output, cell[0].cell(), cell.len(), cell.iter().copied());
            }
        }
        have_read(count);
    } else if lowest == highest {
        for output in outputs {
            let counted = merged(&runs).enumerate().inspect(|(at, _)| {
                if at % AT_ONCE == 0 {
                    have_read(AT_ONCE)
                }
            });
            store(output, lowest, count, counted.map(|(_, record)| record));
        }
    } else {
        let middle = lowest.midpoint(highest);
        let (low, high) =
            runs.iter().map(|run| run.split_at(run.partition_point(|record| record.cell() <= middle))).unzip();
        rayon::join(|| divide(low, outputs, have_read), || divide(high, outputs, have_read));
    }
}

/// All the records in order, without copying the runs. No run may be empty.
fn merged<'a, R: Record>(runs: &[&'a [R]]) -> impl Iterator<Item = R> + 'a {
    let mut heads: BinaryHeap<_> = runs.iter().enumerate().map(|(number, run)| Reverse((run[0], number))).collect();
    let mut rests: Vec<_> = runs.iter().map(|run| run[1..].iter()).collect();
    std::iter::from_fn(move || {
        let Reverse((record, number)) = heads.pop()?;
        if let Some(&next) = rests[number].next() {
            heads.push(Reverse((next, number)));
        }
        Some(record)
    })
}

fn store<R: Record>((rank, plane): &(Rank, &[AtomicU64]), cell: u32, count: usize, sorted: impl Iterator<Item = R>) {
    let values = sorted.map(R::value);
    let value = match *rank {
        Rank::Quantile(fraction) => quantile(values, count, fraction),
        Rank::Mode => groups(values).fold((f64::NAN, 0), |best, group| if group.1 > best.1 { group } else { best }).0,
        Rank::Distinct => groups(values).count() as f64,
        Rank::Entropy => entropy(values, count),
    };
    plane[cell as usize].store(key64(value, false), Relaxed);
}

/// Interpolates as NumPy does by default. `gf_quantile` in kernels/sort/radix.cu has the same arithmetic.
fn quantile(mut sorted: impl Iterator<Item = f64>, count: usize, fraction: f64) -> f64 {
    let rank = (count - 1) as f64 * fraction;
    let share = rank - rank.floor();
    let below = sorted.nth(rank as usize).unwrap_or(f64::NAN);
    match sorted.next().filter(|&above| share > 0.0 && above != below) {
        None => below,
        Some(above) if below.is_infinite() || above.is_infinite() => below + above,
        Some(above) if share < 0.5 => below + (above - below) * share,
        Some(above) => above - (above - below) * (1.0 - share),
    }
}

fn entropy(sorted: impl Iterator<Item = f64>, count: usize) -> f64 {
    let shares = groups(sorted).map(|(_, times)| times as f64 / count as f64);
    shares.fold(0.0, |entropy, share| entropy - share * share.ln())
}

/// Each different value, and how often it comes.
fn groups(sorted: impl Iterator<Item = f64>) -> impl Iterator<Item = (f64, usize)> {
    let mut sorted = sorted.peekable();
    std::iter::from_fn(move || {
        let value = sorted.next()?;
        Some((value, 1 + std::iter::from_fn(|| sorted.next_if_eq(&value)).count()))
    })
}
