//! Says in one sentence how a flow is, and what holds it back.
//!
//! The questions are asked from the gravest on: has it failed, does a system that it needs not answer, is it behind,
//! does a partition hold its watermark, does it lose many rows. The first that is answered with yes makes the sentence.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::bottleneck::{self, Bottleneck};
use super::words::{about, clip, percent, roughly};
use super::{Progress, StageKind};
use crate::Error;

/// A share of bad or late rows that is more than the odd one.
const MANY_LEFT_OUT: f64 = 0.1;
/// Fewer offsets than this may have arrived only a moment ago.
const SLIGHT_LAG: f64 = 1000.0;
const SLOW_ANSWER: Duration = Duration::from_secs(1);
const LONGEST_QUOTE: usize = 300;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnosis {
    pub health: Health,
    pub cause: Cause,
    pub sentence: String,
    /// The place, in the report's `stages`, of the one that holds the flow back.
    pub stage: Option<usize>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Health {
    /// There is no report to judge by.
    #[default]
    Unknown,
    Stopped,
    Healthy,
    /// Rows move, but late or not all of them.
    Degraded,
    /// It runs, but no row moves though some should.
    Stalled,
    /// It has failed, for good or until its restart.
    Down,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Cause {
    #[default]
    None,
    Failure,
    RestartLoop,
    Silence,
    Trouble,
    SlowSink,
    BusyOperator,
    HotKey,
    Source,
    Watermark,
    BadRows,
}

/// What a diagnosis needs beyond the report.
#[derive(Default)]
pub struct Signs {
    pub is_down: bool,
    pub fails_often: bool,
    /// Offsets that were there at the report before are still unread.
    pub has_old_lag: bool,
    /// By how many offsets a second the lag fell. 0 if that is not known.
    pub gain: f64,
    /// Its readers spent part of the period between triggers.
    pub has_rested: bool,
    /// Rows were due from the sink for the whole period, and it acknowledged none.
    pub is_sink_mute: bool,
    /// The mean from the sink's taking a row until its acknowledgement, or the whole period if it is mute.
    /// A wait for the end of an epoch is by design, and does not count.
    pub time_in_sink: Duration,
    /// The partition that holds the watermark, and by how much, unless it has given no event time at all.
    pub straggler: Option<(String, Option<Duration>)>,
}

impl Diagnosis {
    /// Of a flow that has yet to report.
    pub fn starting() -> Self {
        Self::new(Health::Unknown, Cause::None, "The flow is starting, and has yet to report.".to_owned())
    }

    /// Of a flow whose reports are overdue. An actor answers only between batches, so one that hangs stops them.
    pub fn silent(since: Duration) -> Self {
        let sentence =
            format!("The flow has not reported for {}: a step or a listener does not return.", roughly(since));
        Self::new(Health::Stalled, Cause::Silence, sentence)
    }

    /// Of a flow that has ended, cleanly or with `error`.
    pub fn ended(error: Option<&Error>) -> Self {
        let Some(error) = error else {
            return Self::new(Health::Stopped, Cause::None, "The flow has stopped cleanly.".to_owned());
        };
        let sentence = format!("The flow has failed and will not restart: {}.", clip(error.message(), LONGEST_QUOTE));
        Self::new(Health::Down, Cause::Failure, sentence)
    }

    fn new(health: Health, cause: Cause, sentence: String) -> Self {
        Self { health, cause, sentence, stage: None }
    }

    pub(crate) fn of(report: &Progress, signs: &Signs) -> Self {
        [failure, trouble, slowness, slow_answers, watermark, rows_left_out]
            .into_iter()
            .find_map(|question| question(report, signs))
            .unwrap_or_else(|| Self::new(Health::Healthy, Cause::None, all_is_well(report, signs)))
    }
}

fn failure(report: &Progress, signs: &Signs) -> Option<Diagnosis> {
    let reason = clip(&report.last_failure.as_ref()?.reason, LONGEST_QUOTE);
    let health = if signs.is_down { Health::Down } else { Health::Degraded };
    if signs.fails_often {
        let sentence = format!("The flow keeps failing, with {} restarts so far: {reason}.", report.restarts);
        return Some(Diagnosis::new(health, Cause::RestartLoop, sentence));
    }
    signs.is_down.then(|| Diagnosis::new(health, Cause::Failure, format!("The flow is down: {reason}.")))
}

fn trouble(report: &Progress, signs: &Signs) -> Option<Diagnosis> {
    if let Some(trouble) = report.troubles.first() {
        let sentence = format!("The flow is in trouble: {}.", clip(trouble, LONGEST_QUOTE));
        // Rows that are read only to wait in the sink's buffer go nowhere.
        let health = if signs.is_sink_mute { Health::Stalled } else { hindered(report) };
        return Some(Diagnosis::new(health, Cause::Trouble, sentence));
    }
    let silent = report.sources.iter().find(|source| source.latest_offset.is_none() && source.num_input_rows == 0)?;
    let sentence = format!("Source `{}` ({}) does not answer.", silent.name, silent.description);
    Some(Diagnosis::new(hindered(report), Cause::Source, sentence))
}

fn slowness(report: &Progress, signs: &Signs) -> Option<Diagnosis> {
    let lag = report.lag().unwrap_or(0);
    let is_lagging = signs.has_old_lag || lag as f64 > report.offsets_per_second().max(SLIGHT_LAG);
    let is_behind = is_lagging && !signs.has_rested;
    let Bottleneck { stage, cause, words } = bottleneck::find(report, is_behind)?;
    let backlog = match Duration::try_from_secs_f64(lag as f64 / signs.gain) {
        _ if !is_behind => String::new(),
        Ok(left) => format!("; the lag of {} will be gone in about {}", about(lag), roughly(left)),
        Err(_) if signs.gain < 0.0 => format!("; the lag is {} and growing", about(lag)),
        Err(_) => format!("; the lag is {}", about(lag)),
    };
    Some(Diagnosis { health: hindered(report), cause, sentence: format!("{words}{backlog}."), stage: Some(stage) })
}

/// A sink with a deep buffer is slow long before anything has to wait for it.
fn slow_answers(report: &Progress, signs: &Signs) -> Option<Diagnosis> {
    if signs.time_in_sink < SLOW_ANSWER || signs.has_rested {
        return None;
    }
    let stage = report.stages.iter().position(|stage| stage.kind == StageKind::Sink);
    let (sink, time) = (clip(&report.sink.description, LONGEST_QUOTE), roughly(signs.time_in_sink));
    let over = if signs.is_sink_mute { "over " } else { "" };
    let sentence = format!("The bottleneck is the sink ({sink}), which takes {over}{time} to acknowledge a row.");
    Some(Diagnosis { health: Health::Degraded, cause: Cause::SlowSink, sentence, stage })
}

fn watermark(_: &Progress, signs: &Signs) -> Option<Diagnosis> {
    let (partition, gap) = signs.straggler.as_ref()?;
    let why = gap.map_or("has given no event time".to_owned(), |gap| format!("is {} behind the others", roughly(gap)));
    let sentence = format!("The watermark is held by {partition}, which {why}, so no window closes.");
    Some(Diagnosis::new(Health::Degraded, Cause::Watermark, sentence))
}

fn rows_left_out(report: &Progress, _: &Signs) -> Option<Diagnosis> {
    let (bad, late) = (report.num_bad_rows, report.rows.late);
    let share = (bad + late) as f64 / (report.rows.read + report.rows.added).max(1) as f64;
    let kind = if bad >= late { "bad" } else { "late" };
    let sentence = format!("The flow keeps up, but leaves out {} of its rows, mostly as {kind}.", percent(share));
    (share >= MANY_LEFT_OUT).then(|| Diagnosis::new(Health::Degraded, Cause::BadRows, sentence))
}

fn all_is_well(report: &Progress, signs: &Signs) -> String {
    match report.lag() {
        Some(lag @ 1..) if signs.has_rested => {
            format!("The flow waits for its next trigger, with a lag of {}.", about(lag))
        }
        _ if moved_rows(report) => "The flow keeps up with its input.".to_owned(),
        _ => "The flow keeps up, and is waiting for rows.".to_owned(),
    }
}

fn hindered(report: &Progress) -> Health {
    if moved_rows(report) { Health::Degraded } else { Health::Stalled }
}

fn moved_rows(report: &Progress) -> bool {
    report.rows.read + report.rows.written > 0
}

#[cfg(test)]
mod tests;
