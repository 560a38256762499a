//! The kinds of plane that a state can have. Each holds a few 64-bit words for each cell.

use num_integer::Integer;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Plane {
    Count,
    /// An `f64`, which is NaN if there were no values.
    Min,
    Max,
    /// With a unit, the sum is an `i128`. Without a unit, it is an `f64` and its accumulated rounding error.
    Sum {
        unit: Option<Unit>,
    },
    /// With a unit, the sum is an unsigned integer of three words, in the unit's square. Without, it is as in `Sum`.
    Squares {
        unit: Option<Unit>,
    },
    /// One of the values, which is NaN if there were none; a count; and four sums as in `Sum` without a unit, of the first
    /// to fourth powers of each value less that one.
    Powers,
    /// The greatest key, which is NaN if there was none; the earliest index that has it; and that point's value.
    Pick,
    /// A pick whose key is the point's index, so that the key moves when indexes are shifted.
    Last,
    /// An integer plane of a user's kernel, widened to a word.
    Integer {
        bits: u8,
        signed: bool,
        merge: Operation,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Operation {
    Add,
    Min,
    Max,
    Or,
}

/// Each value that was summed is an integer, no further from zero than `largest`, over `denominator`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Unit {
    pub denominator: u64,
    pub largest: u64,
}

/// A denominator is below this, and so is a numerator that has been scaled.
const LIMIT: u64 = 1 << 53;

impl Unit {
    /// The unit in which one job would sum the values of both, if there is one.
    fn common(self, other: Self) -> Option<Self> {
        if self.denominator == other.denominator {
            return Some(Self { largest: self.largest.max(other.largest), ..self });
        }
        let denominator =
            (self.denominator / self.denominator.gcd(&other.denominator)).checked_mul(other.denominator)?;
        let [a, b] = [self, other].map(|unit| unit.largest.checked_mul(denominator / unit.denominator));
        let largest = a?.max(b?);
        (largest.max(denominator) < LIMIT).then_some(Self { denominator, largest })
    }
}

impl Plane {
    pub(super) fn words(&self) -> usize {
        match self {
            Self::Count | Self::Min | Self::Max | Self::Integer { .. } => 1,
            Self::Sum { .. } | Self::Squares { unit: None } => 2,
            Self::Squares { .. } | Self::Pick | Self::Last => 3,
            Self::Powers => 10,
        }
    }

    pub(super) fn unit(&self) -> Option<Unit> {
        if let Self::Sum { unit } | Self::Squares { unit } = *self { unit } else { None }
    }

    pub(super) fn is_sound(&self) -> bool {
        match self {
            Self::Integer { bits, .. } => [32, 64].contains(bits),
            _ => self.unit().is_none_or(|unit| (1..LIMIT).contains(&unit.denominator)),
        }
    }

    /// The plane that can take the content of both. `None` if they are of different kinds.
    pub(super) fn common(self, other: Self) -> Option<Self> {
        let unit = self.unit().zip(other.unit()).and_then(|(a, b)| a.common(b));
        match (self, other) {
            (Self::Sum { .. }, Self::Sum { .. }) => Some(Self::Sum { unit }),
            (Self::Squares { .. }, Self::Squares { .. }) => Some(Self::Squares { unit }),
            _ => (self == other).then_some(self),
        }
    }
}
