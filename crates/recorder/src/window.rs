//! The stretches of a run that are recorded. Outside them, every call is skipped as a filtered one is.

use std::fmt;
use std::time::{Duration, Instant};

use acceltrace_ring::ControlPage;
use acceltrace_schema::builtin_apis;
use acceltrace_trace::Filter;

use crate::Keep;

#[derive(Clone, Default)]
pub struct RecordingWindow {
    /// It waits to be started.
    pub paused: bool,
    /// It runs while a range with this name is open.
    pub trigger: Option<String>,
    /// From the program's start.
    pub delay: Option<Duration>,
    /// From when it first runs.
    pub duration: Option<Duration>,
    pub max_calls: Option<u64>,
    pub keep: Option<Keep>,
    /// The percentage of the time in which the device is timed, if not all of it.
    pub device_sample: Option<f64>,
}

/// As the options that leave calls out, each with a space before it.
impl fmt::Display for RecordingWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.paused { " --paused" } else { "" })?;
        self.trigger.as_ref().map_or(Ok(()), |name| write!(f, " --trigger {name}"))?;
        self.delay.map_or(Ok(()), |delay| write!(f, " --delay {delay:?}"))?;
        self.duration.map_or(Ok(()), |duration| write!(f, " --duration {duration:?}"))?;
        self.max_calls.map_or(Ok(()), |calls| write!(f, " --max-calls {calls}"))
    }
}

/// Opens and closes the window by the clock and the count of calls.
pub struct Shutter {
    duration: Option<Duration>,
    has_opened: bool,
    /// When it next moves.
    due: Option<Instant>,
}

impl Shutter {
    pub fn new(window: &RecordingWindow, filter: &Filter, control: &ControlPage) -> Self {
        if *filter != Filter::default() {
            let functions = builtin_apis().flat_map(|api| &api.functions);
            let filtered = functions.filter(|it| !filter.keeps_function(it)).map(|it| it.id.0);
            control.skip_only(&filtered.collect::<Vec<_>>());
        }
        window.trigger.iter().for_each(|name| control.set_trigger(name.as_bytes()));
        if window.paused {
            control.follow_profiler_calls();
        }
        let delay = window.delay.filter(|delay| !delay.is_zero());
        control.set_paused(window.paused || window.trigger.is_some() || delay.is_some());
        let due = delay.and_then(|delay| Instant::now().checked_add(delay));
        let mut shutter = Self { duration: window.duration, has_opened: false, due };
        shutter.step(control, false);
        shutter
    }

    /// Moves if it is time to, and says how long it will stay as it is.
    pub fn step(&mut self, control: &ControlPage, has_enough_calls: bool) -> Duration {
        let now = Instant::now();
        let is_due = self.due.is_some_and(|due| due <= now);
        if !self.has_opened {
            if is_due {
                control.set_paused(false);
            }
            // Something else may have opened it, and even closed it again.
            if control.flips() != 1 {
                self.has_opened = true;
                self.due = self.duration.and_then(|duration| now.checked_add(duration));
            }
        } else if is_due || has_enough_calls {
            control.seal();
            self.due = None;
        }
        self.due.map_or(Duration::MAX, |due| due - now)
    }
}
