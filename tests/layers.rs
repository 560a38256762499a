//! Imports point one way: each layer of the library uses only the layers below it.

use std::collections::BTreeSet;
use std::path::Path;

/// From the lowest to the highest. docs/architecture.md says what each is for.
const LAYERS: &[&str] = &[
    "util",
    "storage",
    "source/crs",
    "source/raster",
    "source/polygons",
    "source/points",
    "source/formats",
    "geometry",
    "program/expr",
    "program/kernel",
    "program/statistics",
    "grid",
    "plan",
    "pipeline",
    "backend/sort",
    "backend/binning",
    "backend/cpu",
    "backend/cuda",
    "engine",
    "output",
    "terrain",
    "api",
    "bench",
    "command",
];

/// The place in [`LAYERS`] of the layer that holds a module. A folder's own `mod.rs` ranks with its lowest layer.
fn rank(module: &[String]) -> Option<usize> {
    let path = module.join("/") + "/";
    let own = LAYERS.iter().rposition(|layer| path.starts_with(&format!("{layer}/")));
    own.or_else(|| LAYERS.iter().position(|layer| layer.split('/').next() == module.first().map(String::as_str)))
}

/// Every path that a `use` tree names.
fn paths_in(tree: &syn::UseTree) -> Vec<String> {
    match tree {
        syn::UseTree::Path(step) => paths_in(&step.tree).iter().map(|rest| format!("{}::{rest}", step.ident)).collect(),
        syn::UseTree::Group(group) => group.items.iter().flat_map(paths_in).collect(),
        syn::UseTree::Name(name) => vec![name.ident.to_string()],
        syn::UseTree::Rename(name) => vec![name.ident.to_string()],
        syn::UseTree::Glob(_) => vec!["*".into()],
    }
}

/// The paths in a file's imports, and those that are spelt out in its code and macros.
fn paths_used_by(source: &str) -> Vec<String> {
    let items = syn::parse_file(source).unwrap().items;
    let imported = items.iter().flat_map(|item| match item {
        syn::Item::Use(import) => paths_in(&import.tree),
        _ => Vec::new(),
    });
    let code = source.lines().map(|line| line.split("//").next().unwrap());
    let words = code.flat_map(|line| line.split(|letter: char| !(letter.is_alphanumeric() || "_:".contains(letter))));
    let spelt_out = words.filter(|word| !word.ends_with("::")).map(String::from);
    imported.chain(spelt_out).filter(|path| path.starts_with("crate::") || path.starts_with("super::")).collect()
}

/// A path as it is from the root of the crate.
fn resolve(path: &str, module: &[String]) -> Vec<String> {
    let mut steps = module.to_vec();
    for step in path.split("::") {
        match step {
            "crate" => steps.clear(),
            "super" => _ = steps.pop(),
            name => steps.push(name.into()),
        }
    }
    steps
}

/// What a module uses of the layers above its own. A name at the crate's root could be from any layer, so only the
/// highest may use one.
fn upward_paths(module: &[String], source: &str) -> BTreeSet<String> {
    let own = rank(module).unwrap_or_else(|| panic!("{module:?} is in no layer"));
    let highest = LAYERS.len() - 1;
    paths_used_by(source).into_iter().filter(|path| rank(&resolve(path, module)).unwrap_or(highest) > own).collect()
}

fn module_of(file: &Path) -> Vec<String> {
    let steps = file.with_extension("");
    steps.iter().map(|step| step.to_str().unwrap().to_owned()).filter(|step| step != "mod").collect()
}

#[test]
fn each_layer_uses_only_those_below_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut layers_met = BTreeSet::new();
    for file in glob::glob(&format!("{}/**/*.rs", root.display())).unwrap().map(Result::unwrap) {
        let module = module_of(file.strip_prefix(&root).unwrap());
        if module == ["lib"] || module == ["main"] {
            continue;
        }
        let upward = upward_paths(&module, &std::fs::read_to_string(&file).unwrap());
        assert!(upward.is_empty(), "{} uses {upward:?}, from a layer above its own", file.display());
        layers_met.extend(rank(&module));
    }
    assert_eq!(layers_met.len(), LAYERS.len(), "a layer is listed, but has no files");
}

#[test]
fn an_import_from_above_is_found_however_it_is_spelt() {
    let module = module_of(Path::new("source/points/mod.rs"));
    for source in [
        "use crate::plan::Plan;",
        "use crate::{util::human, plan};",
        "use crate::Plan;",
        "use super::formats::Files;",
        "fn open() { crate::source::formats::Files::open([\"a.las\"]); }",
    ] {
        assert_eq!(upward_paths(&module, source).len(), 1, "{source}");
    }
    assert!(upward_paths(&module, "use crate::source::crs::Crs; // unlike crate::plan").is_empty());
}
