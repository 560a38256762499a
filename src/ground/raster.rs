//! Reads one band of a GeoTIFF, and interpolates in it.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use tiff::TiffError;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;

use crate::crs::{Crs, GeoKeys};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{self, Pages};
use crate::{human, naming};

const GDAL_METADATA: u16 = 42112;

/// The names by which a band is known to be the ground, in a file that has several.
const GROUND_NAMES: [&str; 4] = ["dtm", "ground", "terrain", "dem"];

type Tiff = Decoder<BufReader<File>>;

pub(super) struct Raster {
    pub crs: Option<Crs>,
    /// Which band was read, if there was a choice.
    pub chosen: Option<String>,
    width: usize,
    height: usize,
    /// The west and north edges, and a cell's size along each.
    corner: [f64; 2],
    cell: [f64; 2],
    /// `f64`, the north row first, with NaN for no value.
    values: Pages,
}

fn not_understood(cause: TiffError) -> Error {
    Error::input(cause)
        .help("the ground must be a GeoTIFF; `gdal_translate -co COMPRESS=DEFLATE` makes one of any raster")
}

impl Raster {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::input(cause).help("check the name"))?;
        let mut limits = Limits::default();
        // A file can be one strip.
        (limits.decoding_buffer_size, limits.intermediate_buffer_size) =
            (host::available_memory() as usize / 4, usize::MAX);
        let mut tiff = Decoder::new(BufReader::new(file)).map_err(not_understood)?.with_limits(limits);
        let (width, height) =
            tiff.dimensions().map(|(width, height)| (width as usize, height as usize)).map_err(not_understood)?;
        let bytes = width.saturating_mul(height).saturating_mul(8);
        if bytes as u64 > host::available_memory() {
            return Err(Error::new(ErrorKind::Memory, format!("it takes {} in memory", human::bytes(bytes as u64)))
                .help("use a ground with larger cells"));
        }
        refuse_pictures(&mut tiff)?;
        let directory = tiff.get_tag_u16_vec(Tag::GeoKeyDirectoryTag).unwrap_or_default();
        let (corner, cell) = place(&mut tiff, &directory)?;
        let doubles = tiff.get_tag_f64_vec(Tag::GeoDoubleParamsTag).unwrap_or_default();
        let text = tiff.get_tag_ascii_string(Tag::GeoAsciiParamsTag).unwrap_or_default();
        let crs = GeoKeys::parse(bytemuck::cast_slice(&directory), bytemuck::cast_slice(&doubles), text.as_bytes())
            .map(Crs::from_keys);
        let notes = tiff.get_tag_ascii_string(Tag::Unknown(GDAL_METADATA)).unwrap_or_default();
        let bands = tiff.get_tag_u32(Tag::SamplesPerPixel).unwrap_or(1).min(u16::MAX.into()) as usize;
        let name = |band| stated(&notes, band, "description");
        let is_ground = |&band: &usize| name(band).is_some_and(|name| GROUND_NAMES.contains(&&*naming::plain(name)));
        let band = (0..bands).find(is_ground).unwrap_or(0);
        let named = name(band).map(|name| format!(" (`{name}`)")).unwrap_or_default();
        let chosen = (bands > 1).then(|| format!("band {} of {bands}{named}", band + 1));
        let mut raster = Self { crs, chosen, width, height, corner, cell, values: Pages::zeroed(bytes)? };
        raster.read_values(&mut tiff, &notes, band).map_err(not_understood)?;
        refuse_mask(&mut tiff).map(|()| raster)
    }

    fn read_values(&mut self, tiff: &mut Tiff, notes: &str, band: usize) -> std::result::Result<(), TiffError> {
        let nodata: f64 = tiff
            .get_tag_ascii_string(Tag::GdalNodata)
            .ok()
            .and_then(|text| text.trim().parse().ok())
            .unwrap_or(f64::NAN);
        let number = |role| stated(notes, band, role).and_then(|text| text.parse().ok());
        let (scale, offset) = (number("scale").unwrap_or(1.0), number("offset").unwrap_or(0.0));
        let lengths =
            tiff.get_tag_u64_vec(Tag::TileByteCounts).or_else(|_| tiff.get_tag_u64_vec(Tag::StripByteCounts))?;
        let (chunk_width, chunk_height) = tiff.chunk_dimensions();
        let across = self.width.div_ceil(chunk_width.max(1) as usize);
        let chunks = across * self.height.div_ceil(chunk_height.max(1) as usize);
        let bands_lie_apart = tiff.get_tag_u32(Tag::PlanarConfiguration).is_ok_and(|layout| layout == 2);
        let (first_chunk, first_sample) = if bands_lie_apart { (band * chunks, 0) } else { (0, band) };
        for chunk in 0..chunks {
            let (columns, rows) = tiff.chunk_data_dimensions(chunk as u32);
            // A sparse file leaves out the chunks that have no values.
            let (samples, nodata) = if lengths.get(first_chunk + chunk) == Some(&0) {
                (Vec::new(), nodata)
            } else {
                widened(tiff.read_chunk((first_chunk + chunk) as u32)?, nodata)
            };
            let (left, top) = (chunk % across * chunk_width as usize, chunk / across * chunk_height as usize);
            // The decoder leaves the padding below a later band's last tiles.
            let step = if bands_lie_apart { 1 } else { samples.len() / (columns as usize * rows as usize).max(1) };
            let mut own = samples.iter().skip(first_sample).step_by(step.max(1));
            for row in top..top + rows as usize {
                let out = &mut self.values.cast_mut()[row * self.width + left..][..columns as usize];
                out.iter_mut().for_each(|out| {
                    *out = own
                        .next()
                        .copied()
                        .filter(|&value| !is_nodata(value, nodata))
                        .map_or(f64::NAN, |value| value * scale + offset)
                });
            }
        }
        Ok(())
    }

    /// NaN beyond its edges, and where no cell nearby has a value.
    pub(super) fn at(&self, x: f64, y: f64) -> f64 {
        let (across, down) = ((x - self.corner[0]) / self.cell[0], (self.corner[1] - y) / self.cell[1]);
        if !((0.0..=self.width as f64).contains(&across) && (0.0..=self.height as f64).contains(&down)) {
            return f64::NAN;
        }
        let neighbours = |place: f64, cells: usize| {
            let (below, share) = ((place - 0.5).floor(), (place - 0.5) - (place - 0.5).floor());
            [(below, 1.0 - share), (below + 1.0, share)].map(|(cell, weight)| ((cell as usize).min(cells - 1), weight))
        };
        let (values, mut sum, mut total) = (self.values.cast::<f64>(), 0.0, 0.0);
        for (row, down) in neighbours(down, self.height) {
            for (column, across) in neighbours(across, self.width) {
                let value = values[row * self.width + column];
                if !value.is_nan() {
                    (sum, total) = (sum + value * across * down, total + across * down);
                }
            }
        }
        sum / total
    }
}

/// Writers round the ends of `f32`'s range when they state one as nodata.
fn is_nodata(value: f64, nodata: f64) -> bool {
    value == nodata || value.abs() > 3.4e38 && nodata.abs() > 3.4e38
}

/// A band's description, scale or offset, from GDAL's notes.
fn stated<'a>(notes: &'a str, band: usize, role: &str) -> Option<&'a str> {
    let (band, role) = (format!(r#"sample="{band}""#), format!(r#"role="{role}""#));
    let mut items = notes.split("<Item").filter_map(|item| item.split_once('>'));
    let (_, rest) = items.find(|(tag, _)| tag.contains(&band) && tag.contains(&role))?;
    rest.split('<').next().map(str::trim)
}

/// The decoder leaves narrow samples packed, and inverts those of a picture whose zero is white.
fn refuse_pictures(tiff: &mut Tiff) -> Result<()> {
    let bits = tiff.get_tag_u16_vec(Tag::BitsPerSample).ok().and_then(|bits| bits.first().copied()).unwrap_or(1);
    let what = match tiff.get_tag_u32(Tag::PhotometricInterpretation) {
        _ if !bits.is_multiple_of(8) => format!("its values are {bits} bits wide"),
        Ok(0) => "it is a picture in which zero is white".into(),
        _ => return Ok(()),
    };
    Err(Error::input(what).help("`gdal_translate -ot Float32 -co PHOTOMETRIC=MINISBLACK` makes plain numbers of it"))
}

/// Masked cells have values that mean nothing.
fn refuse_mask(tiff: &mut Tiff) -> Result<()> {
    const MASK: u32 = 4;
    while tiff.more_images() && tiff.next_image().is_ok() {
        if tiff.get_tag_u32(Tag::NewSubfileType).is_ok_and(|kind| kind & MASK != 0) {
            return Err(Error::input("it marks its empty cells with a mask")
                .help("`gdalwarp -dstnodata nan -ot Float32` marks them with nodata instead"));
        }
    }
    Ok(())
}

/// The north-west corner and the cell size.
fn place(tiff: &mut Tiff, directory: &[u16]) -> Result<([f64; 2], [f64; 2])> {
    const PIXEL_IS_POINT: [u16; 4] = [1025, 0, 1, 2];
    let [scale, tie, matrix] = [Tag::ModelPixelScaleTag, Tag::ModelTiepointTag, Tag::ModelTransformationTag]
        .map(|tag| tiff.get_tag_f64_vec(tag).unwrap_or_default());
    let (corner, cell) = match (&scale[..], &tie[..], &matrix[..]) {
        (&[dx, dy, ..], &[column, row, _, x, y, _], _) => ([x - column * dx, y + row * dy], [dx, dy]),
        (_, _, &[dx, 0.0, _, x, 0.0, dy, _, y, ..]) => ([x, y], [dx, -dy]),
        _ => {
            return Err(Error::input("it does not say where it is, or is rotated")
                .help("use a north-up GeoTIFF, such as gridfold or gdalwarp writes"));
        }
    };
    let shift = if directory.as_chunks().0.contains(&PIXEL_IS_POINT) { 0.5 } else { 0.0 };
    Ok(([corner[0] - shift * cell[0], corner[1] + shift * cell[1]], cell))
}

/// The samples, and the nodata value as their type would hold it.
fn widened(samples: DecodingResult, nodata: f64) -> (Vec<f64>, f64) {
    macro_rules! integers {
        ($($kind:ident)*) => {
            match samples {
                $(DecodingResult::$kind(values) => (values.into_iter().map(|value| value as f64).collect(), nodata),)*
                DecodingResult::F16(values) => (values.into_iter().map(f64::from).collect(), nodata),
                DecodingResult::F32(values) => (values.into_iter().map(f64::from).collect(), (nodata as f32).into()),
                DecodingResult::F64(values) => (values, nodata),
            }
        };
    }
    integers!(U8 U16 U32 U64 I8 I16 I32 I64)
}
