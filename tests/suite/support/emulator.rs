//! Builds tests/emulator, and puts it where the CUDA driver and NVRTC would be.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

const SOURCES: [(&str, &str); 10] = [
    ("device.h", include_str!("../../emulator/device.h")),
    ("driver.cpp", include_str!("../../emulator/driver.cpp")),
    ("fibres.h", include_str!("../../emulator/fibres.h")),
    ("memory.h", include_str!("../../emulator/memory.h")),
    ("misuse.h", include_str!("../../emulator/misuse.h")),
    ("modules.h", include_str!("../../emulator/modules.h")),
    ("nvrtc.cpp", include_str!("../../emulator/nvrtc.cpp")),
    ("settings.h", include_str!("../../emulator/settings.h")),
    ("streams.h", include_str!("../../emulator/streams.h")),
    ("warps.h", include_str!("../../emulator/warps.h")),
];

/// Where its libraries are. `None` on a machine that cannot build them.
pub fn folder() -> Option<&'static Path> {
    static FOLDER: OnceLock<Option<PathBuf>> = OnceLock::new();
    FOLDER.get_or_init(install).as_deref()
}

fn install() -> Option<PathBuf> {
    if !cfg!(target_os = "linux") || Command::new("c++").arg("--version").output().is_err() {
        return None;
    }
    let mut hasher = DefaultHasher::new();
    SOURCES.hash(&mut hasher);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("emulator-{:x}", hasher.finish()));
    fs::create_dir_all(&folder).unwrap();
    let lock = fs::File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    if !folder.join("built").exists() {
        SOURCES.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
        for (source, library) in [("driver.cpp", "libcuda.so.1"), ("nvrtc.cpp", "libnvrtc.so.12")] {
            let mut compile = Command::new("c++");
            compile.args(["-std=c++17", "-O2", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", source, "-o", library, "-ldl"]);
            compile.arg(format!("-Wl,-soname,{library}")).arg(format!("-DFOLDER=\"{}\"", folder.display()));
            assert!(compile.current_dir(&folder).status().unwrap().success());
        }
        fs::write(folder.join("built"), "").unwrap();
    }
    // SAFETY: only Rust reads these variables, and it does so under a lock. The library is our own.
    unsafe {
        std::env::set_var("GRIDFOLD_NVRTC", &folder);
        std::env::set_var("GRIDFOLD_SETTINGS", folder.join("no settings"));
        std::env::set_var("GRIDFOLD_CACHE", folder.join("cache"));
        // Once loaded, it answers to its bare name, ahead of any real driver.
        std::mem::forget(libloading::Library::new(folder.join("libcuda.so.1").as_os_str()).unwrap());
    }
    Some(folder)
}
