//! The columns of a user's kernel: their inputs, the types that it sees, and their places in the records of `gather`.

use super::{Kernel, Program, RecordShape, UserColumn};
use crate::source::points::Dtype;
use crate::util::error::{Error, Result};

/// One of a kernel's columns, in a program.
#[derive(Clone, Debug)]
pub(super) struct BoundColumn {
    pub name: String,
    /// One for each element of a vector.
    pub inputs: Vec<usize>,
    pub is_vector: bool,
    /// The narrowest type that holds its values.
    pub dtype: Dtype,
}

impl BoundColumn {
    /// The type that the kernel sees.
    pub(super) fn seen(&self) -> Dtype {
        if self.dtype.is_float() { Dtype::F64 } else { self.dtype }
    }
}

/// Where a kernel's columns are in a record.
#[derive(Clone, Debug)]
pub(super) struct RecordLayout {
    pub shape: RecordShape,
    /// The column that is sorted on. The key holds it.
    pub key: Option<usize>,
    /// Each of the other columns, and its offset in bytes.
    pub offsets: Vec<(usize, usize)>,
}

impl RecordLayout {
    pub(super) fn new(columns: &[BoundColumn], sort: Option<&str>, uses_index: bool) -> Self {
        let key = columns.iter().position(|column| Some(column.name.as_str()) == sort);
        let mut others = Vec::from_iter((0..columns.len()).filter(|&column| Some(column) != key));
        // With the widest first, each is aligned.
        others.sort_by_key(|&column| std::cmp::Reverse(columns[column].dtype.size()));
        let mut bytes = 0;
        let mut offsets = Vec::new();
        for column in others {
            offsets.push((column, bytes));
            bytes += columns[column].dtype.size() * columns[column].inputs.len();
        }
        // If the key is all that the kernel sees, it cannot tell in what order ties come, and they need no index.
        let column_bytes = (bytes > 0 || uses_index).then_some(bytes);
        let is_narrow = key.is_none_or(|key| columns[key].dtype.size() <= 4);
        Self { shape: RecordShape::new(is_narrow, key.is_some(), column_bytes), key, offsets }
    }
}

impl Program {
    /// Reads the kernel's columns from now on.
    pub(super) fn bind_columns(&mut self, kernel: &Kernel) -> Result<Vec<BoundColumn>> {
        let columns = kernel.declared.columns.iter().map(|column| self.bind_column(column)).collect::<Result<_>>();
        columns.map_err(|error| error.under(format!("cannot run {} on these points", kernel.name)))
    }

    fn bind_column(&mut self, column: &UserColumn) -> Result<BoundColumn> {
        let UserColumn { name, length } = column;
        let declare = |found: usize| format!("declare it as #pragma gridfold columns({name}[{found}])");
        match (*length, self.schema.vector_length(name)) {
            (None, Some(found)) => {
                return Err(Error::usage(format!("`{name}` is a vector of {found}")).help(declare(found)));
            }
            (Some(length), Some(found)) if found != length => {
                let headline = format!("`{name}` has {found} elements, and the kernel declares {length}");
                return Err(Error::usage(headline).help(declare(found)));
            }
            _ => {}
        }
        let inputs = self.vector(&column.elements())?;
        let dtype_of =
            |input: usize| if self.column(input).is_scaled() { Dtype::F64 } else { self.column(input).dtype() };
        let are_alike = inputs.iter().all(|&input| dtype_of(input) == dtype_of(inputs[0]));
        let dtype = if are_alike { dtype_of(inputs[0]) } else { Dtype::F64 };
        Ok(BoundColumn { name: name.clone(), inputs, is_vector: length.is_some(), dtype })
    }
}
