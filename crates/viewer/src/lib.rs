//! The report page, as one file or from a local server. Its own code is in `page/`.

#![forbid(unsafe_code)]

mod details;
mod file;
mod http;
mod page;
mod report;
mod sections;
mod server;
mod spans;
mod table;
mod timeline;
mod tracks;

use acceltrace_analysis::Health;
use acceltrace_trace::Selection;

pub use file::{File, FileError};
pub use server::Server;

use crate::timeline::Timeline;

/// Says in words what a trace lacks.
pub type Notices = fn(&Health) -> Vec<String>;

pub struct Viewer<'a> {
    selections: &'a [Selection<'a>],
    timeline: Timeline<'a>,
    notices: Notices,
}

impl<'a> Viewer<'a> {
    /// It reads no chunk.
    pub fn new(selections: &'a [Selection<'a>], notices: Notices) -> Self {
        Self { selections, timeline: Timeline::new(selections), notices }
    }
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("every key is a string")
}
