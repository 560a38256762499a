//! Accumulators, reducers, sources, timelines and benchmarks.

use gridfold::{Accumulator, Bench, Column, Columns, Dtype, Fill, Job, Reducer, Session, Source, Synthetic};

use crate::support::{Folder, assert_says, bits, devices, sessions, totals};

fn batch(range: std::ops::Range<u32>) -> Columns<'static> {
    let column = |step: u32| range.clone().map(|at| f64::from(at * step % 97) / 10.0).collect::<Vec<_>>();
    Columns::xyz(column(7), column(31), column(53)).unwrap()
}

#[test]
fn each_snapshot_is_the_grid_of_the_batches_so_far() {
    let job = Job::cell(2.0).bounds([0.0, 0.0, 8.0, 8.0]).stat("count, max_by(index, z), median, distinct(x)").unwrap();
    for session in sessions() {
        // With no limit, values of unknown number to sort would take all of the emulated card, which tests share.
        let mut accumulator = Accumulator::new(session.threads(2).memory(64 << 20), &job).unwrap();
        for range in [0..0, 0..700, 700..701, 701..3000] {
            accumulator.push(&batch(range.clone())).unwrap();
            let (found, expected) =
                (accumulator.snapshot().unwrap(), Session::cpu().run(&job, &batch(0..range.end)).unwrap());
            assert_eq!((bits(&found), found.report().points), (bits(&expected), expected.report().points));
        }
        assert_says(accumulator.push(&Synthetic::new(1)).unwrap_err(), &["first one's columns"]);
        accumulator.snapshot().unwrap();
    }
    assert_says(Accumulator::new(Session::cpu(), &Job::cell(1.0)).err().unwrap(), &["needs bounds"]);
}

#[derive(Debug, Default)]
struct Bright(Vec<u64>);

impl Reducer for Bright {
    type Point = (f64, u16);
    const COLUMNS: &[&str] = &["z", "intensity"];

    fn fold(&mut self, (z, intensity): (f64, u16), index: u64) {
        self.0.extend((z > 120.0 && intensity > 1000).then_some(index));
    }

    fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

#[test]
fn a_reducer_folds_into_its_own_cells() {
    let (points, job) = (Synthetic::new(300_000), Job::cell(250.0).filter("classification != 6").unwrap());
    let reduced = Session::cpu().threads(3).reduce::<Bright>(&job, &points).unwrap();
    let grid = Session::cpu()
        .run(&job.clone().stat("s=sum(index where z > 120 and intensity > 1000)").unwrap(), &points)
        .unwrap();
    assert_eq!(reduced.cells.map(|cell| cell.0.iter().sum::<u64>() as f64), grid.array("s").unwrap());
    assert_eq!((reduced.points, &reduced.geometry), (grid.report().points, grid.geometry()));
    let floats = batch(0..1).with("intensity", &[1.0f32]).unwrap();
    assert_says(
        Session::cpu().reduce::<Bright>(&Job::cell(1.0), &floats).unwrap_err(),
        &["takes u16", "intensity (f32)"],
    );
}

/// Declares a column that it never fills.
struct Counting;

impl Source for Counting {
    fn columns(&self) -> Vec<Column> {
        vec![Column::new("x", Dtype::U64), Column::new("forgotten", Dtype::U8)]
    }

    fn points(&self) -> u64 {
        20_000
    }

    fn fill(&self, out: &mut Fill<'_, '_>) -> gridfold::Result<()> {
        let range = out.range();
        out.column::<u64>("x")?.into_iter().flatten().zip(range).for_each(|(out, index)| *out = index);
        Ok(())
    }
}

#[test]
fn a_source_fills_what_is_asked() {
    let job = |statistic| Job::cell(15_000.0).axes(["x"]).stat(statistic).unwrap();
    for mut session in sessions() {
        assert_eq!(totals(&session.run(&job("count(where x == index)"), &Counting).unwrap()), [15_000.0, 5000.0]);
        assert_says(
            session.run(&job("max(forgotten)"), &Counting).unwrap_err(),
            &["did not fill its column `forgotten`"],
        );
    }
}

#[test]
fn a_timeline_has_a_span_for_each_stage_of_each_segment() {
    let folder = Folder::new();
    for device in devices() {
        folder.run(&format!(
            "gridfold grid synthetic:20480 --cell 100 --segment 4096 --device {device} --timeline t.json -o a.npy"
        ));
        let trace: serde_json::Value = serde_json::from_slice(&folder.read("t.json")).unwrap();
        let count = |name: &str| {
            trace["traceEvents"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|event| event["name"] == name && event["dur"].as_f64() > Some(0.0))
                .count()
        };
        assert_eq!(
            ["read and fold", "fill", "copy", "kernel"].map(count),
            if device == "cpu" { [1, 0, 0, 0] } else { [0, 5, 5, 5] }
        );
    }
}

#[test]
fn a_benchmark_sweeps_writes_and_saves() {
    let folder = Folder::new();
    for device in devices() {
        let gridfold = format!("GRIDFOLD_SETTINGS={device}.json gridfold");
        let options = format!(
            "--cell 50 --device {device} --segment 1k,5000 --buffers 2 --repeats 1 -o b.json -o b.csv -o b.svg -o b.png --save"
        );
        let table = folder.run(&format!("{gridfold} bench synthetic:12k {options}"));
        assert_says(
            &table,
            &[
                "1,000",
                "5,000",
                "bottleneck",
                "recommended",
                if device == "cpu" { "one thread" } else { "allocate for each segment" },
            ],
        );
        let found: serde_json::Value = serde_json::from_slice(&folder.read("b.json")).unwrap();
        let settings = if device == "cpu" { 3 } else { 6 };
        assert_eq!((found["settings"].as_array().unwrap().len(), &found["points"]), (settings, &12_000.into()));
        assert_says(&table, &["3 repeats or more to tell a gain from noise", "Recommended: the default"]);
        assert!(
            folder.read("b.png").starts_with(b"\x89PNG")
                && folder.read("b.svg").ends_with(b"</svg>\n")
                && folder.read("b.csv").starts_with(b"setting,")
        );

        let mut saved: serde_json::Value = serde_json::from_slice(&folder.read(&format!("{device}.json"))).unwrap();
        let choices = saved["devices"][found["machine"]["model"].as_str().unwrap()].as_object_mut().unwrap();
        assert!(choices.values().all(serde_json::Value::is_null), "noise was saved: {choices:?}");
        choices.insert("segment".into(), 777.into());
        folder.write(&format!("{device}.json"), saved.to_string());
        let plan =
            |more| folder.run(&format!("{gridfold} grid synthetic:1M --cell 50 --device {device} --dry-run {more}"));
        assert_says(plan(""), &["segments of 777", "the saved setting of 777 points"]);
        assert!(!plan("--segment 999").contains("777"));
    }
}

/// Gives other points each time that it is read.
struct Restless(std::sync::atomic::AtomicU64);

impl Source for Restless {
    fn columns(&self) -> Vec<Column> {
        vec![Column::new("x", Dtype::U64)]
    }

    fn points(&self) -> u64 {
        1
    }

    fn fill(&self, out: &mut Fill<'_, '_>) -> gridfold::Result<()> {
        out.column::<u64>("x")?
            .into_iter()
            .for_each(|values| values.fill(self.0.fetch_add(1, std::sync::atomic::Ordering::Relaxed)));
        Ok(())
    }
}

#[test]
fn a_benchmark_notices_a_setting_that_changes_the_grid() {
    let job = Job::cell(1e6).axes(["x"]).stat("max(x)").unwrap();
    assert_says(Session::cpu().bench(&Bench::new(), &job, &Restless(0.into())).unwrap_err(), &["a different grid"]);
}
