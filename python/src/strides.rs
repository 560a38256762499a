//! The layout of an array of any dimensions, read in row-major order.

#[derive(Clone, Copy)]
pub struct Dimension {
    pub len: usize,
    /// In bytes.
    pub stride: isize,
}

/// An array as runs of evenly spaced values. One that is contiguous, or a slice of one along its last axis, is one run.
pub struct Runs {
    pub run: Dimension,
    /// The dimensions that the runs are laid out in, innermost first.
    pub outer: Vec<Dimension>,
}

impl Runs {
    /// `size` is the bytes of one value.
    pub fn new(shape: &[usize], strides: &[isize], size: usize) -> Self {
        let mut runs = Self { run: Dimension { len: 1, stride: size as isize }, outer: Vec::new() };
        if shape.contains(&0) {
            runs.run.len = 0;
            return runs;
        }
        for (&len, &stride) in shape.iter().zip(strides).rev().filter(|&(&len, _)| len > 1) {
            let inner = runs.outer.last_mut().unwrap_or(&mut runs.run);
            if inner.len == 1 {
                *inner = Dimension { len, stride };
            } else if stride == inner.stride * inner.len as isize {
                inner.len *= len;
            } else {
                runs.outer.push(Dimension { len, stride });
            }
        }
        runs
    }

    /// How many bytes after the first value this one lies.
    pub fn offset(&self, value: usize) -> isize {
        let mut offset = 0;
        let mut rest = value;
        for Dimension { len, stride } in std::iter::once(&self.run).chain(&self.outer) {
            offset += (rest % len) as isize * stride;
            rest /= len;
        }
        offset
    }
}
