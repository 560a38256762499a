//! Chooses the setting to recommend. An option leaves its default only for a gain that the runs' own spread cannot explain.

use crate::engine::Choices;

/// Rates that differ by less than this share are taken as equal, however steady the runs were.
const LEAST_NOISE: f64 = 0.03;
/// Fewer runs than this say too little of their spread.
pub(super) const FEWEST_RUNS: usize = 3;

/// The rates of one setting's repeated runs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Runs {
    pub count: usize,
    pub slowest: f64,
    pub median: f64,
    pub fastest: f64,
}

impl Runs {
    /// There is at least one of `seconds`.
    pub(super) fn new(points: u64, mut seconds: Vec<f64>) -> Self {
        seconds.sort_by(f64::total_cmp);
        let count = seconds.len();
        let rate = |at: usize| points as f64 / seconds[at];
        Self { count, slowest: rate(count - 1), median: rate(count / 2), fastest: rate(0) }
    }

    /// Half the difference between the fastest run and the slowest, as a share of the median.
    pub(super) fn spread(self) -> f64 {
        (self.fastest - self.slowest) / self.median / 2.0
    }

    /// By what share the median is above the other's.
    pub(super) fn gain_over(self, other: Self) -> f64 {
        self.median / other.median - 1.0
    }

    /// Whether every run was quicker than all of the other's, and the gain is more than the spread of both.
    fn clearly_beat(self, other: Self) -> bool {
        let noise = LEAST_NOISE.max(self.spread() + other.spread());
        self.count.min(other.count) >= FEWEST_RUNS && self.slowest > other.fastest && self.gain_over(other) > noise
    }
}

/// What the choice needs to know of a setting.
pub(super) struct Candidate {
    pub choices: Choices,
    pub runs: Runs,
    pub bytes: u64,
}

impl Candidate {
    fn options(&self) -> [Option<usize>; 3] {
        [self.choices.segment, self.choices.buffers, self.choices.threads]
    }

    /// How many options are not at their defaults.
    fn changes(&self) -> usize {
        self.options().iter().flatten().count()
    }

    /// Whether this is the other setting with some options put back to their defaults.
    fn is_plainer_than(&self, other: &Self) -> bool {
        let agrees = self.options().into_iter().zip(other.options()).all(|(own, other)| own.is_none() || own == other);
        agrees && self.changes() < other.changes()
    }
}

/// The place of the setting to recommend.
///
/// A setting counts only if it clearly beats each that is plainer. Of those that are then within noise of the fastest,
/// the one with the fewest changes wins, and then the one that takes least memory.
pub(super) fn choose(all: &[Candidate]) -> usize {
    let counts = |setting: &Candidate| {
        let mut plainer = all.iter().filter(|other| other.is_plainer_than(setting));
        plainer.all(|other| setting.runs.clearly_beat(other.runs))
    };
    let counted: Vec<_> = all.iter().enumerate().filter(|(_, setting)| counts(setting)).collect();
    let fastest = counted.iter().map(|(_, setting)| setting.runs).max_by(|a, b| a.median.total_cmp(&b.median));
    let Some(fastest) = fastest else { return 0 };
    let near_fastest = counted.into_iter().filter(|(_, setting)| !fastest.clearly_beat(setting.runs));
    near_fastest.min_by_key(|(_, setting)| (setting.changes(), setting.bytes)).map_or(0, |(at, _)| at)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A smaller segment takes less memory, and the default takes the most.
    fn setting(segment: Option<usize>, threads: Option<usize>, rates: &[f64]) -> Candidate {
        let runs = Runs::new(1, rates.iter().map(|rate| 1.0 / rate).collect());
        let bytes = segment.map_or(u64::MAX, |points| points as u64);
        Candidate { choices: Choices { segment, buffers: None, threads }, runs, bytes }
    }

    fn replaces_default(default: &[f64], other: &[f64]) -> bool {
        choose(&[setting(None, None, default), setting(Some(512), None, other)]) == 1
    }

    #[test]
    fn only_a_gain_beyond_the_spread_replaces_the_default() {
        let steady = [99.0, 100.0, 101.0];
        assert!(replaces_default(&steady, &[109.0, 110.0, 111.0]));
        assert!(!replaces_default(&steady, &steady), "less memory is no reason");
        assert!(!replaces_default(&steady, &[100.0, 120.0, 121.0]), "the runs overlap");
        assert!(!replaces_default(&steady, &[105.0, 110.0, 140.0]), "its own runs are spread wider than its gain");
        assert!(!replaces_default(&[70.0, 100.0, 101.0], &[109.0, 110.0, 111.0]), "the default's are");
        assert!(!replaces_default(&[100.0; 3], &[102.0; 3]), "the gain is too small to matter");
        assert!(!replaces_default(&[100.0], &[200.0]), "one run has no spread");
    }

    #[test]
    fn a_gain_from_one_option_does_not_carry_another_with_it() {
        let with_both = |rates: &[f64]| {
            choose(&[
                setting(None, None, &[99.0, 100.0, 101.0]),
                setting(Some(512), None, &[99.0, 101.0, 102.0]),
                setting(None, Some(8), &[195.0, 200.0, 205.0]),
                setting(Some(512), Some(8), rates),
            ])
        };
        assert_eq!(with_both(&[199.0, 204.0, 209.0]), 2);
        assert_eq!(with_both(&[249.0, 250.0, 251.0]), 3);
    }

    #[test]
    fn of_equal_gains_the_smallest_setting_wins() {
        let all = [
            setting(None, None, &[99.0, 100.0, 101.0]),
            setting(Some(4096), None, &[149.0, 151.0, 153.0]),
            setting(Some(512), None, &[148.0, 150.0, 152.0]),
        ];
        assert_eq!(choose(&all), 2);
    }
}
