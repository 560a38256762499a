//! The `gridfold` command. It parses options and prints; the rest of the library does the work.

mod bench;
mod cache;
mod checkpoint;
mod devices;
mod grid;
mod ground;
mod info;
mod inputs;
mod merge;
mod options;
mod points;
mod rasters;
mod run;
mod terminal;
mod thin;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};

pub use terminal::hide_caught_panics;

use crate::{ErrorKind, Result, storage};

const EXAMPLES: &str = "Examples:
  gridfold grid synthetic:50M --cell 1 -o surface.png
  gridfold grid tiles/ --cell 0.5 --stat 'dtm=min(z where classification == 2)' -o dtm.tif
  gridfold thin scan.laz --cell 0.25 --keep highest -o thin.laz
  gridfold points tiles/ --ground dtm.tif --set z=height -o 'normalised/{name}.laz'
  gridfold ground raw/ -o 'classified/{name}.laz' -o dtm.tif --cell 0.5
  gridfold merge north.gridfold south.gridfold -o all.tif
  gridfold info scan.laz

Exit status: 0 done, 1 the job failed, 2 wrong usage, 130 interrupted.";

/// Folds more points than fit in GPU memory into a grid
#[derive(Parser)]
#[command(name = "gridfold", bin_name = "gridfold", version, after_help = EXAMPLES, max_term_width = 110)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Grid(Box<grid::Options>),
    Thin(Box<thin::Options>),
    Points(Box<points::Options>),
    Ground(Box<ground::Options>),
    Merge(Box<merge::Options>),
    Info(Box<info::Options>),
    Bench(Box<bench::Options>),
    Cache(cache::Options),
    /// List what can run here, and what is missing for the GPU
    Devices,
    /// Print a shell's completions
    #[command(
        after_help = "Example:\n  gridfold completions bash > ~/.local/share/bash-completion/completions/gridfold"
    )]
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
}

fn dispatch(command: Command) -> Result<()> {
    match command {
        Command::Grid(options) => grid::run(&options),
        Command::Thin(options) => thin::run(&options),
        Command::Points(options) => points::run(&options),
        Command::Ground(options) => ground::run(&options),
        Command::Merge(options) => merge::run(&options),
        Command::Bench(options) => bench::run(&options),
        Command::Cache(options) => cache::run(&options),
        Command::Info(options) => info::run(&options),
        Command::Devices => devices::run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "gridfold", &mut script);
            terminal::print(String::from_utf8_lossy(&script))
        }
    }
}

/// The parser's messages quote arguments. `None` if this one quotes no URL that has secrets.
fn without_secrets(message: &str, arguments: &[OsString]) -> Option<String> {
    let mut clean = message.to_owned();
    for argument in arguments.iter().filter_map(|argument| argument.to_str()) {
        // A URL may follow `@`, `--option=` or `NAME=`.
        let values = argument.match_indices(['@', '=']).map(|(at, _)| &argument[at + 1..]);
        if let Some(url) = std::iter::once(argument).chain(values).find(|value| storage::is_url(value.as_ref())) {
            clean = clean.replace(url, &storage::shown(url.as_ref()).to_string_lossy());
        }
    }
    (clean != message).then_some(clean)
}

/// Runs the command with these arguments, the first of which is the program's name, and returns its exit status.
///
/// It is for a process's entry point: it takes over Ctrl-C and the panic hook.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    terminal::hide_caught_panics();
    let arguments = Vec::from_iter(arguments);
    let command = match Arguments::try_parse_from(&arguments) {
        Ok(arguments) => arguments.command,
        Err(usage) => {
            if let Some(message) = without_secrets(&usage.to_string(), &arguments) {
                terminal::say(message.trim_end());
                return usage.exit_code() as u8;
            }
            // If the stream is closed, there is nobody to tell.
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    let Err(error) = dispatch(command) else { return 0 };
    terminal::say(format_args!("error: {error}"));
    match error.kind() {
        ErrorKind::Usage => 2,
        ErrorKind::Cancelled => terminal::INTERRUPTED,
        _ => 1,
    }
}
