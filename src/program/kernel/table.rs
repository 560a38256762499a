//! A table of numbers, which expressions and kernels look values up in.

use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use super::table_text;
use crate::source::formats::{is_npy, read_npy_array};
use crate::util::error::{Error, Result};
use crate::util::text;

/// As many as `gf::Table` in kernels/common/table.cuh has room for.
pub(super) const MOST_AXES: usize = 7;

/// Numbers for `bin(v, NAME)` in an expression, or for `table(NAME)` in a kernel. See [`Job::table`](crate::Job::table).
///
/// Clones share the numbers, and a job on the CPU reads them where they lie.
///
/// ```
/// # use gridfold::Table;
/// let weights = Table::new(vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).with_shape([2, 3])?;
/// assert_eq!(weights.shape(), [2, 3]);
/// assert_eq!(weights[4], 5.0);
/// # Ok::<(), gridfold::Error>(())
/// ```
#[derive(Clone)]
pub struct Table {
    numbers: Arc<Numbers>,
    shape: Vec<usize>,
}

struct Numbers {
    /// The owner is asked for its numbers once, so that a kernel's address and length always belong together.
    values: NonNull<[f64]>,
    _owner: Arc<dyn AsRef<[f64]> + Send + Sync>,
    digest: OnceLock<String>,
}

// SAFETY: the pointer stands for a shared borrow from the owner, which is `Send` and `Sync`.
unsafe impl Send for Numbers {}
// SAFETY: as above.
unsafe impl Sync for Numbers {}

impl Table {
    /// A table with one axis. It keeps `values`, such as a `Vec<f64>` or an `Arc<[f64]>`, and does not copy them.
    pub fn new(values: impl AsRef<[f64]> + Send + Sync + 'static) -> Self {
        let owner: Arc<dyn AsRef<[f64]> + Send + Sync> = Arc::new(values);
        let values = NonNull::from((*owner).as_ref());
        let numbers = Numbers { values, _owner: owner, digest: OnceLock::new() };
        Self { numbers: Arc::new(numbers), shape: vec![values.len()] }
    }

    /// Reads a `.npy` array of any shape, or text with the numbers in one row or one column. `#` begins a comment.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = crate::storage::read(path)?;
        let table = match is_npy(&bytes) {
            true => read_npy_array(&bytes).and_then(|(values, shape)| Self::new(values).with_shape(shape)),
            false => table_text::parse(&text::decode(&bytes)).map(Self::new),
        };
        table.map_err(|error| error.reading(path))
    }

    /// The same numbers with up to seven axes, of which the last varies fastest.
    pub fn with_shape(self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let shape = shape.into();
        if shape.len() > MOST_AXES || shape.iter().any(|&length| i32::try_from(length).is_err()) {
            return Err(Error::usage(format!("a table cannot have the shape {shape:?}"))
                .help(format!("reshape it to at most {MOST_AXES} axes, each shorter than 2^31")));
        }
        if shape.iter().copied().fold(1, usize::saturating_mul) != self.len() {
            return Err(Error::usage(format!("{} numbers do not make a table of shape {shape:?}", self.len())));
        }
        Ok(Self { shape, ..self })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// What saved states know the table by.
    pub(crate) fn digest(&self) -> String {
        let of_numbers = self.numbers.digest.get_or_init(|| text::digest(bytemuck::cast_slice(self)));
        match self.shape.len() {
            1 => of_numbers.clone(),
            _ => format!("{of_numbers} {:?}", self.shape),
        }
    }

    /// Fails unless the table can be the edges of bins. `name` is its name in the error.
    pub(super) fn expect_edges(&self, name: &str) -> Result<()> {
        let unfit = |cause: String| {
            Error::usage(format!("`bin` cannot use the table `{name}`"))
                .because(cause)
                .help("give it one list of edges, in ascending order")
        };
        if self.shape.iter().filter(|&&length| length > 1).count() > 1 {
            return Err(unfit(format!("its shape is {:?}", self.shape)));
        }
        if let Some(at) = self.iter().position(|edge| edge.is_nan()) {
            return Err(unfit(format!("its number {} is NaN", at + 1)));
        }
        match self.windows(2).position(|pair| pair[0] > pair[1]) {
            Some(at) => Err(unfit(format!("its number {} is {}, which follows {}", at + 2, self[at + 1], self[at]))),
            None => Ok(()),
        }
    }
}

/// How many of some ascending edges are at most `value`, or NaN for NaN. Evenly spaced edges need no search.
///
/// `gf::edges_at_most` in kernels/common/table.cuh is the same.
#[inline]
pub(crate) fn edges_at_most(edges: &[f64], value: f64) -> f64 {
    match *edges {
        _ if value.is_nan() => value,
        [] => 0.0,
        [first, ..] if value < first => 0.0,
        [first, .., last] if value < last => {
            let cells = edges.len() - 1;
            let guess = (((value - first) / (last - first) * cells as f64) as usize).min(cells - 1);
            let is_right = edges[guess] <= value && value < edges[guess + 1];
            (if is_right { guess + 1 } else { edges.partition_point(|&edge| edge <= value) }) as f64
        }
        _ => edges.len() as f64,
    }
}

/// Which of the cells between the edges holds `value`, or NaN for none. `is_reversed` counts from the last cell.
#[inline]
pub(crate) fn cell_between(edges: &[f64], value: f64, is_reversed: bool) -> f64 {
    let passed = edges_at_most(edges, value);
    let cells = (edges.len() - 1) as f64;
    if !(1.0..=cells).contains(&passed) {
        return f64::NAN;
    }
    if is_reversed { cells - passed } else { passed - 1.0 }
}

/// All the numbers, with the last axis fastest.
impl Deref for Table {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        // SAFETY: the owner lent these numbers. It lives as long as they do, and is never moved or borrowed mutably.
        unsafe { self.numbers.values.as_ref() }
    }
}

impl From<Vec<f64>> for Table {
    fn from(values: Vec<f64>) -> Self {
        Self::new(values)
    }
}

impl<const N: usize> From<[f64; N]> for Table {
    fn from(values: [f64; N]) -> Self {
        Self::new(values)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("shape", &self.shape).finish_non_exhaustive()
    }
}
