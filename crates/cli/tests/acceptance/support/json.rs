//! Shorthands for JSON that fail with the offending value in view.

use serde_json::Value;

pub trait Fields {
    fn int(&self, key: &str) -> i64;
    fn text(&self, key: &str) -> &str;
    fn list(&self, key: &str) -> &[Value];
}

impl Fields for Value {
    #[track_caller]
    fn int(&self, key: &str) -> i64 {
        let Some(number) = self[key].as_i64() else { panic!("no integer {key} in {self}") };
        number
    }

    #[track_caller]
    fn text(&self, key: &str) -> &str {
        let Some(text) = self[key].as_str() else { panic!("no string {key} in {self}") };
        text
    }

    #[track_caller]
    fn list(&self, key: &str) -> &[Value] {
        let Some(list) = self[key].as_array() else { panic!("no array {key} in {self}") };
        list
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}")))
        .collect()
}

pub fn names(rows: &[Value]) -> Vec<&str> {
    rows.iter().map(|row| row.text("name")).collect()
}

pub fn named<'a>(rows: &'a [Value], name: &str) -> Vec<&'a Value> {
    rows.iter().filter(|row| row["name"] == name).collect()
}

#[track_caller]
pub fn last_named<'a>(rows: &'a [Value], name: &str) -> &'a Value {
    let Some(row) = named(rows, name).pop() else { panic!("no {name} among {:?}", names(rows)) };
    row
}

/// Checks every field of `expected`. Objects may have more fields, at any depth; arrays may not
/// have more items.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    assert!(has(actual, &expected), "\nexpected at least: {expected}\n           actual: {actual}");
}

fn has(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => expected
            .iter()
            .all(|(key, wanted)| actual.get(key).is_some_and(|found| has(found, wanted))),
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual.iter().zip(expected).all(|(found, wanted)| has(found, wanted))
        }
        _ => actual == expected,
    }
}
