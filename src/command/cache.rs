//! `gridfold cache`.

use clap::Args;

use super::terminal;
use crate::{KernelCache, Result, human};

/// Show the compiled kernels that are kept on disk, or delete them
#[derive(Args)]
#[command(after_help = "GRIDFOLD_CACHE sets the folder, and GRIDFOLD_CACHE_LIMIT its most bytes.")]
pub struct Options {
    /// Delete them all
    #[arg(long)]
    clear: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let Some(cache) = KernelCache::open()? else {
        return terminal::print("there is no cache folder; GRIDFOLD_CACHE sets one\n");
    };
    if options.clear {
        cache.clear()?;
    }
    let sizes = cache.sizes();
    let limit = human::bytes(cache.limit());
    let bytes = human::bytes(sizes.iter().sum::<u64>());
    terminal::print(format_args!("{}\n{} kernels, {bytes} of at most {limit}\n", cache.folder().display(), sizes.len()))
}
