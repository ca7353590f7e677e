//! Which of a query's conditions a table takes on. SQLite checks them again, so giving it too
//! many rows is never wrong.

use std::ops::RangeInclusive;

use rusqlite::types::ValueRef;
use rusqlite::vtab::IndexConstraintOp::*;
use rusqlite::vtab::{IndexInfo, Values};

use crate::{Kind, Request, Table, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    Equal(usize),
    StartsFrom,
    StartsUpTo,
}

#[derive(PartialEq)]
pub struct Plan {
    pub columns: u64,
    /// In the order of the values that SQLite then passes.
    pub conditions: Vec<Condition>,
    /// Rows have to come in the order of their names.
    pub by_name: bool,
}

/// A plan's conditions, with their values.
pub struct Wanted<'a> {
    pub starts: RangeInclusive<u64>,
    /// `None` for a value of another type than its column, which SQLite has rules of its own for.
    pub equal: Vec<(usize, Option<Value<'a>>)>,
}

impl Plan {
    /// `share` is the table's size against the largest one's.
    pub fn choose(
        table: &Table,
        rows: usize,
        share: f64,
        compares_bytes: bool,
        info: &mut IndexInfo,
    ) -> Self {
        let (start, mut taken) = (table.column("start_ns"), Vec::new());
        for (place, constraint) in info.constraints().enumerate() {
            let Ok(column) = usize::try_from(constraint.column()) else { continue };
            let condition = match constraint.operator() {
                _ if !constraint.is_usable() => continue,
                SQLITE_INDEX_CONSTRAINT_EQ
                    if compares_bytes || table.columns[column].kind != Kind::Text =>
                {
                    Condition::Equal(column)
                }
                _ if Some(column) != start => continue,
                SQLITE_INDEX_CONSTRAINT_GT | SQLITE_INDEX_CONSTRAINT_GE => Condition::StartsFrom,
                SQLITE_INDEX_CONSTRAINT_LT | SQLITE_INDEX_CONSTRAINT_LE => Condition::StartsUpTo,
                _ => continue,
            };
            taken.push((place, condition));
        }
        for (number, (place, _)) in (1..).zip(&taken) {
            info.constraint_usage(*place).set_argv_index(number);
        }
        // The looked-up side of a join is held in memory, so a lookup costs less in a small table.
        let rows = rows.max(1000) as f64;
        let found = if taken.is_empty() {
            rows
        } else {
            rows * share.max(1e-3) / 2f64.powi(taken.len() as i32)
        };
        info.set_estimated_cost(found);
        info.set_estimated_rows((rows / 2f64.powi(taken.len() as i32)) as i64 + 1);

        let orders: Vec<_> =
            info.order_bys().map(|by| (by.column(), by.is_order_by_desc())).collect();
        let by_name = table.frames.is_some()
            && table.column("name").is_some_and(|name| orders == [(name as i32, false)]);
        info.set_order_by_consumed(by_name);
        let conditions = taken.into_iter().map(|(_, condition)| condition).collect();
        Self { columns: info.col_used(), conditions, by_name }
    }

    pub fn with<'a>(&self, table: &Table, values: &'a Values) -> Wanted<'a> {
        let (mut from, mut to, mut equal) = (0, u64::MAX, Vec::new());
        for (&condition, value) in self.conditions.iter().zip(values) {
            let (low, high) = match value {
                ValueRef::Integer(time) => (time.max(0) as u64, time.max(0) as u64),
                ValueRef::Real(time) => (time.floor() as u64, time.ceil() as u64),
                ValueRef::Null => (u64::MAX, 0),
                _ => (0, u64::MAX),
            };
            match condition {
                Condition::StartsFrom => from = from.max(low),
                Condition::StartsUpTo => to = to.min(high),
                Condition::Equal(column) => {
                    if table.column("start_ns") == Some(column) {
                        (from, to) = (from.max(low), to.min(high));
                    }
                    equal.push((column, as_kind(table.columns[column].kind, value)));
                }
            }
        }
        Wanted { starts: from..=to, equal }
    }

    pub fn request(&self, table: &Table, wanted: &Wanted) -> Request {
        let names = wanted.equal.iter().find_map(|&(column, value)| match value {
            Some(Value::Text(name)) if table.column("name") == Some(column) => {
                Some([name.to_owned()].into_iter().collect())
            }
            _ => None,
        });
        Request { columns: self.columns, starts: wanted.starts.clone(), names, row_ids: true }
    }
}

fn as_kind(kind: Kind, value: ValueRef<'_>) -> Option<Value<'_>> {
    match (kind, super::value_of(value).ok()?) {
        (Kind::Integer | Kind::Boolean, Value::Real(real)) => Some(Value::Integer(real as i64)),
        (Kind::Real, Value::Integer(integer)) => Some(Value::Real(integer as f64)),
        (_, value @ Value::Null)
        | (Kind::Integer | Kind::Boolean, value @ Value::Integer(_))
        | (Kind::Real, value @ Value::Real(_))
        | (Kind::Text, value @ Value::Text(_)) => Some(value),
        _ => None,
    }
}
