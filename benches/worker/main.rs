//! The Rust side of benches/run.py. It reads a request from each line of its input, and answers each with a line.
//!
//! It stays alive between requests, so that points are made once and ours can take turns with a peer.

mod arrays;
mod bare;
mod jobs;
mod memory;
mod tiles;

use std::io;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

type Answer = Result<Value, Box<dyn std::error::Error>>;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
enum Request {
    Make(arrays::Recipe),
    Dump {
        points: usize,
        folder: PathBuf,
    },
    Fold(jobs::Work),
    Sweep(jobs::Work),
    Map {
        device: String,
    },
    /// Ends every session.
    Close,
    Memory {
        step: memory::Step,
    },
    BareLaz {
        path: PathBuf,
    },
    BareLazFiles {
        paths: Vec<PathBuf>,
    },
    RecodeLazFiles {
        paths: Vec<PathBuf>,
        to: PathBuf,
    },
    DropColour {
        path: PathBuf,
        to: PathBuf,
    },
    BareRead {
        path: PathBuf,
        times: usize,
    },
    BareContext,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arrays = arrays::Arrays::default();
    let mut jobs = jobs::Jobs::default();
    let mut holder = memory::Holder::default();
    for line in io::stdin().lines() {
        let answer = match serde_json::from_str(&line?)? {
            Request::Make(recipe) => arrays.make(&recipe),
            Request::Dump { points, folder } => arrays.dump(points, &folder),
            Request::Fold(work) => jobs.fold(&work, &mut arrays),
            Request::Sweep(work) => jobs.sweep(&work, &mut arrays),
            Request::Map { device } => jobs.map(&device, &mut arrays),
            Request::Close => {
                (jobs, holder) = Default::default();
                Ok(json!({}))
            }
            Request::Memory { step } => holder.take(step),
            Request::BareLaz { path } => bare::decode_laz(&path),
            Request::BareLazFiles { paths } => bare::decode_laz_files(&paths),
            Request::RecodeLazFiles { paths, to } => bare::recode_laz_files(&paths, &to),
            Request::DropColour { path, to } => tiles::drop_colour(&path, &to),
            Request::BareRead { path, times } => bare::read(&path, times),
            Request::BareContext => bare::context(),
        };
        println!("{}", answer.unwrap_or_else(|error| json!({"error": error.to_string()})));
    }
    Ok(())
}
