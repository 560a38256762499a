//! Compiles the kernels with the real NVRTC, which needs no GPU.

use super::nvrtc::Nvrtc;
use crate::program::expr::{Operator, parse_expression, parse_statistics};
use crate::program::kernel::{Binning, CompileTarget, ENTRY, Kernel, Program, SORT_CODE};
use crate::program::statistics::Statistics;
use crate::source::points::{Column, Dtype, Scale};

/// NVRTC, or `None` with a word on why the test is skipped. With `GRIDFOLD_REQUIRE_NVRTC` set, it must be there.
fn nvrtc() -> Option<&'static Nvrtc> {
    let found = Nvrtc::find(i32::MAX, 90);
    if let Err(error) = &found {
        assert!(std::env::var_os("GRIDFOLD_REQUIRE_NVRTC").is_none(), "{error}");
        // Written past the harness, which would hide it.
        std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED: compiling the kernels needs NVRTC\n").unwrap();
    }
    found.ok()
}

/// A program with every type of column, every plane operation and every function.
fn everything() -> Program {
    use Dtype::*;
    let plain = [U8, I8, U16, I16, U32, I32, U64, I64, F32, F64].map(|dtype| Column::new(dtype.to_string(), dtype));
    let scaled = [("x", 0.01), ("y", 1.16451354e-6)]
        .map(|(name, scale)| Column::scaled(name, I32, &[Scale { scale, offset: 0.1 }]));
    let schema = [&plain[..], &scaled, &[Column::new("z", F64), Column::new("intensity", U16)]].concat();
    let mut text: Vec<_> =
        schema.iter().map(|column| format!("range({0}) + std({0} where index > 1)", column.name())).collect();
    let calls = Operator::function_names()
        .map(|name| format!("{name}({})", ["x", "x, y"][Operator::function(name).unwrap().arity - 1]));
    text.push(format!("sum({})", calls.collect::<Vec<_>>().join(" + ")));
    text.push("median(x), mode(f32), max_by(index, y), first(u8), idw(i16)".into());
    let mut program = Program::new(schema, &["x", "y", "f32"]).unwrap();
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
    Statistics::compile(&parse_statistics(&text.join(",")).unwrap(), &[], &mut program, None).unwrap();
    program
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
#[test]
fn every_kernel_compiles() {
    let Some(nvrtc) = nvrtc() else { return };
    let program = everything();
    let mut map = Program::new(vec![Column::new("x", Dtype::F32)], &[]).unwrap();
    let term = map.bind(&parse_expression("x + 1").unwrap()).unwrap();
    let folds = [Binning::Device, Binning::Host, Binning::Sparse]
        .map(|binning| program.fold_code(CompileTarget::Cuda, binning));
    let maps = [Dtype::F32, Dtype::U8, Dtype::I64].map(|output| map.map_code(CompileTarget::Cuda, &term, output));
    let sources = folds.into_iter().chain(maps).map(|source| (source, ENTRY));
    #[cfg(feature = "laz")]
    let sources = sources.chain(laz_decoders().map(|source| (source, crate::source::points::DECODE_ENTRY)));
    let sources: Vec<_> = sources.chain([(SORT_CODE.into(), "gf_quantile")]).collect();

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
fn a_card_newer_than_the_compiler_gets_ptx() {
    let Some(nvrtc) = nvrtc() else { return };
    let image = nvrtc.compile("__global__ void nothing() {}", &["nothing"], 990).unwrap();
    assert!(String::from_utf8_lossy(&image.code).contains(".entry _Z7nothingv"));
}
