//! What one run is: an engine, a workload, how the input comes, and under what conditions.

use super::waiting::TIMERS;
use crate::engine::{Engine, Tuning};
use crate::input::{Input, PRIMER};
use crate::options::Test;
use crate::report::{Figures, Outcome, Verdict};
use crate::servers::ROUND_TRIP;
use crate::workload::Workload;

#[derive(Clone, Copy)]
pub struct Run {
    /// The table in which it appears.
    pub test: Test,
    pub engine: Engine,
    /// For the bare client's drains, and for a peer in place of its best settings.
    pub tuning: Option<Tuning>,
    pub workload: &'static Workload,
    pub pace: Pace,
    pub setting: Setting,
}

#[derive(Clone, Copy)]
pub enum Pace {
    /// All the input is there from the start.
    Drain { rows: u64 },
    /// A backlog whose output is too sparse to show progress. It is timed whole, less a shorter one.
    Whole { rows: u64 },
    /// A few rows, each of which sets a timer.
    Timers,
    /// A few rows, and then nothing.
    Idle,
    /// A backlog, with the table locked for a while.
    Blocked { rows: u64 },
    /// The input comes while the engine runs.
    Live(Schedule),
}

/// `primer` rows wait for the engine. Then more come at `rate` a second, of which the first `warm_up` seconds do not
/// count.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub primer: u64,
    pub rate: u64,
    pub warm_up: u64,
    pub seconds: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    /// At least once, with the broker close by.
    Usual,
    ExactlyOnce {
        interval_ms: u64,
    },
    /// The engine reaches the broker through a delaying proxy.
    Distant,
}

impl Pace {
    pub fn schedule(self) -> Option<Schedule> {
        if let Self::Live(schedule) = self { Some(schedule) } else { None }
    }
}

impl Run {
    /// The input that is waiting when the engine starts.
    pub fn waiting(&self) -> Input {
        let shape = self.workload.shape;
        match self.pace {
            Pace::Drain { rows } | Pace::Whole { rows } | Pace::Blocked { rows } => Input::backlog(shape, rows),
            Pace::Timers => Input::backlog(shape, TIMERS),
            Pace::Idle => Input::backlog(shape, PRIMER),
            Pace::Live(schedule) => Input::primer(shape, schedule.primer),
        }
    }

    pub fn outcome(&self, figures: Figures, verdict: Verdict) -> Outcome {
        let engine = self.tuning.map_or(self.engine.to_string(), |tuning| format!("{} {tuning}", self.engine));
        let load = self.pace.schedule().map_or(self.waiting().rows, |schedule| schedule.rate);
        let (workload, conditions) = (self.workload.name.into(), self.conditions());
        Outcome { test: self.test, conditions, workload, engine, load, figures, verdict }
    }

    fn conditions(&self) -> Vec<String> {
        let keys =
            matches!(self.test, Test::Recovery | Test::BigState).then(|| format!("{} keys", self.waiting().rows));
        let setting = match self.setting {
            Setting::Usual => None,
            Setting::ExactlyOnce { interval_ms } => Some(format!("exactly once every {interval_ms} ms")),
            Setting::Distant => Some(format!("a broker {ROUND_TRIP:?} away")),
        };
        keys.into_iter().chain(setting).collect()
    }
}
