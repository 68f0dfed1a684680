//! Tables of a few rows, in kubectl's style.

use comfy_table::{Table, presets};
use model::text::printable;

pub fn plain_table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    table_of(header.into(), rows.into_iter().map(Vec::from))
}

pub fn table_of(header: Vec<&str>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if header.iter().any(|title| !title.is_empty()) {
        table.set_header(header.into_iter().map(printable));
    }
    for row in rows {
        table.add_row(row.iter().map(|cell| cell.split('\n').map(printable).collect::<Vec<_>>().join("\n")));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    table.trim_fmt()
}
