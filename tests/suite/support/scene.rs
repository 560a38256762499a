//! Made-up landscapes, in which it is known which points are ground.

use gridfold::Columns;

#[derive(Default)]
pub struct Scene {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    pub z: Vec<f64>,
    pub is_ground: Vec<bool>,
}

/// From 0 up to 1. Each `stream` is a sequence of its own.
pub fn random(at: u64, stream: u64) -> f64 {
    let bits = (4 * at + stream + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    ((bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 40) as f64 / f64::from(1 << 24)
}

impl Scene {
    /// A square of scattered points. From `x`, `y` and a random number, `shape` gives the ground and the height above it.
    pub fn new(side: f64, density: f64, shape: impl Fn(f64, f64, f64) -> (f64, f64)) -> Self {
        let mut scene = Self::default();
        for at in 0..(side * side * density) as u64 {
            let [x, y] = [0, 1].map(|stream| side * random(at, stream));
            let (ground, height) = shape(x, y, random(at, 2));
            scene.push([x, y, ground + height], height == 0.0);
        }
        scene
    }

    pub fn push(&mut self, [x, y, z]: [f64; 3], is_ground: bool) {
        self.x.push(x);
        self.y.push(y);
        self.z.push(z);
        self.is_ground.push(is_ground);
    }

    pub fn shift(&mut self, east: f64, north: f64) {
        self.x.iter_mut().for_each(|x| *x += east);
        self.y.iter_mut().for_each(|y| *y += north);
    }

    pub fn columns(&self) -> Columns<'_> {
        Columns::xyz(&self.x, &self.y, &self.z).unwrap()
    }
}
