//! The `gridfold` program.

fn main() -> std::process::ExitCode {
    gridfold::command::run(std::env::args_os()).into()
}
