//! A program as C++. Only lists and per-point expressions are generated; the rest is in kernels/.

use super::{
    Binning, ElementWord, Feed, Field, Launch, Op, Origin, Output, OutputValue, Plane, Program, SampledValues,
    SortedValues,
};
use crate::program::expr::{BLOCK, Term};
use crate::util::kernel_files::kernel_file;

/// The function that each translation unit is entered by.
pub(crate) const ENTRY: &str = "gf_entry";
pub(crate) const STANDARD: &str = kernel_file!("common/standard.cuh");

const HOST_HEADERS: &str = concat!(kernel_file!("host/shim.h"), kernel_file!("host/vector_types.h"));

/// Which compiler the code is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CompileTarget {
    Cuda,
    /// Only the user's kernel runs as C++. The built-in planes are folded in Rust.
    Host {
        /// Whether several threads fold into the same planes.
        shares_planes: bool,
    },
}

impl Program {
    /// `is_sparse` says that only the occupied cells are stored.
    pub(crate) fn fold_code(&self, target: CompileTarget, binning: Binning, is_sparse: bool) -> String {
        self.code_before_entry(target, binning, is_sparse) + kernel_file!("fold/entry.cu")
    }

    /// A GPU's quicker code for a pass that is a plain fold.
    pub(crate) fn plain_fold_code(&self) -> String {
        self.code_before_entry(CompileTarget::Cuda, Binning::Device, false) + kernel_file!("fold/plain.cu")
    }

    fn code_before_entry(&self, target: CompileTarget, binning: Binning, is_sparse: bool) -> String {
        let in_radius = self.in_radius().map(|condition| format!("#define GF_IN_RADIUS {}\n", truth(&condition)));
        let over_points = match target {
            CompileTarget::Cuda => [
                kernel_file!("fold/images.cuh"),
                kernel_file!("fold/vectors.cuh"),
                &self.staging_code(binning),
                kernel_file!("fold/fold.cu"),
            ]
            .concat(),
            CompileTarget::Host { shares_planes } => {
                let definitions = format!("#define GF_SHARES_PLANES {shares_planes}\n#define GF_BLOCK {BLOCK}\n");
                definitions + kernel_file!("host/fold.h")
            }
        };
        [
            &self.common_code(target, binning, is_sparse),
            kernel_file!("fold/slots.cuh"),
            kernel_file!("common/float_sum.cuh"),
            kernel_file!("common/powers.cuh"),
            kernel_file!("fold/planes.cuh"),
            &in_radius.unwrap_or_default(),
            &self.user_fold_definitions(),
            &over_points,
            &self.user_kernel_code(),
        ]
        .concat()
    }

    /// The code of a program that has outputs.
    pub(crate) fn map_code(&self, target: CompileTarget, binning: Binning) -> String {
        let outputs = self.outputs.iter().enumerate().map(|(at, Output { value, dtype })| {
            let result = match value {
                OutputValue::Term(term) => term.code(&field),
                OutputValue::Stored(input) => format!("row.stored{input}"),
                OutputValue::User => "map(gf::point_of(launch, row), gf::params_of(launch))".into(),
            };
            format!("{at}, {dtype}, {result}")
        });
        [
            self.common_code(target, binning, false).as_str(),
            self.user.as_ref().map_or("", |user| user.kernel.code()),
            &list("GF_OUTPUTS", outputs),
            &format!("#define GF_OUTPUT_STEP {}\n", if self.writes_rows { self.outputs.len() } else { 1 }),
            kernel_file!("map/entry.cu"),
        ]
        .concat()
    }

    fn common_code(&self, target: CompileTarget, binning: Binning, is_sparse: bool) -> String {
        [
            if target == CompileTarget::Cuda { "" } else { HOST_HEADERS },
            &self.lengths_code(binning),
            &self.inputs_code(binning),
            &self.binning_code(binning),
            &format!("#define GF_SPARSE {is_sparse}\n"),
            &self.planes_code(),
            &self.vector_planes_code(binning),
            STANDARD,
            kernel_file!("common/prelude.cuh"),
            kernel_file!("common/words.cuh"),
            kernel_file!("common/raster.cuh"),
            kernel_file!("common/table.cuh"),
            &self.polygons_code(binning == Binning::Device),
            kernel_file!("common/whole_axis.cuh"),
            kernel_file!("common/launch.cuh"),
            &Launch::layout_checks(self, binning),
            kernel_file!("common/points.cuh"),
            &self.user_point_code(binning),
        ]
        .concat()
    }

    /// The length of each array in the launch.
    fn lengths_code(&self, binning: Binning) -> String {
        let groups = self.sent_groups(binning);
        let lengths = [
            ("INPUTS", groups.len()),
            ("VECTORS", groups.iter().filter(|group| group.len() > 1).count()),
            ("AXES", self.axes.len()),
            ("WHOLE_AXES", self.whole_axes()),
            ("RASTERS", self.rasters.len()),
            ("PLANES", self.planes.len()),
            ("OUTPUTS", self.outputs.len()),
            ("SORT_BUFFERS", self.sort_buffers.len()),
            ("PARAMS", self.user.as_ref().map_or(0, |user| user.kernel.declared.params.len())),
            ("TABLES", self.tables().len()),
        ];
        format!("#define GF_COUNTS {}\n", lengths.map(|(name, length)| format!("{name} = {length}")).join(", "))
    }

    /// The inputs that the kernel is given, and those that it derives.
    fn inputs_code(&self, binning: Binning) -> String {
        let mut sent = Vec::new();
        let mut vectors = 0;
        for (at, group) in self.sent_groups(binning).iter().enumerate() {
            for (element, &input) in group.iter().enumerate().filter(|&(_, &input)| self.inputs[input].is_named) {
                let offset = if element > 0 { format!("{element} * launch.spacings[{vectors}]") } else { "0".into() };
                let column = self.column(input);
                sent.push(format!("{input}, {at}, {offset}, {}, {}", column.dtype(), column.is_scaled()));
            }
            vectors += usize::from(group.len() > 1);
        }
        let derived = self.inputs.iter().enumerate().filter(|_| binning == Binning::Device);
        let derived = derived.filter_map(|(input, own)| {
            let is_ground = matches!(own.origin, Origin::Interpolated { .. });
            Some(format!("{input}, {is_ground}, {}", self.derived_code(&own.origin)?))
        });
        list("GF_INPUTS", sent.into_iter()) + &list("GF_DERIVED", derived)
    }

    /// The value of an input. `None` if it is stored.
    fn derived_code(&self, origin: &Origin) -> Option<String> {
        Some(match origin {
            Origin::Stored(_) => return None,
            Origin::Expression(term) => term.code(&field),
            Origin::Interpolated { raster, x, y } => {
                format!("gf::interpolate({}, row.value{x}, row.value{y})", self.raster_code(*raster))
            }
            Origin::InterpolatedInTiles { raster, x, y } => {
                format!("gf::interpolate_tiles(launch.rasters[{raster}], row.value{x}, row.value{y})")
            }
            Origin::Binned { table, value } => {
                format!("gf::edges_at_most(launch.tables[{table}], {})", value.code(&field))
            }
            Origin::Located { table, number, is_reversed } => {
                format!("gf::cell_between(launch.tables[{table}], {}, {is_reversed})", field(number))
            }
            Origin::LookedUp { raster, places } => {
                let places = Vec::from_iter(places.iter().map(|input| format!("row.value{input}")));
                format!("gf::value_at({}, {})", self.raster_code(*raster), places.join(", "))
            }
            Origin::InPolygon(search) => format!("gf::polygons::holds({})", search.arguments_code()),
            Origin::FirstZone(search) => format!("gf::polygons::first_zone({})", search.arguments_code()),
            Origin::CellIndex => {
                let numbers = Vec::from_iter(self.axes.iter().map(|&input| field(&self.domain(input))));
                format!("gf::cell_index_holding(launch, {})", numbers.join(", "))
            }
            Origin::Centre(axis) => {
                format!("gf::centre_holding(launch, {axis}, {})", field(&self.domain(self.axes[*axis])))
            }
        })
    }

    /// A raster as kernels/common/raster.cuh reads it.
    fn raster_code(&self, raster: usize) -> String {
        match self.rasters[raster].values.remote() {
            Some(_) => format!("gf::RasterInPatches(launch.rasters[{raster}], &launch.counters->unfetched)"),
            None => format!("launch.rasters[{raster}]"),
        }
    }

    fn binning_code(&self, binning: Binning) -> String {
        let binned = if self.bins_on_device(binning) { &self.axes[..] } else { &[] };
        let axes = binned.iter().enumerate().rev().map(|(at, &input)| format!("{at}, {}", field(&self.domain(input))));
        [
            list("GF_AXES", axes),
            format!("#define GF_FILTER {}\n", self.filter.as_ref().map_or("true".into(), truth)),
            format!("#define GF_HOST_BINS {}\n", binning != Binning::Device),
            format!("#define GF_WHOLE_AXES {}\n", self.bins_on_whole_axes()),
            format!("#define GF_LOCATES {}\n", self.bins_on_device(binning)),
        ]
        .concat()
    }

    fn planes_code(&self) -> String {
        let planes = self.planes.iter().enumerate().filter(|(_, plane)| plane.op == plane.op.element());
        let planes = planes.map(|(at, plane)| format!("{at}, {:?}, {}", plane.op, state(plane)));
        let buffers = self.sort_buffers.iter().enumerate();
        let buffers = buffers
            .filter_map(|(at, buffer)| Some(format!("{at}, {}, {}", buffer.words(), record_key(buffer.values()?))));
        let samples = self.sort_buffers.iter().enumerate().filter_map(|(at, buffer)| {
            let SampledValues { place: [x, y], value, when } = buffer.samples()?;
            let counts = when.as_ref().map_or("true".into(), truth);
            Some(format!("{at}, {counts}, {}, {}, {}", x.code(&field), y.code(&field), value.code(&field)))
        });
        list("GF_PLANES", planes) + &list("GF_SORT_BUFFERS", buffers) + &list("GF_SAMPLE_BUFFERS", samples)
    }

    /// The planes that are fed whole vectors.
    fn vector_planes_code(&self, binning: Binning) -> String {
        let groups = self.sent_groups(binning);
        let singles = groups.iter().filter(|group| group.len() == 1).count();
        let planes = self.planes.iter().enumerate().filter_map(|(at, Plane { op, feed, .. })| {
            let Feed::Elements { inputs, word } = feed else { return None };
            let group = groups.iter().position(|group| group == inputs).expect("a vector that is folded is sent");
            let word = match word {
                ElementWord::Key { least } if op.element() == Op::Max32 => format!("gf::key(float(value), {least})"),
                ElementWord::Key { least } => format!("gf::key(double(value), {least})"),
                ElementWord::Float => "gf::addend(value)".into(),
                ElementWord::Count => "!gf::is_nan(value)".into(),
            };
            let dtype = self.column(inputs[0]).dtype();
            Some(format!("{at}, {:?}, {}, {dtype}, {group}, {}, {word}", op.element(), op.length(), group - singles))
        });
        list("GF_VECTOR_PLANES", planes)
    }
}

/// A macro that applies its argument to each item.
pub(super) fn list(name: &str, items: impl Iterator<Item = String>) -> String {
    format!("#define {name}(GF_EACH){}\n", items.map(|item| format!(" \\\n    GF_EACH({item})")).collect::<String>())
}

fn field(field: &Field) -> String {
    match field {
        Field::Value(input) => format!("row.value{input}"),
        Field::Numerator(input) => format!("row.numerator{input}"),
        Field::Index => "double(row.index)".into(),
        Field::CellIndex => "gf::cell_index_of(launch, row.place)".into(),
        Field::Centre(axis) => format!("gf::centre_of(launch, row.place, {axis})"),
    }
}

fn truth(term: &Term<Field>) -> String {
    format!("gf::is_true({})", term.code(&field))
}

fn key(term: &Term<Field>, least: bool, single: bool) -> String {
    format!("u64(gf::key({}({}), {least}))", if single { "float" } else { "double" }, term.code(&field))
}

fn state(plane: &Plane) -> String {
    let empty = format!("{:?}::State()", plane.op);
    let words = match &plane.feed {
        Feed::User(_) | Feed::Ranked { .. } | Feed::Interpolated(_) | Feed::Elements { .. } => return empty,
        Feed::One => "u64(1)".into(),
        Feed::Key { term, least } => key(term, *least, plane.op == Op::Max32),
        Feed::Whole(input) => format!("u64(row.whole{input})"),
        Feed::Square { input, high } => format!("gf::square(row.whole{input}, {high})"),
        Feed::Float(term) => format!("gf::addend({})", term.code(&field)),
        Feed::Pick { key, value } => {
            let value = value.as_ref().map(|value| format!(", gf::to_bits({})", value.code(&field)));
            format!("gf::pick_key({}), ~row.index{}", key.code(&field), value.unwrap_or_default())
        }
    };
    let state = format!("{:?}::lift({words})", plane.op);
    plane.when.as_ref().map_or(state.clone(), |when| format!("({} ? {state} : {empty})", truth(when)))
}

fn record_key(sort_buffer: &SortedValues) -> String {
    let key = key(&sort_buffer.term, false, sort_buffer.single);
    sort_buffer.when.as_ref().map_or(key.clone(), |when| format!("({} ? {key} : 0)", truth(when)))
}
