//! What the page shows, in a form that it can draw and sort without knowing what it is about.

use acceltrace_trace::short_kernel_name;
use serde::Serialize;

/// A longer table has only its first rows, and says so.
const MOST_ROWS: usize = 1000;

/// A value, with how to spell it.
#[derive(Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cell {
    Text(String),
    /// In brief, and in full.
    Name(String, String),
    Count(u64),
    Number(f64),
    Time(u64),
    /// A time on the timeline.
    Moment(u64),
    Bytes(u64),
    /// Bytes a second.
    Rate(u64),
    Share(f64),
    /// The least, the median, the 90th and 99th percentiles, and the most.
    Spread([u64; 5]),
    Severity(&'static str),
    #[serde(untagged)]
    Empty,
}

impl Cell {
    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub fn maybe(text: Option<impl ToString>) -> Self {
        text.map_or(Self::Empty, Self::text)
    }

    pub fn kernel(name: &str) -> Self {
        match short_kernel_name(name) {
            short if short == name => Self::Text(short),
            short => Self::Name(short, name.into()),
        }
    }

    pub fn sizes(sizes: Option<&[u64]>) -> Self {
        Self::maybe(
            sizes.map(|sizes| sizes.iter().map(u64::to_string).collect::<Vec<_>>().join(" × ")),
        )
    }

    pub fn share(part: u64, whole: u64) -> Self {
        Self::Share(part as f64 / whole.max(1) as f64)
    }

    pub fn rate(bytes: u64, nanos: u64) -> Self {
        if nanos == 0 {
            Self::Empty
        } else {
            Self::unless_zero(Self::Rate, (bytes as f64 * 1e9 / nanos as f64) as u64)
        }
    }

    pub fn unless_zero(cell: fn(u64) -> Self, value: u64) -> Self {
        if value == 0 { Self::Empty } else { cell(value) }
    }
}

/// Where on the timeline a row leads: to a stretch, to the next event of a name, or to that event there.
#[derive(Serialize)]
pub struct Link {
    pub stretch: Option<[u64; 2]>,
    pub name: Option<String>,
}

impl Link {
    pub fn to_name(name: &str) -> Option<Self> {
        Some(Self { stretch: None, name: Some(short_kernel_name(name)) })
    }
}

#[derive(Serialize)]
pub struct Table {
    title: String,
    columns: Vec<&'static str>,
    rows: Vec<(Vec<Cell>, Option<Link>)>,
    left_out: usize,
}

impl Table {
    /// Columns with nothing in them are left out.
    pub fn new<const N: usize>(
        title: impl Into<String>,
        columns: [&'static str; N],
        mut rows: impl Iterator<Item = ([Cell; N], Option<Link>)>,
    ) -> Self {
        let kept: Vec<_> = rows.by_ref().take(MOST_ROWS).collect();
        let is_used: [bool; N] = std::array::from_fn(|column| {
            kept.iter().any(|(cells, _)| !matches!(cells[column], Cell::Empty))
        });
        fn used<T, const N: usize>(items: [T; N], is_used: [bool; N]) -> Vec<T> {
            items
                .into_iter()
                .zip(is_used)
                .filter_map(|(item, is_used)| is_used.then_some(item))
                .collect()
        }
        Self {
            title: title.into(),
            columns: used(columns, is_used),
            rows: kept.into_iter().map(|(cells, link)| (used(cells, is_used), link)).collect(),
            left_out: rows.count(),
        }
    }
}
