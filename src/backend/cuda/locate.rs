//! Lists the places where NVRTC may be. It comes with the CUDA toolkit or in a wheel, and not with the driver.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

const VARIABLE: &str = "GRIDFOLD_NVRTC";

#[cfg(not(windows))]
const NAMES: [&str; 3] = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"];
#[cfg(windows)]
const NAMES: [&str; 3] = ["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll"];

/// The folders to search within a toolkit, a conda environment or a Python installation.
const FOLDERS: [&str; 8] = [
    "lib64",
    "lib",
    "bin",
    "bin/x64",
    "lib/python3*/*-packages/nvidia/cu*/lib",
    "local/lib/python3*/*-packages/nvidia/cu*/lib",
    "Lib/site-packages/nvidia/cu*/bin",
    "Lib/site-packages/nvidia/cu*/bin/x86_64",
];

static ADDED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Looks for NVRTC in this folder before the usual places. `GRIDFOLD_NVRTC` still overrides them all.
pub fn search_for_nvrtc_in(folder: impl Into<PathBuf>) {
    ADDED.lock().unwrap_or_else(PoisonError::into_inner).push(folder.into());
}

/// Files to try, best first. A bare name is left to the system's own search.
pub(super) fn candidates() -> Box<dyn Iterator<Item = PathBuf>> {
    let within = |folder: PathBuf| NAMES.map(|name| folder.join(name)).into_iter().filter(|path| path.is_file());
    if let Some(chosen) = chosen() {
        return if chosen.is_dir() { Box::new(within(chosen)) } else { Box::new(std::iter::once(chosen)) };
    }
    let variables = ["VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"];
    let named = variables.into_iter().filter_map(env::var_os).map(PathBuf::from);
    let own = env::current_exe().ok().and_then(|program| Some(program.parent()?.parent()?.to_owned()));
    let user = dirs::home_dir().map(|home| home.join(".local"));
    let roots = named.chain(own).chain(user).chain(["/usr/local/cuda", "/opt/cuda", "/usr"].map(PathBuf::from));
    let folders = roots.flat_map(|root| FOLDERS.into_iter().flat_map(move |folder| matching(&root, folder)));
    let added = ADDED.lock().unwrap_or_else(PoisonError::into_inner).clone();
    Box::new(added.into_iter().flat_map(within).chain(NAMES.map(PathBuf::from)).chain(folders.flat_map(within)))
}

/// The library of built-in headers that lies beside an NVRTC.
pub(super) fn builtins_beside(nvrtc: &Path) -> Vec<PathBuf> {
    let Some(folder) = nvrtc.parent().filter(|folder| !folder.as_os_str().is_empty()) else { return Vec::new() };
    let patterns = ["libnvrtc-builtins.so.*", "nvrtc-builtins64_*.dll"];
    patterns.into_iter().flat_map(|pattern| matching(folder, pattern)).collect()
}

/// How to get an NVRTC for a driver of this major version. Version 12 of NVRTC suits later drivers too, and more cards
/// than 13 does.
pub(super) fn remedy(driver: i32) -> String {
    let major = driver.clamp(11, 12);
    match chosen() {
        Some(path) => format!("{VARIABLE} is {}; unset it, or point it to {} or its folder", path.display(), NAMES[1]),
        None => format!(
            "run `pip install nvidia-cuda-nvrtc-cu{major}`, install the CUDA toolkit, or set {VARIABLE} to its folder"
        ),
    }
}

fn chosen() -> Option<PathBuf> {
    env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn matching(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&root.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten().collect()
}
