//! Zones as CSV.

use std::io::{self, Write};

use serde_json::Value;

use super::{ZoneTable, text_of};
use crate::output::OutputFile;
use crate::output::csv::{end_row, push_number, text_field};

pub(super) fn write(table: &ZoneTable<'_>, sink: &mut OutputFile) -> io::Result<()> {
    writeln!(sink, "{}", Vec::from_iter(table.names.iter().map(|name| text_field(name))).join(","))?;
    let mut text = Vec::new();
    for zone in 0..table.zones.count() {
        text.clear();
        for values in table.attributes() {
            match &values[zone] {
                Value::Null => {}
                Value::Number(number) => write!(text, "{number}")?,
                other => text.extend(text_field(&text_of(other)).bytes()),
            }
            text.push(b',');
        }
        table.bands().for_each(|values| push_number(&mut text, values[zone]));
        // Readers pass over a blank line, which would lose the row.
        if text == b"," {
            text = b"\"\",".into();
        }
        end_row(&mut text);
        sink.write_all(&text)?;
    }
    Ok(())
}
