//! `gridfold devices`.

use super::terminal;
use crate::{DeviceInfo, Result};

pub fn run() -> Result<()> {
    let describe = |DeviceInfo { name, description, problem, .. }| {
        let problem = problem.map(|problem| problem.to_string()).unwrap_or_default();
        let indented: String = problem.lines().map(|line| format!("{:8}{}\n", "", line.trim())).collect();
        format!("{name:<7} {description}\n{indented}")
    };
    terminal::print(crate::devices().into_iter().map(describe).collect::<String>())
}
