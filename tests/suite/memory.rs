//! What a session holds, and that it gives it back. The emulator also aborts on any leak.

use std::panic::{AssertUnwindSafe, catch_unwind};

use gridfold::{
    Accumulator, Allocation, Cancel, Column, Columns, Dtype, Error, ErrorKind, Fill, Job, Place, Session, Source,
    Synthetic,
};

use crate::support::{Folder, assert_says, has_gpu, sessions, totals};

fn total(rows: &[Allocation], place: Place) -> u64 {
    rows.iter().filter(|row| row.place == place && !row.name.starts_with("kernel")).map(|row| row.bytes).sum()
}

/// Ends its read midway.
struct Breaks(fn() -> Error);

impl Source for Breaks {
    fn columns(&self) -> Vec<Column> {
        ["x", "y", "z"].map(|name| Column::new(name, Dtype::F32)).into()
    }

    fn points(&self) -> u64 {
        20_000
    }

    fn fill(&self, out: &mut Fill<'_, '_>) -> gridfold::Result<()> {
        for name in ["x", "y", "z"] {
            out.column::<f32>(name)?.into_iter().for_each(|values| values.fill(1.0));
        }
        if out.range().end > 10_000 { Err(self.0()) } else { Ok(()) }
    }
}

#[test]
fn a_job_that_fails_panics_or_is_cancelled_leaves_what_one_that_succeeds_does() {
    let job = Job::cell(100.0).bounds([0.0, 0.0, 1000.0, 1000.0]).stat("max, median").unwrap();
    for session in sessions() {
        let (mut session, cancel) = (session.threads(1).segment(4096), Cancel::new());
        session.run(&job, &Synthetic::new(20_000)).unwrap();
        let held = session.held();
        cancel.cancel();
        assert_says(session.run(&job, &Breaks(|| Error::new(ErrorKind::Input, "torn"))).unwrap_err(), &["torn"]);
        assert!(catch_unwind(AssertUnwindSafe(|| session.run(&job, &Breaks(|| panic!("a test"))))).is_err());
        assert_eq!(
            session.run(&job.clone().cancel(&cancel), &Synthetic::new(20_000)).unwrap_err().kind(),
            ErrorKind::Cancelled
        );
        assert_eq!(session.held(), held);
        session.release();
        assert_eq!(session.held(), []);
        assert_eq!(session.run(&job, &Synthetic::new(9)).unwrap().report().points.used, 9);
    }
}

#[test]
fn what_is_planned_is_what_is_allocated() {
    if !has_gpu() {
        return;
    }
    let (job, points) =
        (Job::cell(4.0).bounds([0.0, 0.0, 1000.0, 1000.0]).stat("mean, p5").unwrap(), Synthetic::new(9000));
    let mut counts = Accumulator::new(Session::cuda(0).unwrap().memory(12 << 20), &job).unwrap();
    counts.push(&points).unwrap();
    let (held, planned) = (counts.session().held(), counts.snapshot().unwrap().report().memory);
    assert_eq!(
        [total(&held, Place::Device), total(&held, Place::Pinned)],
        [planned.device_bytes, planned.pinned_bytes]
    );
    assert!(((11 << 20)..=12 << 20).contains(&planned.device_bytes), "{planned:?}");
}

#[test]
fn a_limit_too_small_names_one_that_works() {
    let (job, points) = (
        Job::cell(100.0).stat("std, median").unwrap(),
        Columns::xyz(&[0.0, 900.0], &[0.0, 900.0], &[1.0, 2.0]).unwrap(),
    );
    for session in sessions() {
        let mut session = session.memory(8);
        let error = session.run(&job.clone().bounds([0.0, 0.0, 1000.0, 1000.0]), &points).unwrap_err().to_string();
        let least: u64 =
            error.split("allow it ").nth(1).unwrap().split(' ').next().unwrap().replace(',', "").parse().unwrap();
        let mut run = |limit| {
            session = std::mem::replace(&mut session, Session::cpu()).memory(limit);
            session.run(&job.clone().bounds([0.0, 0.0, 1000.0, 1000.0]), &points)
        };
        assert!(run(least).is_ok() && run(least - 1).is_err(), "{error}");
    }
}

#[test]
fn a_buffer_outlives_a_release_and_is_still_listed() {
    if has_gpu() {
        let mut gpu = Session::cuda(0).unwrap();
        let buffer = gpu.buffer([2, 3], 1.5f32).unwrap();
        gpu.release();
        assert_eq!((total(&gpu.held(), Place::Device), buffer.download().unwrap().sum()), (24, 9.0));
        drop(buffer);
        assert_eq!(gpu.held(), []);
    }
}

#[test]
fn sessions_on_several_threads_do_not_disturb_each_other() {
    let job = &Job::cell(1e3).stat("sum(intensity)").unwrap();
    let sums: Vec<f64> = std::thread::scope(|scope| {
        let start =
            |mut session: Session| scope.spawn(move || totals(&session.run(job, &Synthetic::new(30_000)).unwrap()));
        let running: Vec<_> = (0..3).flat_map(|_| sessions()).map(start).collect();
        running.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(sums[0] > 0.0 && sums.iter().all(|sum| *sum == sums[0]));
}

/// In a process of its own, since a fault spoils it.
#[test]
fn a_fault_names_its_kernel() {
    if has_gpu() {
        let folder = Folder::new();
        folder.write("trap.cu", "#pragma gridfold plane(n, u32, add)\n__device__ void fold(const Point& p, Cell, const Params&) { if (p.index == 5000) __trap(); }");
        let (_, said) =
            folder.expect(1, "gridfold grid synthetic:900G --cell 10 --kernel trap.cu --device cuda -o a.tif");
        assert_says(said, &["the kernel trap.cu faulted", "whole process"]);
        assert_eq!(folder.names(), ["trap.cu"]);
    }
}

#[test]
fn many_idle_threads_send_cells_for_a_smaller_saving() {
    if !has_gpu() {
        return;
    }
    let column = vec![0.5f32; 1 << 19];
    let (points, job) = (Columns::xyz(&column, &column, &column).unwrap(), Job::cell(1.0).bounds([0.0, 0.0, 1.0, 1.0]));
    let segment = |session: Session| { session }.plan(&job, &points).unwrap().segment_points;
    let gpu = |threads| Session::cuda(0).unwrap().threads(threads);
    let [plain, narrow] = [false, true].map(|narrow| segment(gpu(4).narrow(narrow)));
    assert_eq!(([4, 16].map(|threads| segment(gpu(threads))), plain < narrow), ([plain, narrow], true));
}
