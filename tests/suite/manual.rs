//! Runs the commands in the README and the manual, on few points.

use std::fs;
use std::path::Path;

use crate::support::Folder;
use crate::support::polygons::{geojson, rectangle};
use crate::support::survey::{PLAIN, Survey};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// With the inputs that the pages name.
fn folder() -> Folder {
    let (folder, survey) = (Folder::new(), Survey { format: 6, compressed: true, ..PLAIN });
    let tile = survey.write(survey.scatter(500));
    for name in ["tiles/a.laz", "tiles/b.laz", "north/a.laz", "south/a.laz", "scan.laz"] {
        folder.write(name, &tile);
    }
    let coloured = Survey { format: 7, ..survey };
    folder.write("coloured.laz", coloured.write(coloured.scatter(500)));
    let plots = geojson(&[rectangle([1000, 1000, 4000, 4000]), rectangle([3000, 3000, 9000, 6000])]).to_string();
    for name in ["site.geojson", "plots.geojson"] {
        folder.write(name, &plots);
    }
    folder.write("velodyne/0.bin", bytemuck::bytes_of(&[1.5f32, -2.5, 0.3, 0.9]));
    folder.write("dump.bin", bytemuck::bytes_of(&[1.5f64, -2.5, 0.0]));
    folder.write("examples/weighted.cu", include_str!("../../examples/weighted.cu"));
    folder
}

fn with_few_points(word: &str) -> &str {
    if word.starts_with("synthetic:") { "synthetic:30k" } else { word }
}

#[test]
fn every_command_in_the_manual_runs() {
    // The suite may run far from its source, as on a machine with a GPU.
    let root = if Path::new(ROOT).join("docs").exists() { ROOT } else { "." };
    let pages = glob::glob(&format!("{root}/docs/*.md")).unwrap().map(|path| path.unwrap());
    let mut commands = 0;
    for path in pages.chain([Path::new(root).join("README.md")]) {
        let (page, folder) = (fs::read_to_string(&path).unwrap(), folder());
        for block in blocks(&page, "sh") {
            let block = block.replace("\\\n", " ").replace("cargo run --release --", "gridfold");
            for line in block.lines().filter(|line| line.starts_with("gridfold ") || line.starts_with("echo ")) {
                let line = line.split(' ').map(with_few_points).collect::<Vec<_>>().join(" ");
                folder.run(&line.replace("gridfold bench", "gridfold bench synthetic:30k --cell 50 --device cpu"));
                commands += 1;
            }
        }
        for kernel in
            blocks(&page, "cuda").filter(|kernel| kernel.contains("void fold(") || kernel.contains("void gather("))
        {
            folder.write("page.cu", kernel);
            folder.run("gridfold grid synthetic:1k --cell 500 --kernel page.cu --device cpu -o -");
        }
    }
    assert!(commands >= 15, "{commands}");
}

#[test]
fn the_rust_in_the_manual_is_from_an_example_that_runs() {
    let unindented = |code: &str| code.lines().map(str::trim).collect::<String>();
    let example = unindented(include_str!("../../examples/04_raw_kernel.rs"));
    let quoted = Vec::from_iter(blocks(include_str!("../../docs/kernels.md"), "rust").map(unindented));
    assert!(!quoted.is_empty() && quoted.iter().all(|block| example.contains(block)), "{quoted:?}");
}
