//! The C++ that surrounds a user's kernel: the definitions that kernels/user needs, and those files in their order.

use super::code::list;
use super::user_columns::{BoundColumn, RecordLayout};
use super::{Binning, Merge, Program, Stage, User};
use crate::util::kernel_files::kernel_file;

impl Program {
    /// The `Point` and `Params` that a user's kernel is given.
    pub(super) fn user_point_code(&self, binning: Binning) -> String {
        let Some(user) = &self.user else { return String::new() };
        let declared = &user.kernel.declared;
        let groups = self.sent_groups(binning);
        let mut typedefs = String::new();
        let mut columns = Vec::new();
        for (number, column) in user.columns.iter().enumerate() {
            let (dtype, value) = column_code(column, number, &groups);
            typedefs += &format!("typedef {dtype} gf_column{number};\n");
            columns.push(format!("{}, gf_column{number}, {value}", column.name));
        }
        let params = declared.params.iter().enumerate();
        let params = params.map(|(at, (name, _))| format!("{name}, double, launch.params[{at}]"));
        let tables = declared.tables.iter().zip(&user.tables);
        let tables = tables.map(|(name, at)| format!("{name}, gf::Table, launch.tables[{at}]"));
        [
            &flag("GF_USES_INDEX", user.uses_index),
            &list("GF_COLUMNS", columns.into_iter()),
            &list("GF_PARAMS", params.chain(tables)),
            kernel_file!("user/vectors.cuh"),
            &typedefs,
            kernel_file!("user/point.cuh"),
        ]
        .concat()
    }

    /// What the loop over points must know of a user's kernel, or that there is none.
    pub(super) fn user_fold_definitions(&self) -> String {
        let [x, y, z] = [0, 1, 2].map(|axis| self.reach(axis));
        let definitions = [
            format!("#define GF_REACH {x}, {y}, {z}\n"),
            flag("GF_FOLDS", self.has_stage(Stage::Fold)),
            flag("GF_GATHERS", self.has_stage(Stage::Gather)),
            flag("GF_FINISHES", self.has_stage(Stage::Finish)),
            flag("GF_REACHES_ALL", self.reaches_all()),
            flag("GF_CAN_MOVE", self.reaches_all() || x + y + z > 0),
            format!("#define GF_PRESENCE {}\n", self.user.as_ref().map_or(0, |user| user.presence)),
        ];
        let Some(user) = &self.user else { return definitions.concat() };
        let records =
            user.record.as_ref().zip(self.gathered()).map(|(layout, (buffer, _))| record_code(user, layout, buffer));
        let planes = [("GF_FOLDED", Stage::Fold), ("GF_GATHERED", Stage::Gather), ("GF_FINISHED", Stage::Finish)];
        definitions.concat()
            + &planes.map(|(name, stage)| planes_code(user, name, stage)).concat()
            + &records.unwrap_or_default()
    }

    /// The cells that a user's kernel is given, the kernel itself, and the entry points that call it for each cell.
    pub(super) fn user_kernel_code(&self) -> String {
        let Some(user) = &self.user else { return String::new() };
        let declared = &user.kernel.declared;
        let has_cell_stages = !declared.cell_stages().is_empty();
        let only_if = |condition: bool, code| if condition { code } else { "" };
        [
            &format!("#define GF_POINTS_NUMBER {}\n", user.points_number()),
            &flag("GF_USES_CENTRES", user.uses_centres),
            &flag("GF_DESCRIBES_GRID", user.kernel.asks_of_the_grid().is_some()),
            kernel_file!("user/position.cuh"),
            kernel_file!("user/cell.cuh"),
            only_if(has_cell_stages, kernel_file!("user/out.cuh")),
            only_if(declared.has(Stage::Gather), kernel_file!("user/points.cuh")),
            only_if(declared.has(Stage::Finish), kernel_file!("user/folded.cuh")),
            user.kernel.code(),
            only_if(has_cell_stages, kernel_file!("user/entry.cu")),
        ]
        .concat()
    }
}

fn flag(name: &str, value: bool) -> String {
    format!("#define {name} {}\n", u8::from(value))
}

/// The type of a member of `Point`, and its value.
fn column_code(column: &BoundColumn, number: usize, groups: &[Vec<usize>]) -> (String, String) {
    let seen = column.seen();
    let length = column.inputs.len();
    let value =
        |input: &usize| if seen.is_float() { format!("row.value{input}") } else { format!("row.stored{input}") };
    if !column.is_vector {
        return (seen.to_string(), value(&column.inputs[0]));
    }
    match groups.iter().position(|group| length > 1 && *group == column.inputs) {
        Some(group) => {
            let vector = groups[..group].iter().filter(|other| other.len() > 1).count();
            let first = format!("launch.inputs[{group}].address(row.index - launch.first_index)");
            let dtype = format!("gf::StoredVector<{seen}, {}, {length}, {number}>", column.dtype);
            (dtype, format!("{{launch.counters, {first}, launch.spacings[{vector}]}}"))
        }
        None => {
            let values = Vec::from_iter(column.inputs.iter().map(value)).join(", ");
            (format!("gf::LoadedVector<{seen}, {length}, {number}>"), format!("{{launch.counters, {{{values}}}}}"))
        }
    }
}

/// A list of the planes that one of the kernel's functions writes to.
fn planes_code(user: &User, name: &str, stage: Stage) -> String {
    let planes = user.kernel.declared.planes.iter().zip(&user.planes).zip(user.columns.len()..);
    let planes = planes.filter(|((plane, _), _)| plane.stage == stage).map(|((plane, at), number)| {
        let handle = match plane.merge {
            Merge::Add => "Adding",
            Merge::Min => "Least",
            Merge::Max => "Greatest",
            Merge::Or => "Flags",
            Merge::Pick => "Picked",
        };
        let op = plane.op().element();
        format!("{}, {at}, {op:?}, {}, {number}, {}, {handle}", plane.name, plane.length.unwrap_or(0), plane.dtype)
    });
    list(name, planes)
}

fn record_code(user: &User, layout: &RecordLayout, buffer: usize) -> String {
    let named = |column: usize| format!("{}, {}", user.columns[column].name, user.columns[column].dtype);
    let columns = layout.offsets.iter().map(|&(column, offset)| format!("{}, {offset}", named(column)));
    [
        &format!("#define GF_GATHERED_BUFFER {buffer}\n"),
        &format!("#define GF_RECORD_WORDS {}\n", layout.shape.words),
        &flag("GF_RECORD_IS_NARROW", layout.shape.is_narrow),
        &list("GF_RECORD_COLUMNS", columns),
        &list("GF_SORT_COLUMN", layout.key.into_iter().map(named)),
        kernel_file!("user/records.cuh"),
    ]
    .concat()
}
