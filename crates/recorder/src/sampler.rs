//! `--device-sample`: has the device timed only in windows, and writes down the stretches between.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use acceltrace_ring::Control;
use acceltrace_trace::{Tables, Ticks};

/// Long enough for a few steps of a job, and for switching a vendor's timing on to be worth it.
const WINDOW: Duration = Duration::from_millis(200);

pub struct Sampler {
    /// The mean length of the stretch between two windows.
    between: Duration,
    due: Instant,
    untimed_since: Option<Ticks>,
}

impl Sampler {
    /// It starts in a window, so that a short program is timed too.
    pub fn new(percent: f64) -> Self {
        let between = WINDOW.mul_f64((100.0 - percent) / percent);
        Self { between, due: Instant::now() + WINDOW, untimed_since: None }
    }

    /// Switches if it is time to, and says how long it will stay as it is.
    pub fn step(&mut self, control: &Control, tables: &mut Tables) -> Duration {
        let now = Instant::now();
        if self.due <= now {
            let (since, ticks) =
                (self.untimed_since.take(), Ticks(control.settings().clock.ticks()));
            control.set_timing(since.is_some());
            tables.untimed.insert(since.unwrap_or(ticks), since.map(|_| ticks));
            self.due = now + if since.is_some() { WINDOW } else { self.uneven_stretch() };
            self.untimed_since = since.is_none().then_some(ticks);
        }
        self.due - now
    }

    /// Even stretches could fall in step with the job, and show the same part of it each time.
    fn uneven_stretch(&self) -> Duration {
        let chance = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
        self.between.mul_f64(0.5 + chance)
    }
}
