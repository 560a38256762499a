//! The Rust side of benches/run.py. It reads a request from each line of its input, and answers each with a line.
//!
//! It stays alive between requests, so that points are made once and ours can take turns with a peer.

mod arrays;
mod bare_laz;

use std::io;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

type Answer = Result<Value, Box<dyn std::error::Error>>;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
enum Request {
    Make(arrays::Recipe),
    Dump { points: usize, folder: PathBuf },
    Fold(arrays::Work),
    BareLaz { path: PathBuf },
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut bench = arrays::Bench::default();
    for line in io::stdin().lines() {
        let answer = match serde_json::from_str(&line?)? {
            Request::Make(recipe) => bench.make(&recipe),
            Request::Dump { points, folder } => bench.dump(points, &folder),
            Request::Fold(work) => bench.fold(&work),
            Request::BareLaz { path } => bare_laz::decode(&path),
        };
        println!("{}", answer.unwrap_or_else(|error| json!({"error": error.to_string()})));
    }
    Ok(())
}
