//! Compiles the kernels with the real NVRTC, which needs no GPU.

use std::sync::Arc;

use super::nvrtc::Nvrtc;
use crate::geometry::{Axis, Geometry};
use crate::program::expr::{Operator, parse_expression, parse_statistics};
use crate::program::kernel::{
    BandFunction, Binning, CompileTarget, Derivations, ENTRY, Kernel, LookupBand, LookupGrid, Output, OutputValue,
    Program, Schema, Stage,
};
use crate::program::statistics::Statistics;
use crate::source::points::{Column, Dtype, Scale};
use crate::source::raster::Values;
use crate::source::raster::patches::{PatchDirectory, Patches};
use crate::source::raster::remote::{Fetching, RemoteBand, RemoteRaster};
use crate::util::error::Result;
use crate::util::exact::decimal;
use crate::util::host::HostBuffer;

/// NVRTC, or `None` with a word on why the test is skipped. With `GRIDFOLD_REQUIRE_TOOLS` set, it must be there.
fn nvrtc() -> Option<&'static Nvrtc> {
    let found = Nvrtc::find(i32::MAX, 90);
    if let Err(error) = &found {
        assert!(std::env::var_os("GRIDFOLD_REQUIRE_TOOLS").is_none(), "{error}");
        // Written past the harness, which would hide it.
        std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED: compiling the kernels needs NVRTC\n").unwrap();
    }
    found.ok()
}

/// The columns, and one called `found` that is derived in every way that a map allows.
fn with_lookup(columns: Vec<Column>) -> Schema {
    let axes = ["x", "y"].map(|name| Axis::new(name, decimal(0.0), decimal(1.0), 1, false));
    let grid = LookupGrid {
        name: "a.tif".into(),
        path: None,
        crs: None,
        geometry: Geometry::new(axes.into()),
        is_reversed: [false, true, false],
        bands: vec![LookupBand::new(0, "")],
        read: Box::new(|_| Ok(Values::from(HostBuffer::zeroed(8)?).into())),
    };
    let ground = Some(grid.raster(0).unwrap().into());
    let mut derivations = Derivations { ground, lookups: vec![grid.into()], ..Derivations::default() };
    derivations.set_table("edges", [1.0, 2.0].into());
    derivations.derive("z", "x").unwrap();
    derivations.derive("found", "height + bin(band_1, edges)").unwrap();
    Schema::new(columns, &derivations)
}

/// A map with an output of each kind.
fn map() -> Program {
    let mut program =
        Program::new(with_lookup(vec![Column::new("x", Dtype::F32), Column::new("y", Dtype::U64)]), &[]).unwrap();
    let term = program.bind(&parse_expression("found + 1").unwrap()).unwrap();
    program.outputs.push(Output { value: OutputValue::Stored(program.clone().input("y").unwrap()), dtype: Dtype::U64 });
    program.outputs.extend(
        [Dtype::F32, Dtype::U8, Dtype::I64].map(|dtype| Output { value: OutputValue::Term(term.clone()), dtype }),
    );
    program
}

/// A program with every type of column, every plane operation and every function.
fn everything() -> (Program, Statistics) {
    use Dtype::*;
    let plain = [U8, I8, U16, I16, U32, I32, U64, I64, F32, F64].map(|dtype| Column::new(dtype.to_string(), dtype));
    let scaled = [("x", 0.01), ("y", 1.16451354e-6)]
        .map(|(name, scale)| Column::scaled(name, I32, &[Scale { scale, offset: 0.1 }]));
    let schema = [&plain[..], &scaled, &[Column::new("z", F64), Column::new("intensity", U16)]].concat();
    let mut text: Vec<_> =
        schema.iter().map(|column| format!("range({0}) + std({0} where index > 1)", column.name())).collect();
    let calls = Operator::function_names()
        .map(|name| format!("{name}({})", ["x", "x, y", "x, y, x"][Operator::function(name).unwrap().arity - 1]));
    text.push(format!("sum({})", calls.collect::<Vec<_>>().join(" + ")));
    text.push("median(x), mode(f32), max_by(index, y), first(u8), idw(i16), max(found - centre_x + cell_index)".into());
    let mut program = Program::new(with_lookup(schema), &["x", "y", "f32"]).unwrap();
    program.radius = Some(1.5);
    program
        .attach(
            &Kernel::new("every.cu", include_str!("../../../tests/suite/every_plane.cu"))
                .unwrap()
                .table("gain", [1.0])
                .unwrap(),
        )
        .unwrap();
    program.filter =
        Some(program.bind(&parse_expression("not (x % 2 in (0, -1) or y <= 1e999 and y != x / 3)").unwrap()).unwrap());
    text.push("mean(x), mean(u64), mean(z), density, skew(x), kurtosis(z where x > 1)".into());
    let mut bands = parse_statistics(&text.join(",")).unwrap();
    bands.extend(program.user.as_ref().unwrap().kernel.bands());
    let statistics = Statistics::compile(&bands, &[], &mut program, None).unwrap();
    (program, statistics)
}

/// The decoder of every field, for both families of point formats.
#[cfg(feature = "laz")]
fn laz_decoders() -> [String; 2] {
    use crate::source::points::Cloud;
    [3, 8].map(|format| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut header = las::Builder::from((1, 4));
        header.point_format = las::point::Format { is_compressed: true, ..las::point::Format::new(format).unwrap() };
        let point = las::Point {
            gps_time: Some(0.0),
            color: Some(Default::default()),
            nir: (format == 8).then_some(0),
            ..Default::default()
        };
        let mut writer = las::Writer::new(file.reopen().unwrap(), header.into_header().unwrap()).unwrap();
        writer.write_point(point).and_then(|()| writer.close()).unwrap();
        let files = crate::source::formats::Files::open([file.path()]).unwrap();
        files.device_decoder(&(0..files.columns().len()).collect::<Vec<_>>()).unwrap().code
    })
}

/// For the oldest architecture from Pascal on that this NVRTC knows, and the newest. With
/// `GRIDFOLD_TEST_ARCHITECTURES` set, for all between too.
/// The sources that read a job's bands, each with an entry point.
fn band_kernels(program: &Program, statistics: &Statistics) -> [(String, &'static str); 2] {
    let bands = statistics.band_code(program).unwrap();
    let kernels = [(super::finish::tiles_code(), "gf_make_tiles"), (super::resident::code(program), "gf_make_array")];
    kernels.map(|(kernels, entry)| (super::finish::code(&bands, program.planes.len(), &kernels), entry))
}

fn plain_fold() -> String {
    let columns = ["x", "y", "z"].map(|name| Column::new(name, Dtype::F32)).into();
    let mut program = Program::new(Schema::new(columns, &Derivations::default()), &["x", "y"]).unwrap();
    Statistics::compile(&parse_statistics("mean, skew, nearest(z)").unwrap(), &[], &mut program, None).unwrap();
    program.plain_fold_code()
}

#[test]
fn the_kernels_that_read_patches_of_remote_rasters_compile() {
    /// Code depends only on a raster's being remote.
    struct Unread;
    impl RemoteRaster for Unread {
        fn fetch(&self, _: &[usize], _: PatchDirectory, _: Fetching<'_>) -> Result<Vec<Arc<Patches>>> {
            unreachable!()
        }
        fn digest(&self, _: usize) -> Result<String> {
            unreachable!()
        }
        fn notes(&self) -> Vec<&'static str> {
            Vec::new()
        }
        fn length_and_version(&self) -> (u64, &str) {
            unreachable!()
        }
    }
    let Some(nvrtc) = nvrtc() else { return };
    let mut program = map();
    for raster in 0..program.rasters.len() {
        program.set_remote_band(raster, RemoteBand { raster: Arc::new(Unread), number: 0, patches: None });
    }
    let code = program.map_code(CompileTarget::Cuda, Binning::Device);
    assert!(["interpolate", "value_at"].iter().all(|name| code.contains(&format!("{name}(gf::RasterInPatches("))));
    for architecture in [nvrtc.architectures[0], *nvrtc.architectures.last().unwrap()] {
        nvrtc.compile(&code, &[ENTRY], architecture).unwrap();
    }
}

#[test]
fn the_kernels_that_search_polygons_compile() {
    let Some(nvrtc) = nvrtc() else { return };
    let triangle = r#"{"type": "Polygon", "coordinates": [[[0, 0], [4, 0], [0, 4]]]}"#;
    let polygons = crate::source::polygons::Polygons::from_geojson(&triangle.repeat(2)).ok();
    let derivations = Derivations { clip: polygons.clone(), zones: polygons, ..Derivations::default() };
    let columns = ["x", "y", "z"].map(|name| Column::new(name, Dtype::F32)).into();
    let mut program = Program::for_points(columns, None, &derivations, &[crate::program::kernel::ZONE]).unwrap();
    program.bind_polygons().unwrap();
    Statistics::compile(&parse_statistics("mean, median").unwrap(), &[], &mut program, None).unwrap();
    assert!(program.further_zones.is_some());
    for binning in [Binning::Device, Binning::Host] {
        let code = program.fold_code(CompileTarget::Cuda, binning, false);
        let newest = *nvrtc.architectures.last().unwrap();
        assert!(nvrtc.compile(&code, &[ENTRY], newest).unwrap().code.starts_with(b"\x7fELF"));
    }
}

#[test]
fn every_kernel_compiles() {
    let Some(nvrtc) = nvrtc() else { return };
    let (program, statistics) = everything();
    let folds = [Binning::Device, Binning::Sparse]
        .map(|binning| program.fold_code(CompileTarget::Cuda, binning, binning == Binning::Sparse));
    let without_planes = [program.axes_only().unwrap(), program.reading_only()];
    let scans = [Binning::Host, Binning::Device].into_iter().zip(without_planes);
    let scans = scans.map(|(binning, program)| program.fold_code(CompileTarget::Cuda, binning, false));
    let maps = [Binning::Device, Binning::Host].map(|binning| map().map_code(CompileTarget::Cuda, binning));
    let sources = folds.into_iter().chain([plain_fold()]).chain(scans).chain(maps).map(|source| (source, ENTRY));
    #[cfg(feature = "laz")]
    let sources = sources.chain(laz_decoders().map(|source| (source, crate::source::points::DECODE_ENTRY)));
    #[cfg(feature = "laz")]
    let encoder = crate::source::formats::PointFormat::new(8).device_encoder(50_000).unwrap().code;
    #[cfg(feature = "laz")]
    let sources = sources.chain([(encoder, crate::source::points::ENCODE_ENTRY)]);
    let others = [
        (super::radix::code(), "gf_quantile"),
        (super::marks::code(), "gf_list_marks"),
        (super::pick::code(), "gf_pick"),
        (super::records::code(), "gf_write_records"),
    ];
    let sources: Vec<_> = sources.chain(others).chain(band_kernels(&program, &statistics)).collect();

    let mut architectures: Vec<_> = nvrtc.architectures.iter().copied().filter(|&known| known >= 60).collect();
    if std::env::var_os("GRIDFOLD_TEST_ARCHITECTURES").is_none() {
        architectures.drain(1..architectures.len() - 1);
    }
    for architecture in architectures {
        for (source, entry) in &sources {
            let image = nvrtc.compile(source, &[entry], architecture).unwrap();
            assert!(image.code.starts_with(b"\x7fELF") && image.symbols == [*entry], "sm_{architecture}");
        }
        println!("NVRTC {:?} compiles every kernel for sm_{architecture}", nvrtc.version);
    }
}

#[test]
fn every_piece_of_a_users_kernel_compiles() {
    let Some(nvrtc) = nvrtc() else { return };
    let vectors = (0..16).map(|element| format!("f_{element}")).chain(["g_0", "g_1", "x", "y"].map(String::from));
    let columns =
        Vec::from_iter(vectors.map(|name| Column::new(name, Dtype::F32)).chain([Column::new("k", Dtype::U8)]));
    let cases = [(0, false, Binning::Host), (0, true, Binning::Device), (1, true, Binning::Sparse)];
    for (any_cell, is_periodic, binning) in cases {
        let source = format!("#define ANY_CELL {any_cell}\n{}", include_str!("../../../tests/suite/every_piece.cu"));
        let kernel = Kernel::new("every.cu", &source).unwrap().table("t", [1.0]).unwrap();
        let mut program = Program::for_points(columns.clone(), None, &Derivations::default(), &["x", "y"]).unwrap();
        program.periodic[0] = is_periodic;
        program.attach(&kernel).unwrap();
        let bands = [parse_statistics("top_3 + best_1 + total, median(x), max(f)").unwrap(), kernel.bands()].concat();
        let statistics = Statistics::compile(&bands, &[], &mut program, None).unwrap();
        let entries = [Stage::Fold, Stage::Gather, Stage::Finish].map(Stage::entry);
        nvrtc.compile(&program.fold_code(CompileTarget::Cuda, binning, false), &entries, 90).unwrap();
        for (source, entry) in band_kernels(&program, &statistics) {
            nvrtc.compile(&source, &[entry], 90).unwrap();
        }
    }
}

/// Compiles a fold that keeps samples, and the kernels of an interpolator. Its client calls this.
pub(crate) fn assert_interpolation_compiles(functions: &'static [BandFunction], statistics: &str) {
    let Some(nvrtc) = nvrtc() else { return };
    let columns = Vec::from(["x", "y"].map(|name| Column::new(name, Dtype::F32)));
    let mut program = Program::for_points(columns, None, &Derivations::default(), &["x", "y"]).unwrap();
    program.functions = functions;
    Statistics::compile(&parse_statistics(statistics).unwrap(), &[], &mut program, None).unwrap();
    nvrtc.compile(&program.fold_code(CompileTarget::Cuda, Binning::Host, false), &[ENTRY], 90).unwrap();
    let (_, interpolation) = program.interpolations().next().unwrap();
    let oldest = nvrtc.architectures.iter().copied().find(|&known| known >= 60).unwrap();
    nvrtc.compile(&super::interpolate::code(interpolation.method), &["gf_interpolate"], oldest).unwrap();
}

#[test]
fn the_usual_mistakes_get_their_remedies_from_this_compiler_too() {
    let Some(nvrtc) = nvrtc() else { return };
    let cases = [
        ("Cell& cell", "cell.n.add(1);", "by value"),
        ("Cell cell", "cell.n.add(cell.center(0));", "spelt `centre`"),
        ("Cell cell", "cell.h.add(1);", "choose an element"),
        ("Cell cell", "cell.h += 1;", "choose an element"),
        ("Cell cell", "cell.n += 1;", "cell.total.add(v)"),
        ("Cell cell", "cell.n.add(p.x);", "`x` and `y` too"),
    ];
    for (cell, body, remedy) in cases {
        let planes = "#pragma gridfold plane(n, u32, add)\n#pragma gridfold plane(h[2], u32, add)";
        let source = format!("{planes}\n__device__ void fold(const Point& p, {cell}, const Params&) {{ {body} }}");
        let mut program =
            Program::for_points(vec![Column::new("x", Dtype::F32)], None, &Derivations::default(), &["x"]).unwrap();
        program.attach(&Kernel::new("k.cu", &source).unwrap()).unwrap();
        let code = program.fold_code(CompileTarget::Cuda, Binning::Device, false);
        let error = Kernel::advise(nvrtc.compile(&code, &[ENTRY], 90).err().expect(body)).to_string();
        assert!(error.contains(remedy), "{error}");
    }
}

#[test]
fn a_struct_that_the_host_lays_out_otherwise_does_not_compile() {
    let Some(nvrtc) = nvrtc() else { return };
    let code = map().map_code(CompileTarget::Cuda, Binning::Device);
    let changes = [
        ("u64 cells, copies;", "u64 copies, cells;", "gf::Launch::cells"),
        ("double multiply, add, divide;", "double add, multiply, divide;", "gf::Input::add"),
        ("u32 width, height;", "u64 width, height;", "gf::Raster::width"),
        ("u64 track_range;", "u64 track_range, added;", "size of gf::Launch"),
        ("u64 extremes[3][2];", "u64 extremes[2][2];", "gf::PassCounters::extremes"),
    ];
    for (sound, changed, named) in changes {
        assert!(code.contains(sound), "{sound}");
        let refusal = nvrtc.compile(&code.replace(sound, changed), &[ENTRY], 90).err().expect(changed).to_string();
        assert!(refusal.contains(named), "{refusal}");
    }
}

#[test]
fn a_card_newer_than_the_compiler_gets_ptx() {
    let Some(nvrtc) = nvrtc() else { return };
    let image = nvrtc.compile("__global__ void nothing() {}", &["nothing"], 990).unwrap();
    assert!(String::from_utf8_lossy(&image.code).contains(".entry _Z7nothingv"));
}
