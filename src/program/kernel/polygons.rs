//! Polygons in a program: a clip that points must be inside, and zones that take the place of cells.
//!
//! Both are derived inputs that search an index, which is one of the program's tables. Zones are the cells of one axis. A
//! point is binned and counted by the first zone that holds it, and is then folded into any further ones.

use super::{Field, Origin, Program, Table};
use crate::program::expr::Term;
use crate::source::polygons::{PolygonIndex, Polygons, Shapes};
use crate::util::error::{Error, Result};

/// The name that a job bins its zones on. No column can take it.
pub(crate) const ZONE: &str = "\0zone";
/// What reports call the axis of zones.
pub(crate) const ZONE_AXIS: &str = "zone number";

/// A search of the index that is one of the program's tables, at the inputs `x` and `y`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PolygonSearch {
    pub table: usize,
    pub x: usize,
    pub y: usize,
}

/// What takes a point to its zones after the first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FurtherZones {
    pub search: PolygonSearch,
    /// The input that says whether a point is kept and has any.
    pub has_any: usize,
}

/// The number of the first zone that holds a point, and a quarter more if another does too.
///
/// It is -1 if none does, and NaN unless the point is finite.
#[inline]
pub(crate) fn first_zone(index: &PolygonIndex<'_>, x: f64, y: f64) -> f64 {
    if !x.is_finite() || !y.is_finite() {
        return f64::NAN;
    }
    let mut zones = index.search(x, y);
    zones.next().map_or(-1.0, |first| first as f64 + if zones.next().is_some() { 0.25 } else { 0.0 })
}

impl Program {
    /// The input that zones are binned on.
    pub(super) fn zone_input(&mut self, zones: &Polygons) -> Result<usize> {
        let search = self.search_of(zones)?;
        Ok(self.unnamed_input(ZONE_AXIS, Origin::FirstZone(search)))
    }

    /// Adds the clip and the further zones, if the job has them. It comes after the filter is set.
    pub(crate) fn bind_polygons(&mut self) -> Result<()> {
        let derivations = self.schema.derivations.clone();
        if let Some(clip) = &derivations.clip {
            let search = self.search_of(clip)?;
            self.clip = Some(self.unnamed_input("the clip", Origin::InPolygon(search)));
        }
        if let Some(&Origin::FirstZone(search)) = self.axes.first().map(|&axis| &self.inputs[axis].origin)
            && self.most_zones() > 1
        {
            let first = Term::Leaf(Field::Value(self.axes[0]));
            let has_more = Term::apply(">", [first.clone(), Term::apply("floor", [first])]);
            let conditions = self.filter.clone().into_iter().chain(self.in_clip());
            let has_any = conditions.fold(has_more, |all, condition| Term::apply("&&", [all, condition]));
            let has_any = self.unnamed_input("further zones", Origin::Expression(has_any));
            self.further_zones = Some(FurtherZones { search, has_any });
        }
        Ok(())
    }

    fn search_of(&mut self, polygons: &Polygons) -> Result<PolygonSearch> {
        let explain = |error: Error| error.under(format!("cannot find the points in {}", polygons.layer.name));
        let x = self.input("x").map_err(explain)?;
        let y = self.input("y").map_err(explain)?;
        self.tables.push(Table::new(polygons.shapes.table()));
        Ok(PolygonSearch { table: self.tables.len() - 1, x, y })
    }

    /// Whether a point is inside the clip. `None` if there is none. A point that is not counts as outside.
    pub(crate) fn in_clip(&self) -> Option<Term<Field>> {
        self.clip.map(|input| Term::Leaf(Field::Value(input)))
    }

    pub(crate) fn zones(&self) -> Option<&Polygons> {
        self.schema.derivations.zones.as_ref()
    }

    /// No point is folded into more zones than this. It is 1 for a job that has none.
    pub(crate) fn most_zones(&self) -> usize {
        self.zones().map_or(1, |zones| zones.shapes.most_at_a_point())
    }

    /// The polygons that the program searches, each with its search.
    pub(crate) fn searched_polygons(&self) -> impl Iterator<Item = (&Polygons, PolygonSearch)> {
        self.inputs.iter().filter_map(|input| match input.origin {
            Origin::InPolygon(search) => Some((self.schema.derivations.clip.as_ref()?, search)),
            Origin::FirstZone(search) => Some((self.zones()?, search)),
            _ => None,
        })
    }

    /// The shapes that points must be inside, each with the places in the source of `x` and `y`, unless those are derived.
    pub(crate) fn prunable_shapes(&self) -> Vec<(Shapes, [usize; 2])> {
        let with_places = |(polygons, search): (&Polygons, PolygonSearch)| {
            Some((polygons.shapes.clone(), [self.stored_place(search.x)?, self.stored_place(search.y)?]))
        };
        self.searched_polygons().filter_map(with_places).collect()
    }

    /// The bytes of the polygons' indexes.
    pub(crate) fn polygon_bytes(&self) -> usize {
        self.searched_polygons().map(|(_, search)| size_of_val(&self.tables[search.table][..])).sum()
    }

    /// The fields that taking a point to its further zones reads.
    pub(super) fn further_zone_fields(&self) -> impl Iterator<Item = Field> {
        self.further_zones.iter().flat_map(|zones| [zones.search.x, zones.search.y, zones.has_any]).map(Field::Value)
    }

    /// The C++ that searches polygons, and the definitions that say what a fold does with them.
    pub(super) fn polygons_code(&self, has_derived_inputs: bool) -> String {
        let in_clip = self.clip.filter(|_| has_derived_inputs).map(|input| format!("gf::is_true(row.value{input})"));
        let mut code = format!("#define GF_IN_CLIP {}\n", in_clip.as_deref().unwrap_or("true"));
        if let Some(FurtherZones { search, has_any }) = self.further_zones {
            code += &format!("#define GF_HAS_FURTHER_ZONES gf::is_true(row.value{has_any})\n");
            code += &format!("#define GF_ZONE_SEARCH {}\n", search.arguments_code());
        }
        if self.searched_polygons().next().is_some() {
            code += crate::util::kernel_files::kernel_file!("common/polygons.cuh");
        }
        code
    }
}

impl PolygonSearch {
    /// The arguments of the functions in kernels/common/polygons.cuh.
    pub(super) fn arguments_code(self) -> String {
        format!("launch.tables[{}], row.value{}, row.value{}", self.table, self.x, self.y)
    }
}

/// The error for something that needs a cell's centre or its neighbours.
pub(crate) fn not_for_zones(what: &str) -> Error {
    Error::usage(format!("{what} cannot be used with zones"))
        .because("it needs a cell's centre or its neighbours, and a polygon has neither")
        .help("leave it out; or make a grid with it first, and give that with --lookup GRID")
}
