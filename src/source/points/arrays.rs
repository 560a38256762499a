//! Points that are already in memory, as slices or ndarray views.

use std::ops::{Deref, Range};

use ndarray::{Array1, ArrayView1, ArrayView2, ArrayViewMut1, Axis, CowArray, Ix1, s};

use super::cloud::{Borrower, StridedBorrower};
use super::{
    Batch, Cloud, Column, Dtype, Element, Filled, GpuAddress, GpuColumn, GpuPart, Part, Parts, Request, Size,
    SourceStats, Strided, spans,
};
use crate::source::crs::Crs;
use crate::util::error::{Error, Result};
use crate::util::human;

/// Named columns of equal length, borrowed or owned. Nothing is copied up front, whatever the stride.
///
/// ```
/// # use gridfold::Columns;
/// let (x, y, z) = (vec![0.5f32, 1.5], vec![0.5f32, 0.5], vec![7.0f32, 9.0]);
/// let points = Columns::xyz(&x, &y, &z)?.with("intensity", vec![120u16, 80])?;
/// assert_eq!(points.len(), 2);
/// # Ok::<(), gridfold::Error>(())
/// ```
#[derive(Default)]
pub struct Columns<'a> {
    columns: Vec<Column>,
    values: Vec<Box<dyn Values + 'a>>,
    /// For each column, where a kernel can read it, if it is on a GPU.
    addresses: Vec<Option<GpuAddress>>,
    notes: Vec<String>,
    len: usize,
    crs: Option<Crs>,
}

/// What can be a column: a slice, an array, a `Vec`, or a one-dimensional ndarray of any stride.
pub trait IntoColumn<'a> {
    /// The type of the values.
    type Element: Element;

    /// The values, still borrowed if they were.
    fn into_column(self) -> CowArray<'a, Self::Element, Ix1>;
}

macro_rules! into_column {
    ($([$($generics:tt)*] $from:ty => $through:ident),* $(,)?) => {$(
        impl<'a, T: Element, $($generics)*> IntoColumn<'a> for $from {
            type Element = T;

            fn into_column(self) -> CowArray<'a, T, Ix1> {
                $through::<T>::from(self).into()
            }
        }
    )*};
}
into_column! {
    [] &'a [T] => ArrayView1,
    [const N: usize] &'a [T; N] => ArrayView1,
    [] &'a Vec<T> => ArrayView1,
    [] &'a Array1<T> => ArrayView1,
    [] ArrayView1<'a, T> => ArrayView1,
    [] Vec<T> => Array1,
    [] Array1<T> => Array1,
}

impl<'a> Columns<'a> {
    /// No columns yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The columns `x`, `y` and `z`.
    pub fn xyz(x: impl IntoColumn<'a>, y: impl IntoColumn<'a>, z: impl IntoColumn<'a>) -> Result<Self> {
        Self::new().with("x", x)?.with("y", y)?.with("z", z)
    }

    /// An N×3 array whose rows are `x, y, z`, in either memory order.
    pub fn rows<T: Element>(points: ArrayView2<'a, T>) -> Result<Self> {
        if points.ncols() != 3 {
            return Err(Error::usage(format!("the array is {}×{}, not N×3", points.nrows(), points.ncols()))
                .help("transpose it with `.t()`, or name each of its columns with `Columns::with`"));
        }
        let column = |at| points.index_axis_move(Axis(1), at);
        Self::xyz(column(0), column(1), column(2))
    }

    /// Adds a column.
    pub fn with(self, name: &str, values: impl IntoColumn<'a>) -> Result<Self> {
        self.with_values(name, values.into_column())
    }

    /// Adds a column that is stored in a way of your own.
    pub fn with_values(mut self, name: &str, values: impl Values + 'a) -> Result<Self> {
        if self.columns.iter().any(|column| column.name() == name) {
            return Err(Error::usage(format!("there are two columns named `{name}`")));
        }
        if let Some(first) = self.columns.first()
            && values.count() != self.len
        {
            let has = human::count(values.count() as u64);
            let needs = human::count(self.len as u64);
            return Err(Error::usage("the columns differ in length")
                .because(format!("`{name}` has {has} values, but `{}` has {needs}", first.name())));
        }
        self.len = values.count();
        self.columns.push(Column::new(name, values.dtype()));
        self.values.push(Box::new(values));
        self.addresses.push(None);
        Ok(self)
    }

    /// Adds an N×k array as a vector: the columns `NAME_0` onwards, which a kernel reads as `p.NAME[c]`.
    pub fn with_vector<T: Element>(self, name: &str, values: ArrayView2<'a, T>) -> Result<Self> {
        let add = |columns: Self, at| columns.with(&format!("{name}_{at}"), values.index_axis_move(Axis(1), at));
        (0..values.ncols()).try_fold(self, add)
    }

    /// Adds a column that is at `address` on a GPU. `values` copies it to the host, for whatever reads it there.
    pub(crate) fn with_gpu_values(self, name: &str, values: impl Values + 'a, address: GpuAddress) -> Result<Self> {
        if let Some(other) = self.gpu_columns().next().filter(|other| other.ordinal != address.ordinal) {
            return Err(Error::usage(format!("the column `{name}` is on another GPU"))
                .because(format!(
                    "it is on cuda:{}, and `{}` is on cuda:{}",
                    address.ordinal, other.name, other.ordinal
                ))
                .help("move the arrays to one GPU"));
        }
        let is_aligned = address.is_aligned(values.dtype().size());
        let mut columns = self.with_values(name, values)?;
        match is_aligned {
            true => *columns.addresses.last_mut().expect("the column was just added") = Some(address),
            false => {
                columns.notes.push(format!("`{name}` is not aligned for its type, so it is read through the host"))
            }
        }
        Ok(columns)
    }

    fn gpu_columns(&self) -> impl Iterator<Item = GpuColumn> {
        self.addresses.iter().enumerate().filter_map(|(place, address)| {
            address.map(|GpuAddress { ordinal, .. }| GpuColumn {
                place,
                name: self.columns[place].name().into(),
                ordinal,
            })
        })
    }

    /// States the coordinate reference system of `x` and `y`, which outputs then carry.
    #[must_use]
    pub fn crs(self, crs: Crs) -> Self {
        Self { crs: Some(crs), ..self }
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no points.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Splits the columns behind `owner`, which is a reference or a shared pointer, into parts.
    pub(super) fn split_into_parts<'p>(
        owner: impl Deref<Target = Self> + Clone + Send + 'p,
        request: &Request,
    ) -> Parts<'p> {
        let wanted = request.columns.clone();
        Box::new(spans(owner.len as u64, request.part_points).map(move |left| {
            Ok(Box::new(Rows { owner: owner.clone(), wanted: wanted.clone(), left }) as Box<dyn Part>)
        }))
    }
}

impl Cloud for Columns<'_> {
    fn schema(&self) -> Vec<Column> {
        self.columns.clone()
    }

    fn stats(&self) -> SourceStats {
        let on_gpu = self.gpu_columns().collect();
        SourceStats {
            crs: self.crs.clone(),
            on_gpu,
            is_arrays: true,
            ..SourceStats::in_memory(Size::Exactly(self.len as u64))
        }
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }

    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        Ok(Self::split_into_parts(self, request))
    }
}

/// A column in memory, in any layout: in chunks, unaligned, or in another byte order. See [`Columns::with_values`].
pub trait Values: Send + Sync {
    /// The type that the values are given as.
    fn dtype(&self) -> Dtype;

    /// The number of values.
    fn count(&self) -> usize;

    /// The bytes of some rows, if they already lie one after another as that type, and are aligned for it.
    fn contiguous(&self, rows: Range<usize>) -> Option<&[u8]>;

    /// Writes some rows to `out`, which is aligned for the type and has just the room.
    fn copy_to(&self, rows: Range<usize>, out: &mut [u8]) -> Result<()>;

    /// Some rows, if they lie at a constant distance from each other. The rows of a matrix are then read where they are.
    #[doc(hidden)]
    fn strided(&self, _rows: Range<usize>) -> Option<Strided<'_>> {
        None
    }
}

impl<T: Element> Values for CowArray<'_, T, Ix1> {
    fn dtype(&self) -> Dtype {
        T::DTYPE
    }

    fn count(&self) -> usize {
        self.len()
    }

    fn contiguous(&self, rows: Range<usize>) -> Option<&[u8]> {
        self.as_slice().map(|all| bytemuck::cast_slice(&all[rows]))
    }

    fn copy_to(&self, rows: Range<usize>, out: &mut [u8]) -> Result<()> {
        match self.contiguous(rows.clone()) {
            Some(bytes) => out.copy_from_slice(bytes),
            None => ArrayViewMut1::from(bytemuck::cast_slice_mut::<u8, T>(out)).assign(&self.slice(s![rows])),
        }
        Ok(())
    }

    fn strided(&self, rows: Range<usize>) -> Option<Strided<'_>> {
        let stride = self.strides()[0] * size_of::<T>() as isize;
        // SAFETY: these are the array's own numbers, and the result borrows it.
        Some(unsafe { Strided::new(self.as_ptr().cast(), stride, T::DTYPE, self.len()) }?.rows(rows))
    }
}

struct Rows<Owner> {
    owner: Owner,
    wanted: Vec<usize>,
    left: Range<u64>,
}

impl<'a, Owner: Deref<Target = Columns<'a>> + Clone + Send> Part for Rows<Owner> {
    fn count(&mut self) -> Result<u64> {
        Ok(self.left.end - self.left.start)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let (start, filled) = Filled::take(&mut self.left, out);
        let rows = start as usize..start as usize + filled.points;
        for (place, &column) in self.wanted.iter().enumerate() {
            self.owner.values[column].copy_to(rows.clone(), out.raw(place, 0..filled.points))?;
        }
        Ok(filled)
    }

    fn lend(&self, take: &mut Borrower<'_>) -> Option<Result<()>> {
        let rows = self.left.start as usize..self.left.end as usize;
        let columns = self.wanted.iter().map(|&column| {
            // Anyone can implement `Values`, and what is lent is trusted for its length.
            let size = self.owner.columns[column].dtype().size();
            let is_sound =
                |bytes: &&[u8]| bytes.len() == rows.len() * size && bytes.as_ptr().addr().is_multiple_of(size);
            self.owner.values[column].contiguous(rows.clone()).filter(is_sound)
        });
        Some(take(&columns.collect::<Option<Vec<_>>>()?))
    }

    fn lend_strided(&self, take: &mut StridedBorrower<'_>) -> Option<Result<Filled>> {
        let rows = self.left.start as usize..self.left.end as usize;
        let column = |&column: &usize| {
            let is_sound = |own: &Strided<'_>| own.len == rows.len() && own.dtype == self.owner.columns[column].dtype();
            self.owner.values[column].strided(rows.clone()).filter(is_sound)
        };
        take(&self.wanted.iter().map(column).collect::<Option<Vec<_>>>()?)
    }

    fn on_gpu(&self, part_points: usize) -> Option<GpuPart<'_>> {
        let address = |&column: &usize| self.owner.addresses[column].map(|all| all.at_row(self.left.start as usize));
        let Range { start, end } = self.left;
        let owner = self.owner.clone();
        let wanted = Vec::from_iter(self.wanted.iter().copied().filter(|column| address(column).is_none()));
        let on_host = spans(end - start, part_points).map(move |span| {
            let left = start + span.start..start + span.end;
            Ok(Box::new(Rows { owner: owner.clone(), wanted: wanted.clone(), left }) as Box<dyn Part>)
        });
        Some(GpuPart {
            points: (end - start) as usize,
            addresses: self.wanted.iter().map(address).collect(),
            on_host: Box::new(on_host),
        })
    }
}
