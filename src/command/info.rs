//! `gridfold info`.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use clap::Args;
use serde_json::json;

use super::inputs::Inputs;
use super::terminal::{self, Bar};
use crate::util::error::printable;
use crate::{Cancel, ClassCounts, Crs, Dtype, Files, Job, Result, Session, human};

/// Show the inputs' columns, point count, bounds and CRS
#[derive(Args)]
#[command(
    after_help = "Examples:\n  gridfold info scan.laz\n  gridfold info tiles/ --classes\n  gridfold info tiles/ --scan --json"
)]
pub struct Options {
    /// Read the points for the count and the bounds, even where the headers state them
    #[arg(long)]
    scan: bool,
    /// Read the points, and count those of each class and each return number
    #[arg(long)]
    classes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inputs: Inputs,
}

/// The classes that LAS 1.4 names. The others are reserved, or are a survey's own.
#[rustfmt::skip]
const CLASS_NAMES: &[(u8, &str)] = &[
    (0, "never classified"), (1, "unclassified"), (2, "ground"), (3, "low vegetation"), (4, "medium vegetation"),
    (5, "high vegetation"), (6, "building"), (7, "low noise"), (9, "water"), (10, "rail"), (11, "road surface"),
    (13, "wire guard"), (14, "wire conductor"), (15, "transmission tower"), (16, "wire connector"),
    (17, "bridge deck"), (18, "high noise"),
];

struct Extent {
    points: u64,
    ranges: Vec<(&'static str, [f64; 2])>,
    scanned: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let files = options.inputs.open(&Cancel::new())?.with_all_open()?;
    let axes: Vec<_> = ["x", "y", "z"]
        .into_iter()
        .filter(|&axis| files.columns().iter().any(|column| column.name() == axis))
        .collect();
    let from_headers = stated(&files, &axes);
    // Only a pass over the points can be cancelled, so until then a signal ends the process.
    let cancel = LazyCell::new(|| terminal::cancel_on_signal(false));
    let extent = match from_headers {
        Some(extent) if !options.scan => extent,
        _ => scanned(&files, &axes, &cancel)?,
    };
    let counts = options.classes.then(|| counted(&files, &cancel)).transpose()?;
    let describe = if options.json { as_json } else { for_people };
    terminal::print(describe(&files, &extent, counts.as_ref()))?;
    for note in files.notes().iter().chain(&files.skipped().notes()) {
        terminal::note(note);
    }
    Ok(())
}

/// The extent that the headers state, if they all state it.
fn stated(files: &Files, axes: &[&'static str]) -> Option<Extent> {
    let points = files.inputs().iter().try_fold(0u64, |total, input| total.checked_add(input.points?))?;
    let mut ranges = Vec::new();
    if points > 0 {
        for &axis in axes {
            ranges.push((axis, files.range(axis)?));
        }
    }
    Some(Extent { points, ranges, scanned: false })
}

/// Measures the extent by folding the points into a grid of one cell, which holds every number there is.
fn scanned(files: &Files, axes: &[&'static str], cancel: &Cancel) -> Result<Extent> {
    let bar = Bar::new(false);
    let first = axes.first().copied().unwrap_or(files.columns()[0].name());
    let mut job = Job::shape([1]).axes([first]).bounds([-1e290, 1e290]).stat("count")?;
    for axis in axes {
        job = job.stat(&format!("min({axis}), max({axis})"))?;
    }
    let grid = Session::cpu().run(&job.cancel(cancel).progress(bar.watcher()), files)?;
    let end = |which, axis| -> Result<f64> { Ok(grid.array(&format!("{which}({axis})"))?[0]) };
    let mut ranges =
        axes.iter().map(|&axis| Ok((axis, [end("min", axis)?, end("max", axis)?]))).collect::<Result<Vec<_>>>()?;
    ranges.retain(|(_, [low, _])| !low.is_nan());
    Ok(Extent { points: grid.report().points.read, ranges, scanned: true })
}

fn counted(files: &Files, cancel: &Cancel) -> Result<ClassCounts> {
    let bar = Bar::new(false);
    Session::auto().count_classes_with(files, |job| job.cancel(cancel).progress(bar.watcher()))
}

/// Each value as text with its count. Those that LAS could not hold come last, as `other`.
fn labelled(counts: &BTreeMap<Option<u8>, u64>) -> impl Iterator<Item = (String, Option<u8>, u64)> {
    let numbers = counts.iter().filter_map(|(&value, &count)| Some((value?.to_string(), value, count)));
    numbers.chain(counts.get(&None).map(|&count| ("other".into(), None, count)))
}

/// A row for each value, with its count, its share and any name.
fn count_rows(
    heading: &'static str,
    counts: &BTreeMap<Option<u8>, u64>,
    names: &[(u8, &str)],
) -> Vec<(&'static str, String)> {
    let total: u64 = counts.values().sum();
    let width = human::count(total).len();
    let mut rows = Vec::new();
    for (label, value, count) in labelled(counts) {
        let name = names.iter().find(|(class, _)| Some(*class) == value).map_or("", |(_, name)| name);
        let share = 100.0 * count as f64 / total as f64;
        let row = format!("{label:<5} {:>width$} {share:>5.1}%  {name}", human::count(count));
        rows.push((if rows.is_empty() { heading } else { "" }, row.trim_end().into()));
    }
    if rows.is_empty() { vec![(heading, "none".into())] } else { rows }
}

fn for_people(files: &Files, extent: &Extent, counts: Option<&ClassCounts>) -> String {
    let inputs = files.inputs();
    let formats: BTreeSet<_> = inputs.iter().map(|input| input.format.as_str()).collect();
    let describe = |column: &crate::Column| {
        let scaled = if column.is_scaled() { "scaled " } else { "" };
        format!("{} ({scaled}{})", column.name(), column.dtype())
    };
    let columns: Vec<_> = files.columns().iter().map(describe).collect();
    let mut rows = vec![
        match inputs.as_slice() {
            [only] => ("input", only.path.display().to_string()),
            many => ("inputs", human::count(many.len() as u64)),
        },
        ("format", Vec::from_iter(formats).join("; ")),
        ("points", human::count(extent.points)),
    ];
    let source = if extent.scanned { "" } else { " (as the header states)" };
    for &(axis, range) in &extent.ranges {
        let is_single = files.columns().iter().any(|column| column.name() == axis && column.dtype() == Dtype::F32);
        let [low, high] = range.map(|end| if is_single { (end as f32).to_string() } else { end.to_string() });
        rows.push((axis, format!("{low} to {high}{source}")));
    }
    rows.push(("CRS", files.crs().map_or("none stated".into(), Crs::in_full)));
    for (at, some) in columns.chunks(4).enumerate() {
        rows.push((if at == 0 { "columns" } else { "" }, some.join(", ")));
    }
    if let Some(counts) = counts {
        rows.extend(count_rows("classes", &counts.classes, CLASS_NAMES));
        rows.extend(count_rows("returns", &counts.returns, &[]));
    }
    rows.into_iter().map(|(name, value)| format!("{name:<8} {}\n", printable(&value))).collect()
}

fn as_json(files: &Files, extent: &Extent, counts: Option<&ClassCounts>) -> String {
    let input = |input: crate::FileInfo| json!({"path": input.path.to_string_lossy(), "format": input.format, "points": input.points});
    let column = |column: &crate::Column| json!({"name": column.name(), "type": column.dtype().to_string(), "scaled": column.is_scaled()});
    let crs = |crs: &Crs| {
        json!({
            "name": crs.to_string(),
            "epsg": crs.epsg(),
            "unit": crs.unit(),
            "vertical_unit": crs.vertical_unit(),
            "wkt": crs.wkt(),
            "text": crs.to_text(),
        })
    };
    let mut described = json!({
        "inputs": files.inputs().into_iter().map(input).collect::<Vec<_>>(),
        "points": extent.points,
        "bounds": extent.ranges.iter().map(|&(axis, range)| (axis.to_owned(), json!(range))).collect::<serde_json::Map<_, _>>(),
        "scanned": extent.scanned,
        "crs": files.crs().map(crs),
        "skipped": files.skipped(),
        "columns": files.columns().iter().map(column).collect::<Vec<_>>(),
    });
    if let Some(ClassCounts { classes, returns }) = counts {
        for (key, counts) in [("classes", classes), ("returns", returns)] {
            described[key] = labelled(counts).map(|(label, _, count)| (label, count)).collect();
        }
    }
    format!("{described:#}\n")
}
