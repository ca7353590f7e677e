//! Traces as tables of columns, and SQL over them. `docs/tables.md` describes the tables.
//!
//! Each table is defined once, in `events` or `lookups`, for queries and for every export.

mod batch;
mod cells;
mod events;
mod lookups;
mod repeats;
pub mod sql;
mod table;

pub use batch::{Batch, Request};
pub use cells::{Cells, NULL, Value};
pub use repeats::Repeats;
pub use table::{Column, Kind, Part, Table};

pub static TABLES: [&Table; 11] = [
    &events::calls::TABLE,
    &events::device_ops::TABLE,
    &events::ranges::TABLE,
    &events::runtime_events::TABLE,
    &events::samples::TABLE,
    &lookups::stacks::TABLE,
    &lookups::threads::TABLE,
    &lookups::devices::TABLE,
    &lookups::queues::TABLE,
    &lookups::traces::TABLE,
    &lookups::notes::TABLE,
];

#[cfg(test)]
mod tests {
    use super::TABLES;

    #[test]
    fn the_manual_lists_each_table_with_just_its_columns() {
        let manual = include_str!("../../../docs/tables.md");
        for table in TABLES {
            let (_, rest) = manual.split_once(&format!("## `{}`\n", table.name)).expect(table.name);
            let rows =
                rest.split("\n## ").next().unwrap().lines().filter(|line| line.starts_with("| `"));
            let listed =
                rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2));
            let defined = table.columns[1..].iter().map(|column| column.name);
            assert_eq!(listed.collect::<Vec<_>>(), defined.collect::<Vec<_>>());
        }
    }
}
