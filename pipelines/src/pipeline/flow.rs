//! One query, its target, and how it runs.

use std::num::NonZero;
use std::time::Duration;

use swiftwater_engine::state::KEY_GROUPS;
use swiftwater_engine::{OnBadRow, Trigger};

use super::expectations::Expectation;
use crate::Stream;
use crate::planner::OutputMode;

/// The settings of a flow. Mistakes in them are reported when the pipeline is checked or started.
#[derive(Debug)]
pub struct Flow {
    pub(super) name: String,
    pub(super) target: String,
    pub(super) stream: Stream,
    pub(super) mode: OutputMode,
    pub(super) trigger: Trigger,
    pub(super) interval: Option<Duration>,
    pub(super) state_ttl: Option<Duration>,
    pub(super) state_memory: Option<u64>,
    pub(super) parallelism: usize,
    pub(super) on_bad_row: OnBadRow,
    pub(super) dead_letter: Option<String>,
    pub(super) expectations: Vec<Expectation>,
}

impl Flow {
    pub(super) fn new(name: String, target: String, stream: Stream, mode: OutputMode) -> Self {
        Self {
            name,
            target,
            stream,
            mode,
            trigger: Trigger::default(),
            interval: None,
            state_ttl: None,
            state_memory: None,
            parallelism: std::thread::available_parallelism().map_or(1, NonZero::get).min(KEY_GROUPS),
            on_bad_row: OnBadRow::default(),
            dead_letter: None,
            expectations: Vec::new(),
        }
    }

    /// When the flow reads. By default it reads each row as it arrives.
    pub fn trigger(&mut self, trigger: Trigger) -> &mut Self {
        self.trigger = trigger;
        self
    }

    /// The time between checkpoints, unless the trigger names one. By default 10 seconds, or the sink's own.
    pub fn interval(&mut self, interval: Duration) -> &mut Self {
        self.interval = Some(interval);
        self
    }

    /// Makes aggregates forget a group that has had no row for this long, by the clock. By default they never do.
    pub fn state_ttl(&mut self, ttl: Duration) -> &mut Self {
        self.state_ttl = Some(ttl);
        self
    }

    /// The bytes of state beyond which keys move to local disk. By default, a pipeline's stateful flows share 30% of
    /// the memory that the process may use.
    pub fn state_memory(&mut self, bytes: u64) -> &mut Self {
        self.state_memory = Some(bytes);
        self
    }

    /// The most actors in a stage. By default one for each core.
    pub fn parallelism(&mut self, actors: usize) -> &mut Self {
        self.parallelism = actors;
        self
    }

    /// What a row that cannot be decoded, computed or stored does. By default it stops the flow.
    pub fn on_bad_row(&mut self, action: OnBadRow) -> &mut Self {
        self.on_bad_row = action;
        self
    }

    /// Sends bad rows to the sink of this name, whatever [`on_bad_row`](Self::on_bad_row) says.
    pub fn dead_letter(&mut self, sink: impl Into<String>) -> &mut Self {
        self.dead_letter = Some(sink.into());
        self
    }
}
