//! Reads GDAL's metadata for a raster, from the TIFF's own tags and from the `.aux.xml` file beside it. Where they
//! differ the `.aux.xml` file wins, as in GDAL.

use std::path::Path;

use roxmltree::{Document, Node};
use tiff_reader::Ifd;

use super::geotiff::text_tag;
use super::tiff_file::sidecar;
use crate::source::crs::Crs;
use crate::storage::{self, Companion};
use crate::util::error::{Error, Result};
use crate::util::text;

const GDAL_METADATA: u16 = 42112;
const GDAL_NODATA: u16 = 42113;

#[derive(Default)]
pub(super) struct Metadata {
    pub bands: Vec<BandMetadata>,
    pub crs: Option<Crs>,
    /// GDAL's six numbers: the west edge, two steps along x, the north edge, and two steps along y.
    pub transform: Vec<f64>,
    /// As [`Companion::Withheld`], of the `.aux.xml` file.
    pub is_sidecar_withheld: bool,
}

#[derive(Clone, Default)]
pub(super) struct BandMetadata {
    pub name: Option<String>,
    pub nodata: Option<f64>,
    pub scale: Option<f64>,
    pub offset: Option<f64>,
    pub is_alpha: bool,
}

impl Metadata {
    pub(super) fn read(path: &Path, image: &Ifd) -> Result<Self> {
        let nodata = text_tag(image, GDAL_NODATA).and_then(|text| text.trim().parse().ok());
        let bands = vec![BandMetadata { nodata, ..BandMetadata::default() }; image.samples_per_pixel().into()];
        let mut metadata = Self { bands, ..Self::default() };
        let extras = image.extra_samples().unwrap_or_default();
        for (band, extra) in metadata.bands.iter_mut().rev().zip(extras.iter().rev()) {
            use tiff_reader::ExtraSample::{AssociatedAlpha, UnassociatedAlpha};
            band.is_alpha = matches!(extra, AssociatedAlpha | UnassociatedAlpha);
        }
        // Only items with a role bear on heights.
        if let Some(xml) = text_tag(image, GDAL_METADATA).filter(|xml| xml.contains("role")) {
            metadata.add_items(&parse(xml, "its GDAL metadata")?);
        }
        let path = sidecar(path, "aux.xml");
        let companion = Companion::open(&path).map_err(|error| error.reading(&path))?;
        metadata.is_sidecar_withheld = companion.is_withheld();
        if let Some(bytes) = companion.bytes().map_err(|error| error.reading(&path))? {
            metadata.add_sidecar(&parse(&text::decode(&bytes), &storage::shown(&path).to_string_lossy())?);
        }
        Ok(metadata)
    }

    /// Reads the TIFF's own metadata items, which look like `<Item sample="0" role="scale">0.01</Item>`.
    fn add_items(&mut self, document: &Document<'_>) {
        for item in document.root_element().children() {
            let band = item.attribute("sample").and_then(|sample| self.bands.get_mut(sample.parse::<usize>().ok()?));
            if let Some((band, role)) = band.zip(item.attribute("role")) {
                band.set(role, text_of(item));
            }
        }
    }

    fn add_sidecar(&mut self, document: &Document<'_>) {
        for node in document.root_element().children() {
            match node.tag_name().name() {
                "SRS" => self.crs = Crs::from_text(text_of(node)),
                "GeoTransform" => {
                    self.transform = text_of(node).split(',').filter_map(|word| word.trim().parse().ok()).collect()
                }
                "PAMRasterBand" => {
                    let number = node.attribute("band").and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
                    if let Some(band) = number.and_then(|number| self.bands.get_mut(number)) {
                        for child in node.children() {
                            band.set(child.tag_name().name(), text_of(child));
                        }
                    }
                }
                _ => {}
            }
        }
    }
}

impl BandMetadata {
    fn set(&mut self, property: &str, value: &str) {
        match property.to_ascii_lowercase().as_str() {
            "description" => self.name = Some(value.into()),
            "nodatavalue" => self.nodata = value.parse().ok(),
            "scale" => self.scale = value.parse().ok(),
            "offset" => self.offset = value.parse().ok(),
            "colorinterp" => self.is_alpha = value.eq_ignore_ascii_case("alpha"),
            _ => {}
        }
    }
}

/// `what` names the text in an error.
fn parse<'a>(xml: &'a str, what: &str) -> Result<Document<'a>> {
    Document::parse(xml.trim()).map_err(|cause| {
        Error::input(format!("{what} is not well-formed XML: {cause}"))
            .help("it may state the scale or the nodata; `gdal_translate` writes the raster again as GDAL reads it")
    })
}

fn text_of<'a>(node: Node<'a, '_>) -> &'a str {
    node.text().unwrap_or_default().trim()
}
