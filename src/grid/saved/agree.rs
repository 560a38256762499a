//! Checks that states can be merged, and works out the merged header and where each part goes in it.

use std::collections::HashMap;

use num_integer::Integer;
use num_traits::ToPrimitive;

use super::formula::{Formula, Leaf};
use super::header::{Axis, Float, Fraction, Header, LONGEST_AXIS, MOST_PLANES, MOST_POINTS, Points};
use super::part::Part;
use super::plane::Plane;
use crate::source::crs::{CommonCrs, Crs};
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::exact::nearest;
use crate::util::human;
use crate::util::naming;

/// Where one part goes in the merged state.
#[derive(Default)]
pub(super) struct Fit {
    /// Where the part's grid begins in the merged grid, both without their halos.
    pub start: [usize; 3],
    /// For each axis, how much of the part's halo is kept below its grid and above it.
    pub kept_halo: [[usize; 2]; 3],
    /// For each merged plane, the plane of the part that goes into it.
    pub planes: Vec<usize>,
    /// What is added to the part's point indexes, wrapping.
    pub shift: u64,
}

/// Returns the merged header, and a fit for each part. If `crs` is given, it replaces the parts' own systems.
pub(super) fn agree(parts: &[Part<'_>], crs: Option<&Crs>) -> Result<(Header, Vec<Fit>)> {
    let first = parts.first().ok_or_else(|| Error::usage("there is nothing to merge"))?;
    for part in &parts[1..] {
        expect_alike(first, part)?;
    }
    let mut header = first.header.clone();
    let mut fits = Vec::from_iter(parts.iter().map(|_| Fit::default()));
    header.notes = parts.iter().flat_map(|part| &part.header.notes).cloned().collect();
    for part in parts.iter().filter(|part| part.header.checkpoint.is_some()) {
        header.notes.push(format!("{} is a checkpoint, with only some of its job's points", part.name));
    }
    for step in [join_axes, join_halos, join_planes, join_indexes] {
        step(parts, &mut header, &mut fits)?;
    }
    match crs {
        Some(crs) => header.crs = Some(super::header::Crs::of(crs)),
        None => join_crs(parts, &mut header)?,
    }
    join_accounts(parts, &mut header)?;
    let mut said = std::collections::HashSet::new();
    header.notes.retain(|note| said.insert(note.clone()));
    Ok((header, fits))
}

/// The error for two parts that differ in `what`. `a` and `b` are each a part and its value.
fn differ(what: &str, a: (&Part<'_>, String), b: (&Part<'_>, String)) -> Error {
    Error::input(format!("cannot merge {} with {}", a.0.name, b.0.name))
        .because(format!("they differ in {what}"))
        .because(format!("{} has {:.300}", a.0.name, a.1))
        .because(format!("{} has {:.300}", b.0.name, b.1))
        .help("run every part with the same options")
}

fn expect_alike(a: &Part<'_>, b: &Part<'_>) -> Result<()> {
    let ours = &a.header;
    let theirs = &b.header;
    let unlike = |what, show: &dyn Fn(&Header) -> String| differ(what, (a, show(ours)), (b, show(theirs)));
    let axes =
        |header: &Header, show: &dyn Fn(&Axis) -> String| Vec::from_iter(header.axes.iter().map(show)).join(", ");
    let any_axis =
        |differs: &dyn Fn(&Axis, &Axis) -> bool| ours.axes.iter().zip(&theirs.axes).any(|(a, b)| differs(a, b));
    if ours.axes.len() != theirs.axes.len() || any_axis(&|a, b| naming::plain(&a.name) != naming::plain(&b.name)) {
        return Err(unlike("their axes", &|header| axes(header, &|axis| axis.name.clone())));
    }
    let shaped = any_axis(&|a, b| a.closed || b.closed);
    let with_remedy = |error: Error, remedy| {
        error.help(if shaped { "give every part the same --shape and --bounds, or use --cell" } else { remedy })
    };
    if any_axis(&|a, b| a.cell != b.cell) {
        let sizes = |header: &Header| format!("cells of {}", axes(header, &|axis| nearest(&axis.cell.0).to_string()));
        return Err(with_remedy(unlike("cell size", &sizes), "give every part the same --cell"));
    }
    let apart = |a: &Axis, b: &Axis| match shaped {
        true => (&a.low, a.cells, a.closed) != (&b.low, b.cells, b.closed),
        false => !((&a.low.0 - &b.low.0) / &a.cell.0).is_integer(),
    };
    if any_axis(&apart) {
        let span = |axis: &Axis| {
            let edges = axis.restore();
            let end = if axis.closed { " inclusive" } else { "" };
            format!("{} from {} to {}{end}", axis.name, edges.edge(0), edges.edge(axis.cells))
        };
        let error = unlike("where their cells' edges lie", &|header| axes(header, &span));
        return Err(with_remedy(error, "give every part the same --origin"));
    }
    let bands = |header: &Header| {
        let spell = |band: &super::header::Band| match naming::plain(&band.name) == naming::plain(&band.statistic) {
            true => band.statistic.clone(),
            false => format!("{}={}", band.name.replace(' ', ""), band.statistic),
        };
        Vec::from_iter(header.bands.iter().map(spell)).join(", ")
    };
    if bands(ours) != bands(theirs) || ours.bands.len() != theirs.bands.len() {
        return Err(unlike("their statistics", &bands));
    }
    if let Some((what, ours, theirs)) = ours.job.difference(&theirs.job) {
        return Err(differ(&what, (a, ours), (b, theirs)));
    }
    if ours.fill != theirs.fill {
        return Err(unlike("how holes are filled", &|header| format!("--fill {}", header.fill)));
    }
    let outlines = |header: &Header| Vec::from_iter(header.bands.iter().map(|band| band.formula.outline())).join(", ");
    let kinds = |header: &Header| Vec::from_iter(uses(header).map(|plane| header.planes[plane]));
    let same_kinds = || kinds(ours).into_iter().zip(kinds(theirs)).all(|(a, b)| a.common(b).is_some());
    // Whether a kernel uses `index` also depends on its headers, which a state does not record.
    let same_indexing = ours.job.uses_index == theirs.job.uses_index || ours.job.options.contains_key("kernel");
    match outlines(ours) == outlines(theirs) && same_kinds() && same_indexing {
        true => Ok(()),
        false => Err(unlike("how their statistics are kept", &|header| format!("{:?}", kinds(header)))
            .help("make every part with one release of gridfold, from inputs with the same columns")),
    }
}

/// Each mention of a plane in the bands' formulas.
fn uses(header: &Header) -> impl Iterator<Item = usize> {
    header.bands.iter().flat_map(|band| band.formula.0.leaves()).flat_map(|leaf| leaf.planes.iter().copied())
}

fn too_large() -> Error {
    Error::new(ErrorKind::Memory, "the merged grid is too large")
        .because(format!("an axis can have {} cells and a grid 2⁶³", human::count(LONGEST_AXIS as u64)))
        .help("merge only states that lie near each other, or use a larger cell")
}

fn join_axes(parts: &[Part<'_>], header: &mut Header, fits: &mut [Fit]) -> Result<()> {
    for (at, axis) in header.axes.iter_mut().enumerate() {
        let along = || parts.iter().map(|part| &part.header.axes[at]);
        let low = along().map(|axis| &axis.low.0).fold(&axis.low.0, Ord::min).clone();
        axis.cells = 0;
        for (own, fit) in along().zip(&mut *fits) {
            let start = ((&own.low.0 - &low) / &axis.cell.0).to_integer().to_usize();
            fit.start[at] = start.filter(|&start| start <= LONGEST_AXIS - own.cells).ok_or_else(too_large)?;
            axis.cells = axis.cells.max(fit.start[at] + own.cells);
            axis.halo = axis.halo.max(own.halo);
            axis.points_beyond = [0, 1].map(|side| axis.points_beyond[side] || own.points_beyond[side]);
        }
        axis.low = Fraction(low);
    }
    Ok(())
}

/// Halos overlap other parts' cells and are added to them, unless the parts are tiles.
///
/// A part that had points where another's cells are is a tile, cut by bounds from a cloud that the others saw too. Its
/// own cells have all that reaches them, and adding halos would count those points twice.
fn join_halos(parts: &[Part<'_>], header: &mut Header, fits: &mut [Fit]) -> Result<()> {
    // Whether the merged grid goes on past the low end and the high end of a part.
    let goes_on =
        |own: &Axis, at: usize, fit: &Fit| [fit.start[at] > 0, fit.start[at] + own.cells < header.axes[at].cells];
    let is_tile = |(part, fit): (&Part<'_>, &Fit)| {
        part.header.axes.iter().enumerate().any(|(at, own)| {
            let lost_its_halo = own.halo == 0 && header.axes[at].halo > 0;
            lost_its_halo || goes_on(own, at, fit).into_iter().zip(own.points_beyond).any(|sides| sides == (true, true))
        })
    };
    let are_tiles = parts.iter().zip(&*fits).any(is_tile);
    let fills_from_halo = parts.iter().any(|part| part.header.fills_from_halo);
    for (part, fit) in parts.iter().zip(fits) {
        for (at, own) in part.header.axes.iter().enumerate() {
            // Around the outside of the tiles, holes are still filled from their halos.
            let is_dropped = |goes_on: bool| are_tiles && (goes_on || !fills_from_halo);
            fit.kept_halo[at] = goes_on(own, at, fit).map(|goes_on| if is_dropped(goes_on) { 0 } else { own.halo });
        }
    }
    header.fills_from_halo = fills_from_halo;
    if are_tiles && !fills_from_halo {
        header.axes.iter_mut().for_each(|axis| axis.halo = 0);
    }
    if are_tiles && ["radius", "kernel"].iter().any(|option| header.job.options.contains_key(*option)) {
        header.notes.push(
            "some parts had points beyond their bounds, so they were joined as finished tiles, and what reached \
             past their edges was left out"
                .into(),
        );
    }
    let lacks_neighbours = |part: &&Part<'_>| !part.header.fills_from_halo && part.header.points.outside > 0;
    if fills_from_halo && let Some(part) = parts.iter().find(lacks_neighbours) {
        let name = &part.name;
        header.notes.push(format!(
            "{name} lacks the cells past its bounds, so holes at the edges are filled from fewer points"
        ));
    }
    header.cells().map(drop).ok_or_else(too_large)
}

/// Which planes the statistics share depends on the columns' types. The merged state shares a plane only if all parts
/// share it.
fn join_planes(parts: &[Part<'_>], header: &mut Header, fits: &mut [Fit]) -> Result<()> {
    let mentions: Vec<Vec<usize>> = parts.iter().map(|part| uses(&part.header).collect()).collect();
    // The column types of a part with no points mean nothing.
    let any_points = parts.iter().any(|part| part.header.points.read() > 0);
    let counted = || (0..parts.len()).filter(|&part| !any_points || parts[part].header.points.read() > 0);
    let mut numbers = HashMap::new();
    let mut planes = Vec::new();
    let mut mention = 0;
    for (at, band) in header.bands.iter_mut().enumerate() {
        let mut inexact = false;
        let mut number = || {
            let sources: Vec<_> = counted().map(|part| mentions[part][mention]).collect();
            let kinds = || counted().zip(&sources).map(|(part, &plane)| parts[part].header.planes[plane]);
            let common = kinds().reduce(|a, b| a.common(b).expect("the parts are alike")).expect("there is a part");
            inexact |= common.unit().is_none() && kinds().any(|plane: Plane| plane.unit().is_some());
            mention += 1;
            *numbers.entry(sources).or_insert_with(|| {
                for (fit, mentions) in fits.iter_mut().zip(&mentions) {
                    fit.planes.push(mentions[mention - 1]);
                }
                planes.push(common);
                planes.len() - 1
            })
        };
        let renumbered = band
            .formula
            .0
            .map(&mut |leaf| Leaf { how: leaf.how, planes: leaf.planes.iter().map(|_| number()).collect() });
        band.formula = Formula(renumbered);
        band.step = Float(counted().map(|part| parts[part].header.bands[at].step.0).fold(f64::INFINITY, common_step));
        if inexact {
            let note = format!("`{}` is summed as floats, since the parts' values share no decimal unit", band.name);
            header.notes.push(note);
        }
    }
    header.planes = planes;
    match header.planes.len() <= MOST_PLANES {
        true => Ok(()),
        false => Err(Error::input(format!("the merged state would need more than {MOST_PLANES} planes"))),
    }
}

/// The finest difference between values that are multiples of either step.
fn common_step(a: f64, b: f64) -> f64 {
    let denominator = |step: f64| {
        let whole = (1.0 / step).round();
        (1.0 / whole == step && (1.0..1e15).contains(&whole)).then_some(whole as u128)
    };
    match (denominator(a), denominator(b)) {
        (Some(a), Some(b)) => 1.0 / a.lcm(&b) as f64,
        _ => a.min(b),
    }
}

fn join_indexes(parts: &[Part<'_>], header: &mut Header, fits: &mut [Fit]) -> Result<()> {
    let first = header.indexes[0][0];
    header.job.uses_index = parts.iter().all(|part| part.header.job.uses_index);
    if !header.job.uses_index {
        let mut next = first;
        for (Part { header: Header { indexes, .. }, .. }, fit) in parts.iter().zip(fits) {
            fit.shift = next.wrapping_sub(indexes[0][0]);
            next = total([next, indexes[indexes.len() - 1][1] - indexes[0][0]])?;
        }
        header.indexes = vec![[first, next]];
        return Ok(());
    }
    let mut runs: Vec<_> =
        parts.iter().flat_map(|part| part.header.indexes.iter().map(move |&run| (run, part))).collect();
    runs.retain(|([start, end], _)| start < end);
    runs.sort_by_key(|&(run, _)| run);
    if let Some([(earlier, a), (later, b)]) = runs.windows(2).find(|pair| pair[1].0[0] < pair[0].0[1]) {
        let has = |part: &Part<'_>, [start, end]: [u64; 2]| {
            format!("{} has the indexes {} to {}", part.name, human::count(start), human::count(end - 1))
        };
        return Err(Error::input(format!("cannot merge {} with {}", a.name, b.name))
            .because("the job uses `index`, and their ranges of it overlap")
            .because(has(a, *earlier))
            .because(has(b, *later))
            .help("give each part its place in the whole cloud with --first-index"));
    }
    let joined = runs.chunk_by(|a, b| a.0[1] == b.0[0]).map(|runs| [runs[0].0[0], runs[runs.len() - 1].0[1]]);
    header.indexes = if runs.is_empty() { vec![[first; 2]] } else { joined.collect() };
    Ok(())
}

fn join_crs(parts: &[Part<'_>], header: &mut Header) -> Result<()> {
    let mut common = CommonCrs::default();
    for part in parts.iter().filter(|part| part.header.crs.is_some() || part.header.points.read() > 0) {
        common.admit(&part.name, part.crs().as_ref()).map_err(|error| error.under("cannot merge the states"))?;
    }
    header.crs = common.crs().map(super::header::Crs::of);
    header.notes.extend(common.notes("parts"));
    Ok(())
}

fn join_accounts(parts: &[Part<'_>], header: &mut Header) -> Result<()> {
    let headers = || parts.iter().map(|part| &part.header);
    let sum = |count: fn(&Header) -> u64| total(headers().map(count));
    sum(|header| header.points.read())?;
    sum(|header| header.skipped.bad_lines.iter().map(|bad| bad.count).sum())?;
    header.points = Points {
        used: sum(|header| header.points.used)?,
        outside: sum(|header| header.points.outside)?,
        filtered: sum(|header| header.points.filtered)?,
        invalid: sum(|header| header.points.invalid)?,
    };
    let off_ground = sum(|header| header.off_ground.unwrap_or(0))?;
    header.off_ground = headers().any(|header| header.off_ground.is_some()).then_some(off_ground);
    header.skipped.outside_files = sum(|header| header.skipped.outside_files)?;
    header.skipped.outside_nodes = sum(|header| header.skipped.outside_nodes)?;
    header.skipped.outside_row_groups = sum(|header| header.skipped.outside_row_groups)?;
    header.skipped.outside_points = sum(|header| header.skipped.outside_points)?;
    for later in headers().skip(1) {
        header.skipped.add_from_inputs(&later.skipped);
    }
    Ok(())
}

fn total(counts: impl IntoIterator<Item = u64>) -> Result<u64> {
    let total = counts.into_iter().fold(0, u64::saturating_add);
    if total > MOST_POINTS {
        return Err(Error::input("the states have more than 2⁶² points in all"));
    }
    Ok(total)
}
