//! The ground filter's options, and what they come to in a cloud's own units.

use super::objects::Openings;
use super::steps::Steps;
use crate::source::crs::Crs;
use crate::util::error::{Error, Result};

/// The defaults, with lengths in metres. All but the window are the paper's. Its 18 m leaves large roofs standing.
const CELL: f64 = 1.0;
const WINDOW: f64 = 32.0;
const SLOPE: f64 = 0.15;
const THRESHOLD: f64 = 0.5;

/// A slope above this was probably meant as degrees.
const STEEPEST_USUAL: f64 = 2.0;

/// The work for a cell grows faster than the window does.
const MOST_WINDOW_CELLS: f64 = 256.0;

/// How ground is told from what stands on it. See [`Session::write_ground`](crate::Session::write_ground).
///
/// A length that is given is in the unit of the points' CRS. A default is in metres, and is converted to that unit.
/// Points with no CRS are taken to be in metres.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GroundFilter {
    cell: Option<f64>,
    window: Option<f64>,
    slope: Option<f64>,
    threshold: Option<f64>,
}

/// A filter for one cloud.
pub(super) struct Settings {
    /// In the unit of `x` and `y`.
    pub cell: f64,
    pub steps: Steps,
    /// What a user should know of the CRS and the options.
    pub notes: Vec<String>,
}

impl GroundFilter {
    /// The defaults, which serve towns and steep forest alike.
    pub fn new() -> Self {
        Self::default()
    }

    /// The size of the cells whose lowest points make the surface. The default is 1 m.
    #[must_use]
    pub fn cell(self, size: f64) -> Self {
        Self { cell: Some(size), ..self }
    }

    /// The radius of the largest opening. It removes buildings up to twice as wide. The default is 32 m.
    #[must_use]
    pub fn window(self, radius: f64) -> Self {
        Self { window: Some(radius), ..self }
    }

    /// How steeply a rise can stand out from its surroundings and still be ground, as rise over run. The default is 0.15.
    #[must_use]
    pub fn slope(self, slope: f64) -> Self {
        Self { slope: Some(slope), ..self }
    }

    /// How far above or below a level surface a ground point can be, in the unit of `z`. The default is 0.5 m.
    #[must_use]
    pub fn threshold(self, height: f64) -> Self {
        Self { threshold: Some(height), ..self }
    }

    /// Fails if an option is wrong whatever the points are.
    pub(crate) fn expect_sound(&self) -> Result<()> {
        for (name, value) in [("cell", self.cell), ("window", self.window)] {
            if let Some(value) = value.filter(|value| !(value.is_finite() && *value > 0.0)) {
                return Err(Error::usage(format!("the ground filter's {name} must be a positive number, not {value}")));
            }
        }
        for (name, value) in [("slope", self.slope), ("threshold", self.threshold)] {
            if let Some(value) = value.filter(|value| !(value.is_finite() && *value >= 0.0)) {
                return Err(Error::usage(format!("the ground filter's {name} must be 0 or more, not {value}")));
            }
        }
        Ok(())
    }

    pub(super) fn in_units_of(&self, crs: Option<&Crs>) -> Result<Settings> {
        self.expect_sound()?;
        if let Some(crs) = crs.filter(|crs| crs.is_geographic()) {
            return Err(in_degrees(format!("x and y are in degrees, in {crs}")));
        }
        let [metres_across, metres_up] = crs.map_or([1.0; 2], Crs::metres_per_unit);
        let cell = self.cell.unwrap_or(CELL / metres_across);
        let window = self.window.unwrap_or(WINDOW / metres_across);
        let window_cells = (window / cell).round().max(1.0);
        if window_cells > MOST_WINDOW_CELLS {
            return Err(Error::usage(format!(
                "the ground filter's window can be up to {MOST_WINDOW_CELLS} of its cells"
            ))
            .because(format!("a window of {window} is {window_cells} cells of {cell}"))
            .help("use a smaller --window, or a larger --ground-cell"));
        }
        let openings = Openings {
            window: window_cells as usize,
            slope: self.slope.unwrap_or(SLOPE) as f32,
            cell: (cell * metres_across / metres_up) as f32,
        };
        let threshold = self.threshold.unwrap_or(THRESHOLD / metres_up) as f32;
        // Files in a projected system are sometimes labelled so, and are then classified rightly.
        let geocentric =
            "the CRS is geocentric, and the ground filter takes z to be up; reproject the points unless it is";
        let mut notes = Vec::from_iter(crs.is_some_and(Crs::is_geocentric).then(|| geocentric.into()));
        if let Some(slope) = self.slope.filter(|&slope| slope > STEEPEST_USUAL) {
            let rise = slope.to_radians().tan();
            notes.push(format!(
                "the filter's slope is rise over run, so {slope} keeps most objects; {slope} degrees is {rise:.2}"
            ));
        }
        Ok(Settings { cell, steps: Steps { openings, threshold }, notes })
    }
}

pub(super) fn in_degrees(cause: impl std::fmt::Display) -> Error {
    Error::usage("cannot find the ground in these points")
        .because(cause)
        .help("reproject them to a CRS in metres or feet; or, if they are in one already, name it with --crs")
}
