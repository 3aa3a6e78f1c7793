//! What a preview has read, which tells when to end it and why it has too few rows.

use std::time::Duration;

use swiftwater_engine::progress::{FlowEvent, Listener, Progress};
use swiftwater_engine::time::format_duration;
use tokio::sync::mpsc::UnboundedSender;

use super::catch::Caught;

/// Passes on each period's report, or `None` for an idle one.
pub struct Periods(pub UnboundedSender<Option<Progress>>);

impl Listener for Periods {
    fn on_progress(&self, progress: &Progress) {
        self.0.send(Some(progress.clone())).ok();
    }

    fn on_idle(&self, _: &FlowEvent) {
        self.0.send(None).ok();
    }
}

#[derive(Default)]
pub struct Reading {
    sources: Vec<String>,
    rows: u64,
    last: Option<Progress>,
    /// In a row, up to now.
    pub idle_periods: u32,
}

impl Reading {
    pub fn of(sources: Vec<String>) -> Self {
        Self { sources, ..Self::default() }
    }

    pub fn add(&mut self, period: Option<Progress>) {
        let Some(progress) = period else { return self.idle_periods += 1 };
        self.rows += progress.num_input_rows;
        (self.last, self.idle_periods) = (Some(progress), 0);
    }

    pub fn explain(&self, caught: &Caught, timeout: Duration) -> String {
        let heading = if caught.row_count == 0 { "no rows" } else { "no more rows" };
        let troubles = self.last.iter().flat_map(|last| last.troubles.clone());
        let reasons = [self.input(timeout)].into_iter().chain(self.losses(caught)).chain(troubles);
        format!("{heading}: {}", reasons.collect::<Vec<_>>().join("; "))
    }

    fn input(&self, timeout: Duration) -> String {
        let (sources, timeout) = (self.sources.join(" and "), format_duration(timeout));
        let last = self.last.iter().flat_map(|last| &last.sources);
        let began_past_messages = last.flat_map(|source| source.end_offset.iter()).any(|(_, _, offset)| offset > 0);
        match (self.rows, self.last.as_ref().and_then(Progress::lag)) {
            (rows, Some(lag @ 1..)) => format!("the {timeout} were up with {rows} read and {lag} still to read"),
            (0, _) if began_past_messages => format!(
                "nothing new came from {sources} within {timeout}; \
                 to read what it already holds, start it earlier, as `startingOffsets = \"earliest\"` does for Kafka"
            ),
            (0, _) => format!("{sources} is empty, and nothing came within {timeout}"),
            (rows, _) => format!("read {rows} from {sources}, which was all that had come by the end"),
        }
    }

    /// What became of the rows that were read.
    fn losses(&self, caught: &Caught) -> Vec<String> {
        let mut losses = Vec::from_iter((caught.bad_row_count > 0).then(|| format!("{} bad", caught.bad_row_count)));
        let Some(last) = &self.last else { return losses };
        if caught.row_count > 0 || self.rows <= caught.bad_row_count {
            return losses;
        }
        let holds_rows = last.state_operators.iter().any(|state| state.num_rows_total > 0);
        let time = last.event_time.as_ref().map(|time| (time.watermark, time.held_by.as_ref()));
        losses.push(match time {
            _ if !holds_rows => "the query's filters and joins let none through".to_owned(),
            Some((None, Some(partition))) => {
                format!("no window can close, since there is no watermark until {partition} has a row or is idle")
            }
            Some((Some(mark), _)) => format!("rows wait in the query's state, and the watermark is only at {mark}"),
            _ => "the query keeps them in its state, and has let none through so far".to_owned(),
        });
        losses
    }
}
