//! The options, besides cells and statistics, that two jobs must share for their states to merge. Saved states carry a
//! recipe as it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::geometry::Geometry;
use crate::program::expr::Syntax;
use crate::program::kernel::{LookupGrid, Program};
use crate::source::polygons::{Polygons, Shapes};
use crate::util::error::Result;
use crate::util::naming;

/// The option that has the grid whose cells `cell_index` counts. It is empty until the grid is known.
const COUNTED_GRID: &str = "grid of cell_index";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Recipe {
    /// Each option that was given and changes the answer, by its name in errors.
    pub options: BTreeMap<String, String>,
    /// Whether `index` is a value, and not just the order of the points.
    pub uses_index: bool,
    /// For a clipped map, the polygons outside which cells have no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask: Option<Shapes>,
    /// The polygons that take the place of cells. A job that has them is never saved.
    #[serde(skip)]
    pub zones: Option<Polygons>,
    /// The option, the lookup and the number of each band that is behind a URL. Its digest takes a download, so the
    /// option is left out until the state is saved.
    #[serde(skip)]
    remote_bands: Vec<(String, Arc<LookupGrid>, usize)>,
}

impl Recipe {
    pub(crate) fn new(program: &Program, filters: &[Syntax]) -> Result<Self> {
        let mut options = BTreeMap::new();
        if let Some(filter) = Syntax::all_of(filters) {
            options.insert("filter".into(), filter.to_string());
        }
        if let Some(radius) = program.radius {
            options.insert("radius".into(), radius.to_string());
        }
        let bounds = program.bounds.as_deref().unwrap_or_default();
        let (lows, highs) = bounds.split_at(bounds.len() / 2);
        let axes = program.axis_columns();
        let span = |axis: usize| format!("{} from {} to {}", naming::plain(axes[axis].name()), lows[axis], highs[axis]);
        let periods = Vec::from_iter((0..lows.len()).filter(|&axis| program.periodic[axis]).map(span));
        if !periods.is_empty() {
            options.insert("periodic axes".into(), periods.join(", "));
        }
        if let Some(user) = &program.user {
            if program.reaches_all() || user.kernel.asks_of_the_grid().is_some() {
                options.insert("kernel's grid".into(), Vec::from_iter((0..lows.len()).map(span)).join(", "));
            }
            let declared = &user.kernel.declared;
            options.insert("kernel".into(), user.kernel.digest.clone());
            for (name, value) in &declared.params {
                options.insert(format!("parameter {name}"), value.to_string());
            }
        }
        for (name, table) in &program.table_names {
            options.insert(format!("table {name}"), program.tables()[*table].digest());
        }
        let expressions = &program.schema.derivations.expressions;
        if !expressions.is_empty() {
            let spelt = expressions.iter().map(|own| format!("{}={}", Syntax::Name(own.name.clone()), own.syntax));
            options.insert("derived columns".into(), Vec::from_iter(spelt).join(", "));
        }
        let mut remote_bands = Vec::new();
        for (name, lookup, band) in program.lookup_bands() {
            let option = format!("lookup {name}");
            if lookup.is_remote(band)? {
                remote_bands.push((option, lookup.clone(), band));
            } else {
                options.insert(option, lookup.digest(band)?);
            }
        }
        if program.reads_cell_index() {
            options.insert(COUNTED_GRID.into(), String::new());
        }
        let clip = program.schema.derivations.clip.as_ref().map(|clip| &clip.shapes);
        options.extend(clip.map(|shapes| ("clip".into(), shapes.digest().into())));
        let is_map = axes.iter().take(2).map(|axis| naming::plain(axis.name())).eq(["x", "y"]);
        let mask = clip.filter(|_| is_map).cloned();
        Ok(Self { options, uses_index: program.values_index(), mask, zones: program.zones().cloned(), remote_bands })
    }

    /// The recipe as it is saved, for a job that made a grid with these cells.
    pub(crate) fn for_grid(&self, geometry: &Geometry) -> Result<Self> {
        let mut recipe = self.clone();
        for (option, lookup, band) in std::mem::take(&mut recipe.remote_bands) {
            recipe.options.insert(option, lookup.digest(band)?);
        }
        if let Some(grid) = recipe.options.get_mut(COUNTED_GRID).filter(|grid| grid.is_empty()) {
            *grid = Vec::from_iter(geometry.axes().iter().map(|axis| axis.whole().spell())).join("; ");
        }
        Ok(recipe)
    }

    /// The first option that differs, and its value in each recipe.
    pub(crate) fn difference(&self, other: &Self) -> Option<(String, String, String)> {
        let mut names = self.options.keys().chain(other.options.keys());
        let name = names.find(|&name| self.options.get(name) != other.options.get(name))?;
        let [ours, theirs] = [self, other].map(|recipe| recipe.options.get(name).map_or("none", |value| value).into());
        Some((format!("the {name}"), ours, theirs))
    }
}
