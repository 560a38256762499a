//! GDAL's virtual raster (VRT): a small XML file that shows the squares as the whole grid.

use std::io::{self, Write};
use std::path::{Component, Path};

use super::squares::{Square, Squares, overlap};
use crate::grid::TILE;
use crate::output::geotiff::{COLOURS, Pixels, sample_names};
use crate::output::values::EmptyCells;
use crate::source::points::Dtype;
use crate::util::error::Error;
use crate::util::text::escape_xml;

/// `files` has each square with its file's full path, and `folder` is the full path of the mosaic's own.
pub(super) fn write(
    squares: &Squares<'_>,
    files: &[(Square, &Path)],
    pixels: Pixels,
    folder: &Path,
    sink: &mut impl Write,
) -> io::Result<()> {
    let raster = &squares.whole;
    let [x, y, ..] = raster.geometry.axes() else { unreachable!("squares have two axes") };
    writeln!(sink, r#"<VRTDataset rasterXSize="{}" rasterYSize="{}">"#, x.cells(), y.cells())?;
    if let Some(crs) = &raster.crs {
        writeln!(sink, "  <SRS>{}</SRS>", escape_xml(&crs.to_text()))?;
    }
    let transform = [x.edge(0), x.cell(), 0.0, y.edge(y.cells()), 0.0, -y.cell()].map(|number| format!("{number:?}"));
    writeln!(sink, "  <GeoTransform>{}</GeoTransform>", transform.join(", "))?;

    let named = files.iter().map(|&(square, file)| Ok((square, escape_xml(&relative(file, folder)?))));
    let sources = Sources { squares, files: named.collect::<io::Result<_>>()? };
    let data_type = gdal_type(pixels.dtype());
    let names = sample_names(raster);
    let layers = names.len() / raster.bands.len();
    for (sample, name) in names.iter().enumerate() {
        writeln!(sink, r#"  <VRTRasterBand dataType="{data_type}" band="{}">"#, sample + 1)?;
        writeln!(sink, "    <Description>{}</Description>", escape_xml(name))?;
        if let Some(colour) = pixels.colours.and_then(|bands| bands.iter().position(|&band| band == sample)) {
            writeln!(sink, "    <ColorInterp>{}</ColorInterp>", COLOURS[colour])?;
        }
        write_background(raster.empty[sample / layers], pixels, sink)?;
        sources.write(&(sample + 1).to_string(), data_type, sink)?;
        writeln!(sink, "  </VRTRasterBand>")?;
    }
    if pixels.masked_bands().is_some() {
        writeln!(sink, r#"  <MaskBand><VRTRasterBand dataType="Byte">"#)?;
        sources.write("mask,1", "Byte", sink)?;
        writeln!(sink, "  </VRTRasterBand></MaskBand>")?;
    }
    writeln!(sink, "</VRTDataset>")
}

/// Where no square is, GDAL gives the band's nodata. So a band whose `empty` cells have another value, as a count's do,
/// states that value and hides it from readers.
fn write_background(empty: f64, pixels: Pixels, sink: &mut impl Write) -> io::Result<()> {
    let dtype = pixels.dtype();
    let is_nodata = empty.is_nan() || pixels.is_taken_for_nodata(empty);
    if let Some(nodata) = pixels.empty_cells.nodata(dtype).filter(|_| is_nodata) {
        return writeln!(sink, "    <NoDataValue>{nodata}</NoDataValue>");
    }
    let stored = if dtype.is_float() { empty } else { empty.round_ties_even() };
    // As an integer, NaN is written as zero.
    let text = EmptyCells::Marked(stored).nodata(dtype).unwrap_or_default();
    writeln!(sink, "    <NoDataValue>{text}</NoDataValue><HideNoDataValue>1</HideNoDataValue>")
}

struct Sources<'a> {
    squares: &'a Squares<'a>,
    /// The paths are relative, and escaped.
    files: Vec<(Square, String)>,
}

impl Sources<'_> {
    /// Places one band of every square. Their properties are stated, so GDAL opens only the squares that it reads.
    fn write(&self, band: &str, data_type: &str, sink: &mut impl Write) -> io::Result<()> {
        let lattice = self.squares.lattice;
        let [width, height] = lattice.side;
        let shape = self.squares.whole.geometry.shape();
        for (square, path) in &self.files {
            let [left, top] = lattice.start(*square);
            let columns = overlap(left, width, shape[0]);
            let rows = overlap(top, height, shape[1]);
            let size = format!(r#"xSize="{}" ySize="{}""#, columns.len(), rows.len());
            writeln!(
                sink,
                r#"    <SimpleSource>
      <SourceFilename relativeToVRT="1">{path}</SourceFilename>
      <SourceBand>{band}</SourceBand>
      <SourceProperties RasterXSize="{width}" RasterYSize="{height}" DataType="{data_type}" BlockXSize="{TILE}" BlockYSize="{TILE}"/>
      <SrcRect xOff="{}" yOff="{}" {size}/>
      <DstRect xOff="{}" yOff="{}" {size}/>
    </SimpleSource>"#,
                columns.start as isize - left,
                rows.start as isize - top,
                columns.start,
                rows.start,
            )?;
        }
        Ok(())
    }
}

/// The way from a folder to a file, with `/` between its steps. Neither path has links or `..`.
fn relative(file: &Path, folder: &Path) -> io::Result<String> {
    let shared = file.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    let steps: Option<Vec<_>> =
        up.chain(file.components().skip(shared)).map(|step| step.as_os_str().to_str()).collect();
    match steps.map(|steps| steps.join("/")).filter(|path| shared > 0 && !path.contains(char::is_control)) {
        // GDAL would drop a leading space, and take a name with a colon for an address.
        Some(path) if path.starts_with([' ', '\\']) || path.contains(':') => Ok(format!("./{path}")),
        Some(path) => Ok(path),
        None => {
            let error = Error::usage(format!("a VRT cannot name {}", file.display()));
            Err(io::Error::other(error.help("give the squares names of plain text, on the mosaic's own drive")))
        }
    }
}

fn gdal_type(dtype: Dtype) -> &'static str {
    match dtype {
        Dtype::U8 => "Byte",
        Dtype::I8 => "Int8",
        Dtype::U16 => "UInt16",
        Dtype::I16 => "Int16",
        Dtype::U32 => "UInt32",
        Dtype::I32 => "Int32",
        Dtype::U64 => "UInt64",
        Dtype::I64 => "Int64",
        Dtype::F32 => "Float32",
        Dtype::F64 => "Float64",
    }
}
