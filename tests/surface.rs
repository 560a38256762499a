//! The public surface, against the listing in tests/surface.txt. A line that goes or changes breaks someone's program.
//!
//! After adding to the surface, run this with `GRIDFOLD_BLESS=1` and commit the new lines.

use std::collections::BTreeSet;
use std::process::Command;

use gridfold::*;
use syn::{Attribute, Fields, ImplItem, Item, TraitItem, Type, UseTree, Visibility};

fn parse(path: impl AsRef<std::path::Path>) -> Vec<Item> {
    syn::parse_file(&std::fs::read_to_string(path).unwrap()).unwrap().items
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

/// What only the Python package calls is `#[doc(hidden)]`, and is no promise.
fn is_hidden(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| attribute.meta.require_list().is_ok_and(|list| list.path.is_ident("doc")))
}

fn names_in(tree: &UseTree) -> Vec<String> {
    match tree {
        UseTree::Path(path) => names_in(&path.tree),
        UseTree::Group(group) => group.items.iter().flat_map(names_in).collect(),
        UseTree::Name(name) => vec![name.ident.to_string()],
        _ => panic!("a glob or a renaming would hide what is exported"),
    }
}

/// On one line.
fn show(item: Item) -> String {
    let text = prettyplease::unparse(&syn::File { shebang: None, attrs: Vec::new(), items: vec![item] });
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    line.replace("( ", "(").replace(", )", ")").replace(", }", " }").replace(" {}", "").replace("(mut self", "(self")
}

/// Leaves those that callers can tell.
fn tidy(attributes: &mut Vec<Attribute>) {
    attributes
        .retain(|attribute| ["derive", "non_exhaustive", "serde"].iter().any(|name| attribute.path().is_ident(name)));
}

fn name_of(kind: &Type) -> String {
    if let Type::Path(path) = kind { path.path.segments.last().unwrap().ident.to_string() } else { String::new() }
}

/// A line for an item, or one for each of its members.
fn lines(item: Item, exported: &dyn Fn(&str) -> bool) -> Vec<String> {
    let shown = |visibility: &Visibility, name: &syn::Ident| is_public(visibility) && exported(&name.to_string());
    match item {
        Item::Fn(mut function) if shown(&function.vis, &function.sig.ident) => {
            (function.attrs, function.block.stmts) = Default::default();
            vec![show(function.into())]
        }
        Item::Type(mut alias) if shown(&alias.vis, &alias.ident) => {
            alias.attrs.clear();
            vec![show(alias.into())]
        }
        Item::Struct(mut structure) if shown(&structure.vis, &structure.ident) => {
            tidy(&mut structure.attrs);
            let fields = std::mem::replace(&mut structure.fields, Fields::Unit).into_iter();
            let with = |mut field: syn::Field| {
                tidy(&mut field.attrs);
                let named = syn::FieldsNamed { brace_token: Default::default(), named: [field].into_iter().collect() };
                show(syn::ItemStruct { attrs: Vec::new(), fields: named.into(), ..structure.clone() }.into())
            };
            fields.filter(|field| is_public(&field.vis)).map(with).chain([show(structure.clone().into())]).collect()
        }
        Item::Enum(mut choice) if shown(&choice.vis, &choice.ident) => {
            tidy(&mut choice.attrs);
            let variants = std::mem::take(&mut choice.variants).into_iter();
            let with = |variant| {
                let variants = [syn::Variant { attrs: Vec::new(), ..variant }].into_iter().collect();
                show(syn::ItemEnum { attrs: Vec::new(), variants, ..choice.clone() }.into())
            };
            variants.map(with).chain([show(choice.clone().into())]).collect()
        }
        // A trait is one line, since a new member with no default breaks those who implement it.
        Item::Trait(mut contract) if shown(&contract.vis, &contract.ident) => {
            contract.attrs.clear();
            let is_hidden_default = |member: &TraitItem| matches!(member, TraitItem::Fn(function) if function.default.is_some() && is_hidden(&function.attrs));
            contract.items.retain(|member| !is_hidden_default(member));
            for member in &mut contract.items {
                match member {
                    TraitItem::Fn(function) => {
                        function.attrs.clear();
                        function.default.iter_mut().for_each(|body| *body = syn::parse_quote!({ provided }));
                    }
                    TraitItem::Const(constant) => constant.attrs.clear(),
                    TraitItem::Type(kind) => kind.attrs.clear(),
                    _ => {}
                }
            }
            vec![show(contract.into())]
        }
        Item::Impl(mut block) => {
            block.attrs.clear();
            let members = std::mem::take(&mut block.items).into_iter();
            let with = |member| match member {
                ImplItem::Fn(mut function) if is_public(&function.vis) && !is_hidden(&function.attrs) => {
                    (function.attrs, function.block.stmts) = Default::default();
                    Some(show(syn::ItemImpl { items: vec![function.into()], ..block.clone() }.into()))
                }
                _ => None,
            };
            let (ours, blanket) = (exported(&name_of(&block.self_ty)), !block.generics.params.is_empty());
            match block.trait_.as_ref().map(|(_, path, _)| path.segments.last().unwrap().ident.to_string()) {
                None if ours => members.filter_map(with).collect(),
                Some(name) if ours && PROMISED.contains(&name.as_str()) || (ours || blanket) && exported(&name) => {
                    vec![show(block.into())]
                }
                _ => Vec::new(),
            }
        }
        _ => Vec::new(),
    }
}

/// Other crates' traits that callers rely on, and the one that makes a type `Points`.
const PROMISED: [&str; 10] =
    ["Clone", "Cloud", "Debug", "Default", "Display", "Error", "FromStr", "Iterator", "PartialEq", "Serialize"];

fn library() -> BTreeSet<String> {
    let root = env!("CARGO_MANIFEST_DIR");
    let uses = |item| match item {
        Item::Use(line) if is_public(&line.vis) && !is_hidden(&line.attrs) => Some(names_in(&line.tree)),
        _ => None,
    };
    let exported: Vec<_> = parse(format!("{root}/src/lib.rs")).into_iter().filter_map(uses).flatten().collect();
    let mut listing = BTreeSet::from_iter(exported.iter().map(|name| format!("pub use {name}")));
    for path in glob::glob(&format!("{root}/src/**/*.rs")).unwrap().map(|path| path.unwrap()) {
        if path.starts_with(format!("{root}/src/command")) {
            continue;
        }
        let items = parse(&path);
        let shadows = |name: &str| {
            items.iter().any(|item| match item {
                Item::Struct(own) => own.ident == name && !is_public(&own.vis),
                Item::Trait(own) => own.ident == name && !is_public(&own.vis),
                _ => false,
            })
        };
        let exported = |name: &str| exported.iter().any(|other| other == name) && !shadows(name);
        listing.extend(items.iter().flat_map(|item| lines(item.clone(), &exported)));
    }
    listing
}

fn command() -> BTreeSet<String> {
    let help = |words: &[&str]| {
        let said = Command::new(env!("CARGO_BIN_EXE_gridfold")).args(words).arg("-h").output().unwrap().stdout;
        String::from_utf8(said).unwrap()
    };
    let all = help(&[]);
    let names = all.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let flags = |name: &str| {
        let text = help(&[name]);
        let words = text.lines().flat_map(|line| {
            line.split([' ', ','])
                .filter(|word| !word.is_empty())
                .take_while(|word| word.starts_with('-'))
                .take(2)
                .filter(move |_| line.len() - line.trim_start().len() <= 6)
        });
        words.map(|flag| format!("gridfold {name} {flag}")).collect::<Vec<_>>()
    };
    names
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .flat_map(flags)
        .collect()
}

#[test]
fn the_surface_is_as_listed() {
    let (path, found) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/surface.txt"), &library() | &command());
    if std::env::var_os("GRIDFOLD_BLESS").is_some() {
        std::fs::write(path, found.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    }
    let listed: BTreeSet<_> = std::fs::read_to_string(path).unwrap().lines().map(String::from).collect();
    assert!(found == listed, "gone: {:#?}\nnew: {:#?}", &listed - &found, &found - &listed);
}

/// No listing shows these.
const _: () = {
    const fn sent<T: Send>() {}
    const fn shared<T: Send + Sync>() {}
    sent::<(Session, Accumulator)>();
    shared::<(Job, Kernel, Map, Keep, Files, Columns<'_>, Ground, Grid, Thinned, Plan, Error, Cancel, Timeline)>();
};
