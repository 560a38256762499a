//! A grid in which points look up their cells' values.

use std::path::Path;
use std::sync::Arc;

use ndarray::ArrayViewD;

use super::copy;
use super::geotiff::GeoTiff;
use super::load::Limit;
use super::raster_file::open_geotiff;
use crate::geometry::{Axis, Geometry};
use crate::grid::Grid;
use crate::grid::saved::{Merger, Part};
use crate::program::kernel::{LookupBand, LookupGrid};
use crate::source::crs::Crs;
use crate::source::raster::Values;
use crate::storage;
use crate::util::error::{Error, Result};
use crate::util::exact::decimal;

/// Under a limit, the planes of a saved state stay in memory if they take no more than one part in this many.
const STATE_SHARES: u64 = 8;

/// A grid whose bands are columns of the points. See [`Job::lookup`](crate::Job::lookup).
///
/// A point's value is that of the cell that holds it, by the same exact rule that bins points, and NaN outside the grid.
///
/// ```
/// # use gridfold::{Columns, Job, Lookup, Session};
/// let points = Columns::xyz(&[0.2, 0.7, 1.5], &[0.5; 3], &[3.0, 5.0, 4.0])?;
/// let mut session = Session::cpu();
/// let means = session.run(&Job::cell(1.0).stat("level=mean(z)")?, &points)?;
/// let job = Job::cell(1.0).lookup(&Lookup::from_grid(&means)?).stat("above=max(z - level)")?;
/// assert_eq!(session.run(&job, &points)?.band("above")?, ndarray::array![[1.0, 0.0]]);
/// # Ok::<(), gridfold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Lookup {
    pub(crate) grid: Arc<LookupGrid>,
}

impl Lookup {
    /// Opens a `.gridfold` file or a GeoTIFF. A band's values are read when a job first uses it.
    ///
    /// The path may be a URL. Of a GeoTIFF there, each job fetches only the part that its points look up.
    ///
    /// A GeoTIFF's corner and cell size mean their shortest decimals, and a band with no name is `band_1` and so on.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), None)
    }

    /// Like [`open`](Self::open), for jobs on the CPU whose [limit](crate::Session::memory) is `memory` bytes.
    ///
    /// A band takes 8 bytes a cell. If all the bands fit in a quarter of the limit they are held in memory, and plans
    /// count them. Otherwise they wait in temporary files, which is slower for points in no order.
    pub fn open_within(path: impl AsRef<Path>, memory: u64) -> Result<Self> {
        Self::read(path.as_ref(), Some(memory))
    }

    /// Copies the bands of a grid. Points are looked up by the columns that the grid was binned on.
    pub fn from_grid(grid: &Grid) -> Result<Self> {
        let values = (0..grid.names().len()).map(|band| copy::band_of_grid(grid, band, None));
        Ok(Self::in_memory(
            "the grid",
            grid.geometry().clone(),
            &grid.names(),
            values.collect::<Result<_>>()?,
            grid.crs(),
        ))
    }

    /// Copies an array that is indexed by band and then by the axes, the last first, as in `[band, y, x]`.
    ///
    /// `axes` names one to three columns, `x` first. `corner` has the low edge and `cell` the size of a cell along each,
    /// which mean their shortest decimals. A band whose name is empty is `band_1` and so on.
    pub fn from_array(
        bands: &[&str],
        values: ArrayViewD<'_, f64>,
        axes: &[&str],
        corner: &[f64],
        cell: &[f64],
        crs: Option<&Crs>,
    ) -> Result<Self> {
        let unfit = |cause: String| Error::usage("cannot look points up in the array").because(cause);
        if !(1..=3).contains(&axes.len()) || corner.len() != axes.len() || cell.len() != axes.len() {
            return Err(unfit("it needs one to three axes, each with a name, a low edge and a cell size".into()));
        }
        if values.ndim() != axes.len() + 1 || values.shape()[0] != bands.len() || values.is_empty() {
            let (shape, bands, axes) = (values.shape(), bands.len(), axes.len());
            return Err(unfit(format!("its shape is {shape:?}, for {bands} bands over {axes} axes"))
                .help("index it by band first, and give it at least one cell"));
        }
        if !corner.iter().chain(cell).all(|number| number.is_finite()) || cell.iter().any(|&size| size <= 0.0) {
            return Err(unfit(format!("its corner is {corner:?}, and its cell is {cell:?}"))
                .help("make every axis ascend from a finite corner"));
        }
        let axis = |at: usize| {
            Axis::new(axes[at], decimal(corner[at]), decimal(cell[at]), values.shape()[axes.len() - at], false)
        };
        let geometry = Geometry::new((0..axes.len()).map(axis).collect());
        let copies = values.outer_iter().map(|band| copy::array(&geometry, band)).collect::<Result<_>>()?;
        Ok(Self::in_memory("the array", geometry, bands, copies, crs))
    }

    /// The names of the columns that it gives.
    pub fn names(&self) -> Vec<&str> {
        self.grid.bands.iter().map(|band| band.name.as_str()).collect()
    }

    fn in_memory(name: &str, geometry: Geometry, bands: &[&str], values: Vec<Values>, crs: Option<&Crs>) -> Self {
        let values = Vec::from_iter(values.into_iter().map(Arc::new));
        let grid = LookupGrid {
            name: name.into(),
            path: None,
            crs: crs.cloned(),
            geometry,
            is_reversed: copy::NORTH_FIRST,
            bands: named(bands),
            read: Box::new(move |band| Ok(values[band].clone())),
        };
        Self { grid: grid.into() }
    }

    /// `limit` is the job's limit on the host's memory.
    pub(crate) fn read(path: &Path, limit: Option<u64>) -> Result<Self> {
        match open_geotiff(path)? {
            Some(file) => Ok(Self { grid: of_geotiff(file, limit).map_err(|error| error.reading(path))?.into() }),
            None => Self::read_state(path, limit),
        }
    }

    pub(super) fn read_state(path: &Path, limit: Option<u64>) -> Result<Self> {
        Ok(Self { grid: of_state(path, limit)?.into() })
    }
}

fn named(bands: &[&str]) -> Vec<LookupBand> {
    bands.iter().enumerate().map(|(number, name)| LookupBand::new(number, name)).collect()
}

fn of_state(path: &Path, limit: Option<u64>) -> Result<LookupGrid> {
    let merger = Merger { memory: limit.map(|limit| limit / STATE_SHARES), ..Merger::default() };
    let grid = merger.merge(vec![Part::open(path)?])?;
    let share = limit.map(|bytes| Limit { bytes, bands: grid.names().len() });
    let own_path = path.to_owned();
    Ok(LookupGrid {
        name: storage::shown(path).display().to_string(),
        path: (!storage::is_url(path)).then(|| path.into()),
        crs: grid.crs().cloned(),
        geometry: grid.geometry().clone(),
        is_reversed: copy::NORTH_FIRST,
        bands: named(&grid.names()),
        read: Box::new(move |band| {
            copy::band_of_grid(&grid, band, share).map(Arc::new).map_err(|error| error.reading(&own_path))
        }),
    })
}

fn of_geotiff(file: GeoTiff, limit: Option<u64>) -> Result<LookupGrid> {
    let (geometry, is_reversed) = file.geometry()?;
    let share = limit.map(|bytes| Limit { bytes, bands: file.band_names().len() });
    Ok(LookupGrid {
        name: storage::shown(&file.tiff.path).display().to_string(),
        path: file.local_path().map(Path::to_owned),
        crs: file.crs(),
        geometry,
        is_reversed,
        bands: named(&file.band_names()),
        read: file.into_reader(share, f64::is_nan),
    })
}
