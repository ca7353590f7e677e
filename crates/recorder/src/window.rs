//! The stretch of a run that is recorded. Outside it, every call is skipped as a filtered one is.

use std::fmt;
use std::time::{Duration, Instant};

use acceltrace_ring::ControlPage;
use acceltrace_schema::builtin_apis;
use acceltrace_trace::Filter;

#[derive(Clone, Copy, Default)]
pub struct RecordingWindow {
    /// From the program's start.
    pub delay: Option<Duration>,
    pub duration: Option<Duration>,
    pub max_calls: Option<u64>,
}

/// As the options that would give it, each with a space before it.
impl fmt::Display for RecordingWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.delay.map_or(Ok(()), |delay| write!(f, " --delay {delay:?}"))?;
        self.duration.map_or(Ok(()), |duration| write!(f, " --duration {duration:?}"))?;
        self.max_calls.map_or(Ok(()), |calls| write!(f, " --max-calls {calls}"))
    }
}

/// Opens and closes the window.
pub struct Shutter {
    duration: Option<Duration>,
    /// The ids of the functions that stay skipped while it is open.
    filtered: Vec<u32>,
    is_open: bool,
    /// When it next moves.
    due: Option<Instant>,
}

impl Shutter {
    pub fn new(window: RecordingWindow, filter: &Filter, control: &ControlPage) -> Self {
        let mut filtered = Vec::new();
        if *filter != Filter::default() {
            let functions = builtin_apis().flat_map(|api| &api.functions);
            filtered.extend(functions.filter(|it| !filter.keeps_function(it)).map(|it| it.id.0));
        }
        control.skip_all();
        let due = Instant::now().checked_add(window.delay.unwrap_or_default());
        let mut shutter = Self { duration: window.duration, filtered, is_open: false, due };
        shutter.step(control, false);
        shutter
    }

    /// Moves if it is time to, and says how long it will stay as it is.
    pub fn step(&mut self, control: &ControlPage, has_enough_calls: bool) -> Duration {
        let now = Instant::now();
        let is_due = self.due.is_some_and(|due| due <= now);
        if self.is_open && (is_due || has_enough_calls) {
            control.skip_all();
            (self.is_open, self.due) = (false, None);
        } else if is_due {
            control.skip_only(&self.filtered);
            (self.is_open, self.due) =
                (true, self.duration.and_then(|duration| now.checked_add(duration)));
        }
        self.due.map_or(Duration::MAX, |due| due - now)
    }
}
