//! Lists of tiles: STAC item collections, and QGIS's virtual point clouds (`.vpc`), which are those too.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;

use super::input::unreadable;
use super::{HEAD, Input, by_extension, text};
use crate::storage::{self, Opener};
use crate::util::error::{Error, Result};
use crate::util::naming::extension;
use crate::util::{self, json, url};

/// JSON is taken for STAC if this many of its first bytes have one of STAC's words.
const SEARCHED: usize = 1 << 20;
/// The last is for the answer to a search that found nothing.
const STAC_WORDS: [&str; 3] = ["\"stac_version\"", "\"assets\"", "\"links\""];
const AGAIN: &str = "build the list again, for example with `pdal_wrench build_vpc`";

#[derive(Default)]
pub(super) struct List {
    pub tiles: Vec<Tile>,
    /// A clause that follows the list's name.
    pub note: Option<String>,
    /// Whether its URL has a query, which the URLs of its tiles do not get.
    pub has_query: bool,
}

/// What a list says of one file.
#[derive(Clone)]
pub(super) struct Tile {
    /// A path, or a URL with any secrets.
    pub name: PathBuf,
    pub points: Option<u64>,
    /// The ranges of x, y and z, in the file's own coordinates.
    pub ranges: [Option<[f64; 2]>; 3],
}

/// A collection, or a single item.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    #[serde(rename = "type")]
    kind: Option<String>,
    features: Vec<Document>,
    assets: Option<BTreeMap<String, Asset>>,
    properties: Option<Statement>,
    links: Option<Vec<Link>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Asset {
    href: String,
    roles: Option<Vec<String>>,
    #[serde(flatten)]
    statement: Statement,
}

/// Each of these may be of the wrong type, and is then only not used.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Statement {
    #[serde(rename = "pc:count")]
    count: Value,
    /// An item's plain `bbox` is in degrees, and so says nothing of the points' coordinates.
    #[serde(rename = "proj:bbox")]
    edges: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Link {
    rel: String,
    href: String,
    method: Option<String>,
}

/// The list that an input is. `None` if it is something else.
///
/// A damaged list is not a bad file to be skipped, since it stands for many.
pub(super) fn read(input: &Input, opener: &Opener) -> Result<Option<List>> {
    if !is_list(input)? {
        return Ok(None);
    }
    read_pages(input.clone(), opener).map(Some).map_err(Error::of_machine)
}

fn is_list(input: &Input) -> Result<bool> {
    let extension = extension(&input.path);
    if extension == "vpc" {
        return Ok(true);
    }
    let is_json = || text::decoded_head(input, HEAD).is_ok_and(|head| head.trim_ascii_start().starts_with(b"{"));
    if by_extension(&extension).is_some() || input.is_remote() || !is_json() {
        return Ok(false);
    }
    let head = text::decoded_head(input, SEARCHED)?;
    Ok(STAC_WORDS.iter().any(|word| memchr::memmem::find(&head, word.as_bytes()).is_some()))
}

/// A STAC server gives a long answer in pages, each with a link to the next.
fn read_pages(mut page: Input, opener: &Opener) -> Result<List> {
    let mut list = List { has_query: page.url.as_deref().is_some_and(url::has_query), ..List::default() };
    let mut seen = HashSet::new();
    loop {
        let mut document = parse(&page)?;
        let next = document.links.take().into_iter().flatten().find(|link| link.rel == "next");
        let items =
            if document.assets.is_some() && document.features.is_empty() { vec![document] } else { document.features };
        let has_items = !items.is_empty();
        for item in items {
            let number = list.tiles.len() + 1;
            list.tiles
                .push(tile_of(item, &page).map_err(|error| error.under(format!("item {number} cannot be used")))?);
        }
        let Some(next) = next.filter(|_| has_items) else { break };
        let is_plain = next.method.is_none_or(|method| method.eq_ignore_ascii_case("GET"));
        let Some(origin) = page.origin().filter(|_| is_plain) else {
            list.note = Some("is one page of a longer list, and only its own items were read".into());
            break;
        };
        let url = storage::resolve(&origin.base, &next.href)?;
        if !seen.insert(url.clone()) {
            return Err(Error::input("its pages lead back to each other").help("save its items in one file"));
        }
        page = Input::new(&url, opener)
            .and_then(|page| page.fetched_whole(opener))
            .map_err(|error| error.reading(&url))?;
    }
    if list.tiles.is_empty() {
        return Err(Error::input("it lists no files").help("if it is a search, widen it; or else build the list again"));
    }
    Ok(list)
}

fn parse(input: &Input) -> Result<Document> {
    let mut bytes = Vec::new();
    input.unzipped()?.read_to_end(&mut bytes).map_err(unreadable)?;
    // The parser's own words can quote a value, and that may be a signed URL.
    let document: Document =
        serde_json::from_str(&json::with_null_for_nan(&util::text::decode(&bytes))).map_err(|cause| {
            let what = if cause.is_data() { "is not laid out as STAC is" } else { "is not whole and valid JSON" };
            Error::input(format!("it {what}, at line {}, column {}", cause.line(), cause.column())).help(AGAIN)
        })?;
    match document.kind.as_deref() {
        Some(kind @ ("Catalog" | "Collection")) => {
            Err(Error::input(format!("it is a STAC {kind}, which only links to items"))
                .help("give the URL of its items, or of a search"))
        }
        _ => Ok(document),
    }
}

fn tile_of(item: Document, list: &Input) -> Result<Tile> {
    let asset = asset_of_points(item.assets.unwrap_or_default())?;
    let of_item = item.properties.unwrap_or_default();
    let statements = [&asset.statement, &of_item];
    let href = asset.href.trim();
    Ok(Tile {
        name: match list.origin() {
            Some(origin) => storage::resolve(&origin.base, href)?,
            None => local_name(&list.path, href),
        },
        points: statements.iter().find_map(|statement| statement.count.as_u64()),
        ranges: statements.iter().find_map(|statement| ranges_of(&statement.edges)).unwrap_or_default(),
    })
}

/// An item may also have thumbnails, rasters, and a thinned overview of the whole survey.
fn asset_of_points(assets: BTreeMap<String, Asset>) -> Result<Asset> {
    let has_role =
        |(key, asset): &(String, Asset), role: &str| key == role || asset.roles.iter().flatten().any(|own| own == role);
    let rank = |keyed: &(String, Asset)| {
        let name = storage::shown(Path::new(keyed.1.href.split('?').next().unwrap_or_default()));
        let is_points = by_extension(&extension(&name)).is_some();
        let is_copc = name.to_string_lossy().to_lowercase().contains(".copc.");
        (is_points, has_role(keyed, "data"), keyed.0 == "data", is_copc)
    };
    let is_aside =
        |keyed: &(String, Asset)| ["overview", "thumbnail", "metadata"].iter().any(|role| has_role(keyed, role));
    let mut candidates =
        Vec::from_iter(assets.into_iter().filter(|keyed| !keyed.1.href.trim().is_empty() && !is_aside(keyed)));
    let best = candidates.iter().map(rank).max();
    candidates.retain(|keyed| Some(rank(keyed)) == best);
    match &candidates[..] {
        [] => Err(Error::input("it has no asset that names a file of points").help(AGAIN)),
        [(first, _), (second, _), ..] => {
            Err(Error::input(format!("both its `{first}` and its `{second}` may be its points"))
                .help("keep one of those assets, or name it `data`"))
        }
        [_] => Ok(candidates.remove(0).1),
    }
}

/// From the low edges and then the high ones, of two axes or three.
fn ranges_of(edges: &Value) -> Option<[Option<[f64; 2]>; 3]> {
    let edges = edges.as_array()?.iter().map(Value::as_f64).collect::<Option<Vec<_>>>()?;
    let (lows, highs) = edges.split_at(edges.len() / 2);
    let is_sound = matches!(edges.len(), 4 | 6) && lows.iter().zip(highs).all(|(low, high)| low <= high);
    is_sound.then(|| [0, 1, 2].map(|axis| Some([*lows.get(axis)?, highs[axis]])))
}

/// The file that a local list means. Some writers escape names as in a URL, and Windows writes backslashes.
fn local_name(list: &Path, href: &str) -> PathBuf {
    let spelt = match url::split(Path::new(href)) {
        // In `file:///C:/tiles`, the slash before the drive is not part of the path.
        Some((scheme, rest)) if scheme == "file" => rest.strip_prefix('/').filter(|_| cfg!(windows)).unwrap_or(rest),
        Some(_) => return href.into(),
        None => href,
    };
    let spellings = [spelt.into(), percent_decode_str(spelt).decode_utf8_lossy(), spelt.replace('\\', "/").into()];
    let beside = spellings.map(|name| list.with_file_name(name.trim_start_matches("./")));
    beside.iter().find(|path| path.exists()).unwrap_or(&beside[0]).clone()
}
