//! Columns that are computed from others, and those that are built in.

use gridfold::ndarray::array;
use gridfold::{
    Accumulator, Columns, ErrorKind, Files, Grid, Ground, Job, Kernel, Map, Reducer, Segmentation, Session, Synthetic,
};

use crate::support::agreement::{agreed, agreed_in_windows, assert_values, ways_to_run};
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, bits, has_gpu, sessions, totals};

const NAN: f64 = f64::NAN;
const X: [f64; 4] = [0.25, 0.75, 1.5, 3.0];
const Y: [f64; 4] = [0.5, 0.5, 0.5, 4.0];
const Z: [f64; 4] = [1.0, 2.0, 4.0, 8.0];

fn few() -> Columns<'static> {
    Columns::xyz(&X, &Y, &Z).unwrap()
}

/// A job with these derivations, each written as `NAME=EXPR`.
fn deriving(job: Job, derivations: &[&str]) -> Job {
    let add = |job: Job, text: &&str| text.split_once('=').map(|(name, rule)| job.derive(name, rule).unwrap()).unwrap();
    derivations.iter().fold(job, add)
}

fn one_cell() -> Job {
    Job::cell(100.0)
}

fn refusal(job: Job) -> gridfold::Error {
    let error = Session::cpu().run(&job, &few()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage, "{error}");
    error
}

#[test]
fn a_derived_column_gives_what_a_stored_one_does_under_any_limit() {
    let mut random = fastrand::Rng::with_seed(1);
    let [x, y, z] = [300.0, 400.0, 10.0].map(|span| Vec::from_iter((0..90_000).map(|_| random.f64() * span)));
    let u = Vec::from_iter(x.iter().zip(&z).map(|(x, z)| x + z * 2.0));
    let w = Vec::from_iter(u.iter().zip(&z).map(|(&u, &z)| if z > 1.0 { u - z } else { NAN }));
    let odd = Vec::from_iter((0..x.len()).map(|index| ((index + 7) % 2) as f64));
    let plain = || Columns::xyz(&x, &y, &z).unwrap();
    let stored = plain().with("u", &u).unwrap().with("w", &w).unwrap().with("odd", &odd).unwrap();

    let job = Job::cell(1.0).axes(["u", "y"]).first_index(7).filter("odd or w > 100").unwrap();
    let job = job.stat("max(w), count(w), min_by(z, w), sum(odd)").unwrap();
    let expected = Session::cpu().run(&job, &stored).unwrap();
    let job = deriving(job, &["u=x + z * 2", "w=if(z > 1, u - z, nan)", "odd=index % 2"]);
    let grid = agreed_in_windows(&job, &plain(), 3 << 20);
    assert_eq!((grid.geometry(), grid.report().points), (expected.geometry(), expected.report().points));
    assert!(bits(&grid) == bits(&expected));
}

#[test]
fn a_derived_name_replaces_the_column_before_it() {
    let job = deriving(one_cell(), &["before=z", "z=z * 10", "z=z + 1", "after=z", "Y=-y"]);
    let job = job.stat("max(before), max, max(after), max(stored_z), max(y), max(Y)").unwrap();
    assert_eq!(totals(&agreed(&job, &few())), [8.0, 81.0, 81.0, 8.0, 4.0, -0.5]);
}

#[test]
fn headers_say_nothing_of_a_derived_axis() {
    let folder = Folder::new();
    let west = folder.write("west.las", PLAIN.of(&[[0.5, 0.5, 1.0], [1.5, 0.5, 2.0]]));
    let east = folder.write("east.las", PLAIN.of(&[[1000.5, 0.5, 3.0]]));
    let files = Files::open([west, east]).unwrap();
    let job = deriving(Job::cell(1.0), &["x=x % 1000"]).stat("n=count").unwrap();
    for job in [job.clone(), job.bounds([0.0, 0.0, 2.0, 1.0])] {
        let grid = agreed(&job, &files);
        assert_eq!(grid.band("n").unwrap(), array![[2.0, 1.0]]);
        assert!(grid.report().notes.iter().all(|note| !note.contains("read again")), "{:?}", grid.report().notes);
    }
    // The other axis still prunes, and the points after a pruned file keep their indexes.
    let north = folder.write("north.las", PLAIN.of(&[[0.5, 500.5, 1.0], [0.5, 501.5, 1.0]]));
    let files = Files::open([north, folder.path("east.las")]).unwrap();
    let job = deriving(Job::cell(1.0), &["x=index"]).bounds([0.0, 0.0, 3.0, 1.0]).stat("n=count").unwrap();
    let grid = agreed(&job, &files);
    assert_eq!(grid.band("n").unwrap(), array![[0.0, 0.0, 1.0]]);
    assert_eq!(grid.report().skipped.outside_files, 1);
}

#[test]
fn the_ground_and_derivations_can_use_each_other() {
    let level = Columns::xyz(&[50.0], &[50.0], &[1.0]).unwrap();
    let ground = Ground::from_grid(&Session::cpu().run(&one_cell(), &level).unwrap()).unwrap();
    let cases: [(&[&str], _); 3] =
        [(&["z=height"], [7.0, 7.0]), (&["z=z * 2"], [16.0, 15.0]), (&["z=z * 2", "z=height * 2"], [30.0, 15.0])];
    for (derivations, expected) in cases {
        let job = one_cell().stat("max(z), max(height)").unwrap();
        for job in [deriving(job.clone(), derivations).ground(&ground), deriving(job.ground(&ground), derivations)] {
            assert_eq!(totals(&Session::cpu().run(&job, &few()).unwrap()), expected, "{derivations:?}");
        }
    }
}

#[derive(Default)]
struct Offsets(f64);

impl Reducer for Offsets {
    type Point = (f64,);
    const COLUMNS: &[&str] = &["offset"];

    fn fold(&mut self, (offset,): (f64,), _: u64) {
        self.0 += offset;
    }

    fn merge(&mut self, other: Self) {
        self.0 += other.0;
    }
}

#[test]
fn every_kind_of_job_derives_columns() {
    let job = deriving(Job::cell(2.0), &["offset=x - centre_x"]).bounds([0.0, 0.0, 4.0, 2.0]);
    let reduced = Session::cpu().reduce::<Offsets>(&job, &few()).unwrap();
    assert_eq!(Vec::from_iter(reduced.cells.iter().map(|cell| cell.0)), [-0.5, 0.0]);

    for mut session in ways_to_run() {
        assert_eq!(session.thin(&job, &"min(abs(offset))".parse().unwrap(), &few()).unwrap().indexes(), [1]);
        let map = Map::expression("twice + place").unwrap().derive("twice", "2 * z").unwrap();
        let mut out = [0.0; 4];
        session.map(&map.derive("place", "index").unwrap(), &few(), &mut out).unwrap();
        assert_eq!(out, [2.0, 5.0, 10.0, 19.0]);
    }
    for session in sessions() {
        let mut accumulator = Accumulator::new(session, &job.clone().stat("s=sum(offset)").unwrap()).unwrap();
        accumulator.push(&few()).unwrap();
        accumulator.push(&few()).unwrap();
        assert_eq!(accumulator.snapshot().unwrap().band("s").unwrap(), array![[-1.0, 0.0]]);
    }
}

#[test]
fn segments_have_a_derived_column_only_if_it_is_named() {
    if !has_gpu() {
        return;
    }
    let mut gpu = Session::cuda(0).unwrap();
    let source = "__global__ void copy(const double* from, int count, double* to) {
        if (threadIdx.x < count) to[threadIdx.x] = from[threadIdx.x];
    }";
    let copy = gpu.compile(source, "copy").unwrap();
    let mut out = gpu.buffer(4, 0.0).unwrap();
    let named = Segmentation::of(["ring"]).table("edges", [2.0, 8.0]).derive("ring", "bin(z, edges)").unwrap();
    let copied = gpu.segments(&few(), &named, |segment| {
        // SAFETY: these are the kernel's parameters, and `out` has room for every point.
        unsafe { segment.launch(&copy, (segment.column::<f64>("ring")?, segment.len() as i32, &mut out)) }
    });
    assert_eq!((copied.unwrap(), out.download().unwrap()), (4, array![0.0, 1.0, 1.0, 2.0]));

    let unnamed = Segmentation::default().derive("ring", "z").unwrap();
    let error = gpu.segments(&few(), &unnamed, |segment| segment.column::<f64>("ring").map(drop)).unwrap_err();
    assert_says(error, &["no column named `ring`"]);
}

#[test]
fn thinning_writes_only_the_stored_columns() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z\n0,0,1\n0.5,0,3\n");
    let thin = "gridfold thin in.csv --cell 1 --derive z=-z --derive 'd=x + 1' -o -";
    assert_eq!(folder.run(&format!("{thin} --keep highest")), "x,y,z\n0,0,1\n");
    assert_eq!(folder.run(&format!("{thin} --keep centroid")), "x,y,z\n0.25,0,2\n");
}

#[test]
fn a_kernel_reads_derived_columns_and_centres() {
    let source = "#pragma gridfold columns(twice, centre_x)
        #pragma gridfold plane(total, f64, add)
        __device__ void fold(const Point& p, Cell cell, const Params&) { cell.total.add(p.twice + p.centre_x); }";
    let job = deriving(Job::cell(1.0), &["twice=2 * z"]).bounds([0.0, 0.0, 2.0, 1.0]);
    let grid = agreed(&job.kernel(Kernel::new("k.cu", source).unwrap()), &few());
    assert_eq!(grid.band("total").unwrap(), array![[7.0, 9.5]]);
}

#[test]
fn centres_are_those_of_the_grid_in_every_window() {
    let job = Job::cell(2.0).bounds([100.0, 100.0, 900.0, 900.0]).filter("x > centre_x or centre_y < 500").unwrap();
    let job = job.stat("cx=max(centre_x), cy=min(centre_y), n=count").unwrap();
    let grid = agreed_in_windows(&job, &Synthetic::new(200_000), 2 << 20);
    let [xs, ys] = [0, 1].map(|axis| grid.geometry().axes()[axis].centres());
    for ((row, column), &count) in grid.band("n").unwrap().indexed_iter() {
        let found = ["cx", "cy"].map(|name| grid.band(name).unwrap()[[row, column]]);
        assert!(count == 0.0 || found == [xs[column], ys[row]]);
    }
    // A point that has no cell is outside, whatever the filter would say of it.
    let unfiltered = Session::cpu().run(&Job::cell(2.0).bounds([100.0, 100.0, 900.0, 900.0]), &Synthetic::new(200_000));
    assert_eq!(grid.report().points.outside, unfiltered.unwrap().report().points.outside);
    assert!(grid.report().points.filtered > 10_000 && grid.report().points.used > 10_000);
}

/// Checks that the band `cell` has each cell's own number, from `first` in steps of `row` along `y`, or else NaN.
#[track_caller]
fn assert_cells_are_numbered(grid: &Grid, first: usize, row: usize) {
    let numbered = grid.band("cell").unwrap();
    let occupied = Vec::from_iter(numbered.indexed_iter().filter(|(_, number)| !number.is_nan()));
    assert!(occupied.len() > numbered.len() / 4);
    assert!(occupied.into_iter().all(|((y, x), &number)| number == (first + y * row + x) as f64));
}

#[test]
fn cell_index_counts_the_whole_grid_in_every_window_and_tile() {
    let points = Synthetic::new(200_000);
    let job = Job::cell(2.0).bounds([100.0, 100.0, 900.0, 700.0]).filter("cell_index % 7 != 0").unwrap();
    let job = job.stat("cell=max(cell_index), min(cell_index), sum(cell_index)").unwrap();
    assert_cells_are_numbered(&agreed_in_windows(&job, &points, 2 << 20), 0, 400);
    assert_cells_are_numbered(&agreed(&job.clone().tile([30..90, 5..50]).unwrap(), &points), 5 * 400 + 30, 400);
    assert_cells_are_numbered(&agreed_in_windows(&job.wrap(["x"]), &points, 2 << 20), 0, 400);

    let voxels = Job::cells([1.0, 2.0, 3.0]).stat("cell=max(cell_index)").unwrap();
    let grid = agreed(&voxels, &few());
    assert_eq!(Vec::from_iter(grid.array("cell").unwrap().iter().copied().filter(|n| !n.is_nan())), [0.0, 13.0, 35.0]);
}

#[test]
fn cell_index_does_not_depend_on_a_header_that_is_too_wide() {
    let mut file = PLAIN.of(&[[5.5, 0.5, 1.0], [6.5, 1.5, 1.0]]);
    const LEAST_X: usize = 187;
    file[LEAST_X..][..8].copy_from_slice(&0f64.to_le_bytes());
    let folder = Folder::new();
    let files = Files::open([folder.write("in.las", file)]).unwrap();
    assert_eq!(files.range("x"), Some([0.0, 6.5]));
    assert_cells_are_numbered(&agreed(&Job::cell(1.0).stat("cell=max(cell_index)").unwrap(), &files), 0, 2);
}

#[test]
fn states_that_read_cell_index_merge_only_on_one_grid() {
    let job = Job::cell(1.0).stat("cell=max(cell_index)").unwrap();
    let bounded = job.clone().bounds([0.0, 0.0, 2.0, 1.0]);
    let run = |job: Job| Grid::from_bytes(&Session::cpu().run(&job, &few()).unwrap().to_bytes().unwrap()).unwrap();
    let tiles = [0..1, 1..2].map(|along| run(bounded.clone().tile([along, 0..1]).unwrap()));
    assert_cells_are_numbered(&Grid::merge(tiles).unwrap(), 0, 2);
    assert_says(Grid::merge([run(job), run(bounded)]).unwrap_err(), &["grid of cell_index", "4 cells", "2 cells"]);
}

#[test]
fn with_a_radius_an_aggregate_sees_each_cell_that_a_point_is_counted_in() {
    let job = deriving(Job::cell(10.0), &["dx=x - centre_x", "d=sqrt(dx * dx + (y - centre_y) * (y - centre_y))"]);
    let job = job.bounds([0.0, 0.0, 300.0, 200.0]).radius(15.0);
    let statistics = "cell=max(cell_index), far=max(d), error=min_by(z, d) - nearest(z)";
    for job in [job.clone(), job.clone().wrap(["y"])] {
        let grid = agreed(&job.stat(statistics).unwrap(), &Synthetic::new(30_000));
        assert_cells_are_numbered(&grid, 0, 30);
        assert!((14.9..=15.0).contains(&grid.band("far").unwrap().fold(0.0, |most, &far| far.max(most))));
        assert!(grid.band("error").unwrap().iter().all(|&error| error == 0.0));
    }
    let binned = job.table("rings", [5.0]).stat("max(bin(d, rings))").unwrap();
    assert_says(refusal(binned), &["cannot compute `bin(d, rings)` with a radius", "cell.centre"]);
}

#[test]
fn a_centre_is_named_by_its_axis_or_by_its_place() {
    let job = deriving(Job::cells([20.0, 40.0]), &["d=z"]).axes(["d", "x"]);
    let job = job.stat("max(centre_d), max(centre_x), max(centre_y)").unwrap();
    assert_eq!(totals(&Session::cpu().run(&job, &few()).unwrap()), [10.0, 20.0, 20.0]);
}

#[test]
fn noise_is_withheld_or_of_a_noise_class() {
    for format in [0, 6] {
        let survey = Survey { format, ..PLAIN };
        let points = survey.scatter(3000);
        let is_noise = |point: &&las::Point| point.is_withheld || [7, 18].contains(&u8::from(point.classification));
        let expected = points.iter().filter(is_noise).count() as f64;
        let folder = Folder::new();
        let files = Files::open([folder.write("in.las", survey.write(points))]).unwrap();
        let job = one_cell().stat("sum(noise), count(where not noise)").unwrap();
        assert_eq!(totals(&agreed(&job, &files)), [expected, 3000.0 - expected]);
        assert!(!folder.run("gridfold info in.las; gridfold thin in.las --cell 100 -o -").contains("noise"));
    }
    assert_says(refusal(one_cell().filter("noise").unwrap()), &["no column named `noise`"]);
}

#[test]
fn a_users_own_name_comes_before_one_that_is_built_in() {
    let names = ["noise", "centre_x", "cell_index", "nan", "bin", "if"];
    let points = names.iter().fold(few(), |points, name| points.with(name, &Z).unwrap());
    let job = one_cell().stat("sum(noise + centre_x + cell_index + nan + bin + if)").unwrap();
    assert_eq!(totals(&Session::cpu().run(&job, &points).unwrap()), [90.0]);
    let job = deriving(one_cell(), &["centre_x=centre_x + 1", "index=5"]).stat("max(centre_x), max(index)").unwrap();
    assert_eq!(totals(&Session::cpu().run(&job, &few()).unwrap()), [51.0, 5.0]);
}

#[test]
fn a_derivation_that_makes_no_sense_is_refused_even_if_it_is_not_used() {
    let cases: [(&[&str], &[&str]); 6] = [
        (&["a=zz"], &["cannot derive `a`", "no column named `zz`", "did you mean `z`"]),
        (&["a=a + 1"], &["cannot derive `a`", "`a` is not yet defined"]),
        (&["a=b", "b=z"], &["cannot derive `a`", "only the columns before it"]),
        (&["a=z - mean(z)"], &["cannot derive `a`", "`mean` is an aggregate", "--lookup GRID"]),
        (&["a=center_x"], &["did you mean `centre_x`"]),
        (&["a=centre_z"], &["`centre_z` is along an axis that the grid lacks", "x, y"]),
    ];
    for (derivations, phrases) in cases {
        assert_says(refusal(deriving(one_cell(), derivations)), phrases);
    }
    assert_says(one_cell().derive("a", "z +").unwrap_err(), &["cannot derive `a`", "expected a number"]);
    assert_says(one_cell().derive("", "z").unwrap_err(), &["needs a name"]);
    let outline = deriving(one_cell(), &["unused=z"]).stat("count").unwrap().outline(&few()).unwrap();
    assert_eq!(outline.columns, ["x", "y", "z"]);
}

#[test]
fn the_longest_chain_of_derivations_is_computed() {
    let job = deriving(one_cell(), &["z=z + 1"; 256]);
    assert_eq!(totals(&Session::cpu().run(&job, &few()).unwrap()), [264.0]);
    assert_says(job.derive("z", "z").unwrap_err(), &["up to 256"]);
}

#[test]
fn the_cells_cannot_be_read_where_there_are_none() {
    let circular = deriving(one_cell(), &["a=x - centre_x"]).axes(["a", "y"]);
    assert_says(refusal(circular), &["`centre_x` is a column of the job's grid", "an axis cannot"]);
    let map = Map::expression("x - centre_x").unwrap();
    assert_says(Session::cpu().map(&map, &few(), &mut [0.0; 4]).unwrap_err(), &["there is no grid here", "a map"]);
}

#[test]
fn an_expression_as_an_axis_is_pointed_to_derive() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z,b-c\n3,4,1,2\n");
    let grid = "gridfold grid in.csv --cell 1 --stat count -o -";
    let said = folder.expect(2, &format!("{grid} --axes 'hypot(x,y),atan2(y,x)'")).1;
    assert_says(said, &["cannot be an expression", "--derive 'a=hypot(x,y)'"]);
    let out = folder.run(&format!("{grid} --derive 'a=hypot(x,y)' --axes a,b-c"));
    assert_eq!(out, "a,b-c,count\n5.5,2.5,1\n");
    assert_eq!(folder.run(&format!("{grid} --axes index")), "index,count\n0.5,1\n");
    for unnamed in ["z>=1", "z==1", "z+1"] {
        assert_says(folder.expect(2, &format!("{grid} --derive '{unnamed}'")).1, &["NAME=EXPR", "give it a name"]);
    }
}

#[test]
fn every_aggregate_is_recognised_where_it_cannot_be() {
    for name in ["count", "mean", "STD", "p95", "max_by", "mode"] {
        let is_one = format!("`{name}` is an aggregate");
        let nested = refusal(one_cell().stat(&format!("max(z - {name}(z))")).unwrap());
        assert_says(nested, &[&is_one, "in another aggregate"]);
        let map = Map::expression(&format!("z - {name}(z)")).unwrap();
        assert_says(Session::cpu().map(&map, &few(), &mut [0.0; 4]).unwrap_err(), &[&is_one, "a map has", "--lookup"]);
    }
    assert_says(refusal(one_cell().filter("count > 2").unwrap()), &["`count` is an aggregate"]);
}

#[test]
fn states_merge_only_if_their_derivations_are_the_same() {
    let state = |rule: &str| {
        let job = one_cell().derive("d", rule).unwrap().stat("s=sum(d)").unwrap();
        Session::cpu().run(&job, &few()).unwrap()
    };
    assert_values(Grid::merge([state("z*2"), state("(z * 2)")]).unwrap().array("s").unwrap(), &[60.0]);
    assert_says(Grid::merge([state("z*2"), state("z*3")]).unwrap_err(), &["derived columns", "d=z * 2", "d=z * 3"]);

    let folder = Folder::new();
    let files = Files::open([folder.write("in.las", PLAIN.of(&[[0.5, 0.5, 1.0]]))]).unwrap();
    let resumed = |rule: &str| {
        let job = one_cell().derive("z", rule).unwrap().checkpoint(folder.path("job.checkpoint"));
        Session::cpu().run(&job.checkpoint_every(std::time::Duration::ZERO), &files)
    };
    resumed("z * 2").unwrap();
    assert_says(resumed("z * 3").unwrap_err(), &["cannot resume", "derived columns"]);
    assert_eq!(totals(&resumed("z * 2").unwrap()), [2.0]);
}

#[test]
fn a_name_that_is_no_column_is_told_what_it_is() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z,f_0,f_1,g_1\n1,1,1,1,1,1\n");
    folder.run("gridfold grid in.csv --cell 1 --stat 'max(z)' -o top.gridfold");
    let cases = [
        ("--stat 'a=mean(z),b=max(z-a)'", "`a` cannot be in an aggregate"),
        ("--table e=1,2 --stat 'max(bin(e,z))'", "comes last in bin(VALUE, e)"),
        ("--stat 'max(noise)'", "made from the column `classification`"),
        ("--stat 'max(g)'", "a vector begins with `g_0`"),
        ("--derive 'f=f*100'", "`f` is a vector"),
        ("--lookup top.gridfold --stat 'max(z-max(z))'", "in double quotes: \"max(z)\""),
    ];
    for (options, phrase) in cases {
        assert_says(folder.expect(2, &format!("gridfold grid in.csv --cell 1 -o - {options}")).1, &[phrase]);
    }
    let shadowed = folder.run("gridfold grid in.csv --cell 1 -o - --stat 'f_0=count,index=count,b=max(f_0+index)'");
    assert_eq!(shadowed, "x,y,f_0,index,b\n1.5,1.5,1,1,1\n");
}
