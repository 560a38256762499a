//! Chooses the vectors that a GPU keeps in shared memory while a user's `fold` runs. See kernels/fold/staging.cuh.

use super::code::list;
use super::{Binning, Program, Stage, User};
use crate::util::kernel_files::kernel_file;

/// With this much for each of its eight warps, a block stays within the 48 KiB that every GPU gives it.
const BYTES_A_WARP: usize = 6 << 10;
/// The caches hold enough vectors that are shorter than this.
const SHORTEST_BYTES: usize = 64;
/// What `gf::StagedPoint` may add to each of its members, and at its end.
const PADDING: usize = 8;

#[derive(Default)]
struct Staged {
    columns: Vec<String>,
    planes: Vec<String>,
}

impl Program {
    pub(super) fn staging_code(&self, binning: Binning) -> String {
        let user = self.user.as_ref().filter(|_| self.has_stage(Stage::Fold));
        let staged = user.map_or_else(Staged::default, |user| self.staged(user, binning));
        [
            &format!("#define GF_STAGED_BYTES {BYTES_A_WARP}\n"),
            &list("GF_STAGED_COLUMNS", staged.columns.into_iter()),
            &list("GF_STAGED_PLANES", staged.planes.into_iter()),
            kernel_file!("fold/staging.cuh"),
        ]
        .concat()
    }

    /// The long packed columns, and then the planes of the same lengths, as far as one point's fit.
    ///
    /// A plane of another length is likely to be a histogram, which each point writes to only once.
    fn staged(&self, user: &User, binning: Binning) -> Staged {
        let groups = self.sent_groups(binning);
        let singles = groups.iter().filter(|group| group.len() == 1).count();
        let mut left = BYTES_A_WARP - PADDING;
        let mut fits = |bytes: usize| left.checked_sub(bytes + PADDING).map(|rest| left = rest).is_some();
        let mut staged = Staged::default();
        let mut lengths = Vec::new();
        for column in &user.columns {
            let Some(group) = groups.iter().position(|group| *group == column.inputs) else { continue };
            let length = column.inputs.len();
            let bytes = length * column.dtype.size();
            if bytes >= SHORTEST_BYTES && fits(bytes) {
                staged.columns.push(format!(
                    "{}, {}, {length}, {group}, {}",
                    column.name,
                    column.dtype,
                    group - singles
                ));
                lengths.push(length);
            }
        }
        for (plane, at) in user.kernel.declared.planes.iter().zip(&user.planes) {
            let op = plane.op();
            // A pick takes several launches, and is committed in each.
            if plane.stage == Stage::Fold && op.words() == 1 && lengths.contains(&op.length()) && fits(op.size()) {
                staged.planes.push(format!("{at}, {:?}, {}", op.element(), op.length()));
            }
        }
        staged
    }
}
