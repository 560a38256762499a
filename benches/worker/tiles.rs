//! Makes the tiles that a benchmark needs from those that it is given.

use std::path::Path;

use serde_json::json;

use crate::Answer;

/// Rewrites a tile of point format 3 in format 1.
pub fn drop_colour(path: &Path, to: &Path) -> Answer {
    let mut reader = las::Reader::from_path(path)?;
    let mut header = las::Builder::from(reader.header().clone());
    header.point_format.has_color = false;
    header.vlrs.retain(|record| record.user_id != laz::LazVlr::USER_ID);
    let mut writer = las::Writer::from_path(to, header.into_header()?)?;
    for point in reader.read_all()?.points() {
        writer.write_point(las::Point { color: None, ..point? })?;
    }
    writer.close()?;
    Ok(json!({}))
}
