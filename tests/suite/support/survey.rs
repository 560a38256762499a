//! LAS and LAZ files, written and read by the `las` crate.

use std::io::Cursor;

use las::point::{Classification, Format, ScanDirection};
use las::{Builder, Color, Point, Transform, Vector, Vlr, Writer};

#[derive(Clone)]
pub struct Survey {
    pub format: u8,
    pub compressed: bool,
    pub scale: f64,
    pub offset: f64,
    pub extra_bytes: u16,
    pub records: Vec<Vlr>,
}

pub const PLAIN: Survey =
    Survey { format: 0, compressed: false, scale: 0.01, offset: 0.0, extra_bytes: 0, records: Vec::new() };

impl Survey {
    pub fn point_format(&self) -> Format {
        Format { is_compressed: self.compressed, extra_bytes: self.extra_bytes, ..Format::new(self.format).unwrap() }
    }

    pub fn with_record(mut self, user: &str, id: u16, data: impl Into<Vec<u8>>) -> Self {
        self.records.push(Vlr { user_id: user.into(), record_id: id, description: String::new(), data: data.into() });
        self
    }

    pub fn in_system(self, epsg: u16) -> Self {
        let keys: [u16; 12] = [1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, epsg];
        self.with_record("LASF_Projection", 34735, bytemuck::bytes_of(&keys))
    }

    /// A point here, whose other fields all vary with `seed`.
    pub fn point(&self, [x, y, z]: [f64; 3], seed: u32) -> Point {
        let (format, mixed) = (self.point_format(), seed.wrapping_mul(2_654_435_761) >> 7);
        let (modern, flag) = (format.is_extended, |bit: u32| mixed >> bit & 1 == 1);
        let class = (mixed % if modern { 200 } else { 32 }) as u8;
        Point {
            x,
            y,
            z,
            intensity: mixed as u16,
            return_number: 1 + (mixed % if modern { 15 } else { 5 }) as u8,
            number_of_returns: 1 + (mixed / 3 % if modern { 15 } else { 5 }) as u8,
            scan_direction: if flag(3) { ScanDirection::LeftToRight } else { ScanDirection::RightToLeft },
            is_edge_of_flight_line: flag(4),
            classification: Classification::new(if class == 12 { 2 } else { class }).unwrap(),
            is_synthetic: flag(5),
            is_key_point: flag(6),
            is_withheld: flag(7),
            is_overlap: modern && flag(8),
            scanner_channel: if modern { (mixed / 512 % 4) as u8 } else { 0 },
            scan_angle: (mixed % 21) as f32 * 3.0 - 30.0,
            user_data: (mixed >> 3) as u8,
            point_source_id: (mixed >> 9) as u16,
            gps_time: format.has_gps_time.then_some(1e5 + f64::from(seed) / 4.0),
            color: format.has_color.then(|| Color::new(mixed as u16, (mixed >> 2) as u16, (mixed >> 4) as u16)),
            nir: format.has_nir.then_some((mixed >> 6) as u16),
            waveform: format.has_waveform.then(Default::default),
            extra_bytes: vec![seed as u8; self.extra_bytes.into()],
        }
    }

    /// `count` points that wander over 100 by 100.
    pub fn scatter(&self, count: u32) -> Vec<Point> {
        let place = |at: u32| {
            [at * 37 % 10_000, at * 91 % 9973, at * 13 % 5000].map(|hundredths| f64::from(hundredths) / 100.0)
        };
        (0..count).map(|at| self.point(place(at), at)).collect()
    }

    pub fn of(&self, places: &[[f64; 3]]) -> Vec<u8> {
        self.write((0..).zip(places).map(|(seed, &place)| self.point(place, seed)))
    }

    pub fn write(&self, points: impl IntoIterator<Item = Point>) -> Vec<u8> {
        let mut header = Builder::from((1, [0, 1, 2, 2, 3, 3].get(usize::from(self.format)).copied().unwrap_or(4)));
        let transform = Transform { scale: self.scale, offset: self.offset };
        header.transforms = Vector { x: transform, y: transform, z: transform };
        header.point_format = self.point_format();
        header.vlrs.clone_from(&self.records);
        let mut writer = Writer::new(Cursor::new(Vec::new()), header.into_header().unwrap()).unwrap();
        points.into_iter().for_each(|point| writer.write_point(point).unwrap());
        writer.into_inner().unwrap().into_inner()
    }
}

pub fn read(bytes: Vec<u8>) -> (las::Header, Vec<Point>) {
    let mut reader = las::Reader::new(Cursor::new(bytes)).unwrap();
    let points = reader.read_all().unwrap().points().map(Result::unwrap).collect();
    (reader.header().clone(), points)
}
