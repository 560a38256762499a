//! What a user's kernel declares in its pragmas.

use super::Op;
use crate::program::expr::Named;
use crate::source::points::Dtype;

#[derive(Clone, Debug, Default)]
pub(crate) struct Declarations {
    pub columns: Vec<UserColumn>,
    /// Whether `index` is listed among the columns.
    pub index: bool,
    pub params: Vec<(String, f64)>,
    pub tables: Vec<String>,
    /// Those that `fold` writes to, and one for each band that `gather` or `finish` sets.
    pub planes: Vec<UserPlane>,
    pub bands: Vec<Named>,
    pub reach: Reach,
    /// The column that orders the points of a cell for `gather`.
    pub sort: Option<String>,
}

impl Declarations {
    /// Whether the function of this stage has anything to write.
    pub(crate) fn has(&self, stage: Stage) -> bool {
        self.planes.iter().any(|plane| plane.stage == stage)
    }

    /// The stages that it has among those that are called once for each cell, in the order in which they run.
    pub(crate) fn cell_stages(&self) -> Vec<Stage> {
        [Stage::Gather, Stage::Finish].into_iter().filter(|&stage| self.has(stage)).collect()
    }

    /// The first band that `gather` or `finish` sets. A job with one has no state.
    pub(crate) fn first_computed_band(&self) -> Option<&str> {
        self.planes.iter().find(|plane| plane.stage != Stage::Fold).map(|plane| plane.name.as_str())
    }
}

/// One of the functions that a kernel for a grid can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Fold,
    Gather,
    Finish,
}

impl Stage {
    pub(crate) fn function(self) -> &'static str {
        match self {
            Self::Fold => "fold",
            Self::Gather => "gather",
            Self::Finish => "finish",
        }
    }

    pub(crate) fn signature(self) -> &'static str {
        match self {
            Self::Fold => "__device__ void fold(const Point& p, Cell cell, const Params& params)",
            Self::Gather => "__device__ void gather(gf::Points points, gf::Out out, const Params& params)",
            Self::Finish => "__device__ void finish(gf::Folded cell, gf::Out out, const Params& params)",
        }
    }

    /// The entry point that calls it, in kernels/fold/entry.cu or kernels/user/entry.cu.
    pub(crate) fn entry(self) -> &'static str {
        match self {
            Self::Fold => super::ENTRY,
            Self::Gather => "gf_gather_cells",
            Self::Finish => "gf_finish_cells",
        }
    }
}

/// How far a kernel can go from a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// This many cells along each axis.
    Cells([usize; 3]),
    /// `fold` can write to any cell.
    All,
}

impl Default for Reach {
    fn default() -> Self {
        Self::Cells([0; 3])
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct UserColumn {
    pub name: String,
    /// `Some` for a vector.
    pub length: Option<usize>,
}

impl UserColumn {
    /// The columns of the points that it is made of.
    pub(crate) fn elements(&self) -> Vec<String> {
        match self.length {
            Some(length) => (0..length).map(|element| format!("{}_{element}", self.name)).collect(),
            None => vec![self.name.clone()],
        }
    }
}

/// How two partial grids merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Merge {
    Add,
    Min,
    Max,
    Or,
    Pick,
}

#[derive(Clone, Debug)]
pub(crate) struct UserPlane {
    pub name: String,
    /// `Some` for a vector.
    pub length: Option<usize>,
    pub dtype: Dtype,
    pub merge: Merge,
    /// The function that writes to it.
    pub stage: Stage,
}

impl UserPlane {
    pub(super) fn op(&self) -> Op {
        let by_size = |narrow, wide| if self.dtype.size() == 4 { narrow } else { wide };
        let element: &'static Op = match self.merge {
            Merge::Add if self.dtype.is_float() => &Op::AddFloat,
            Merge::Add => by_size(&Op::Add32, &Op::Add64),
            Merge::Min | Merge::Max => by_size(&Op::Max32, &Op::Max64),
            Merge::Or => by_size(&Op::Or32, &Op::Or64),
            Merge::Pick => &Op::Pick,
        };
        self.length.map_or(*element, |length| Op::Vector(element, length as u32))
    }

    /// The element that a name such as `top_3` stands for, if it is one of this plane's.
    pub(crate) fn element_called(&self, name: &str) -> Option<usize> {
        let digits = name.strip_prefix(&self.name)?.strip_prefix('_')?;
        digits.parse().ok().filter(|&element: &usize| Some(element) < self.length && element.to_string() == digits)
    }
}
