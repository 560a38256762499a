//! Where the cells are, and which one a point is in.
//!
//! Edges are exact fractions. A point is compared with them in its column's *domain*: the numerators of an exact
//! column, which are integers, or else the values, against the `f64` nearest to each edge.

mod axis;
mod axis_binner;
mod bin_edges;
mod sparse_index;
mod spec;
mod whole_axis;
mod window;

pub use axis::Axis;
pub(crate) use axis_binner::{AxisBinner, AxisRange, WholeRange};
pub(crate) use bin_edges::NO_CELL;
pub(crate) use sparse_index::SparseCellIndex;
pub(crate) use spec::{Division, GridSpec};
pub(crate) use whole_axis::WholeAxis;
pub(crate) use window::{Window, number_of, padded, place_of};

use crate::util::error::{Error, ErrorKind, Result};
use crate::util::{human, naming};

/// The cells of a grid: one to three axes, `x` first.
#[derive(Clone, Debug, PartialEq)]
pub struct Geometry {
    axes: Vec<Axis>,
}

impl Geometry {
    pub(crate) fn new(axes: Vec<Axis>) -> Self {
        Self { axes }
    }

    /// The axes, `x` first.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The number of cells along each axis, `x` first. Arrays are indexed in the opposite order.
    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(Axis::cells).collect()
    }

    /// The low corner.
    pub fn corner(&self) -> Vec<f64> {
        self.axes.iter().map(|axis| axis.edge(0)).collect()
    }

    /// The size of a cell along each axis.
    pub fn cell(&self) -> Vec<f64> {
        self.axes.iter().map(Axis::cell).collect()
    }

    /// Whether the first two axes are `x` and `y`.
    pub(crate) fn is_map(&self) -> bool {
        matches!(self.axes(), [x, y, ..] if naming::plain(x.name()) == "x" && naming::plain(y.name()) == "y")
    }

    /// The number of cells in all. Before a plan has accepted the grid, this can be beyond any integer.
    pub(crate) fn cells(&self) -> f64 {
        self.axes.iter().map(|axis| axis.cells() as f64).product()
    }

    /// The area of a cell, or its length or volume.
    pub(crate) fn measure(&self) -> f64 {
        crate::util::exact::nearest(&self.axes.iter().map(Axis::step).product())
    }

    /// The shape as text, such as `1,000 × 500`.
    pub(crate) fn describe_shape(&self) -> String {
        Vec::from_iter(self.axes.iter().map(|axis| human::count(axis.cells() as u64))).join(" × ")
    }

    /// The size in bytes of the whole grid, at `each` bytes a cell. A size above `limit` is an error.
    pub(crate) fn expect_dense(&self, limit: u64, each: usize, what: &str) -> Result<usize> {
        let bytes = self.cells() * each as f64;
        if bytes <= limit as f64 {
            return Ok(bytes as usize);
        }
        let shape = self.describe_shape();
        let bytes = human::bytes(bytes as u128);
        let most = human::bytes(limit);
        let error = Error::new(ErrorKind::Memory, format!("the grid is too large for {what}"))
            .because(format!("{shape} cells take {bytes}, and the limit is {most}"));
        Err(self.with_remedy(error, limit as f64 / each as f64, ", or write .csv, which lists only occupied cells"))
    }

    /// Adds the extent and advice to the error for a grid that is too large. `wanted` is a number of cells that would
    /// fit.
    pub(crate) fn with_remedy(&self, error: Error, wanted: f64, alternative: &str) -> Error {
        const STRAY: &str =
            "if a stray point, such as one at 0,0, stretches it, give bounds, which go XMIN,YMIN,XMAX,YMAX";
        // An axis with too many cells to count has lost its far end.
        if self.shape().contains(&usize::MAX) {
            return error.help(format!("{STRAY}; else use a larger cell{alternative}"));
        }
        let span = |axis: &Axis| format!("`{}` from {} to {}", axis.name(), axis.edge(0), axis.edge(axis.cells()));
        error
            .because(Vec::from_iter(self.axes.iter().map(span)).join(", "))
            .help(format!("{STRAY}; else use a cell of {} or more{alternative}", self.cell_for(wanted)))
    }

    /// A round cell size that would make no more than `wanted` cells.
    fn cell_for(&self, wanted: f64) -> f64 {
        let shape = self.shape();
        let cell = self.cell();
        let cells_at = |size: f64| {
            shape.iter().zip(&cell).map(|(&cells, cell)| (cells as f64 * cell / size).ceil()).product::<f64>()
        };
        let finest = cell.iter().copied().fold(f64::INFINITY, f64::min);
        let round_sizes =
            (finest.log10().floor() as i32..308).flat_map(|power| [1, 2, 5].map(|digit| format!("{digit}e{power}")));
        round_sizes
            .filter_map(|size| size.parse().ok())
            .find(|&size| cells_at(size) <= wanted.max(1.0))
            .unwrap_or(f64::MAX)
    }

    /// Where these cells begin among those of `outer`, if every one of them is a cell of it.
    pub(crate) fn place_in(&self, outer: &Self) -> Option<Vec<usize>> {
        self.axes.iter().zip(&outer.axes).map(|(inner, outer)| inner.place_in(outer)).collect()
    }
}
