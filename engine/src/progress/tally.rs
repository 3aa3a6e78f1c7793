//! Adds up what the actors say at the end of a period. A report is made of that sum and the one before it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::graph::share;
use super::{
    BadRowProgress, Diagnosis, EventTimeProgress, LatencyHistograms, Progress, RowAccount, Signs, SinkProgress,
    SourceProgress, StageKind, StageProgress, StateProgress,
};
use crate::actors::activity::Activity;
use crate::actors::worker::{Measures, StateMeasures};
use crate::secrets::mask;
use crate::time::{Mark, NO_WATERMARK};
use crate::{FlowContext, Partition, Positions};

/// Partitions are never quite level, so a shorter lead in event time is no sign that one holds the others.
const TELLING_LEAD: Duration = Duration::from_secs(30);
/// Every reader rests for a moment before its first order.
const TELLING_REST: f64 = 0.1;

pub struct Tally {
    taken: Instant,
    timestamp: DateTime<Utc>,
    pub sources: BTreeMap<String, SourceTally>,
    /// Here rows updated, removed and dropped count from the flow's start.
    states: BTreeMap<String, StateProgress>,
    watermarks: Vec<(Partition, Mark)>,
    stages: Vec<StageProgress>,
    /// The least share of the period that any reader spent between triggers.
    rest: Option<f64>,
    held_in_sink: Duration,
    sink_owes_rows: bool,
    rows: RowAccount,
    bad_rows: Vec<BadRowProgress>,
    pub latencies: LatencyHistograms,
}

#[derive(Clone, Default)]
pub struct SourceTally {
    pub description: String,
    pub latest: Option<Positions>,
    rows: u64,
    positions: Positions,
}

impl Tally {
    /// How the actors stand, with nothing done.
    pub fn of(actors: Vec<Measures>) -> Self {
        let mut tally = Self {
            taken: Instant::now(),
            timestamp: Utc::now(),
            sources: BTreeMap::new(),
            states: BTreeMap::new(),
            watermarks: Vec::new(),
            stages: Vec::new(),
            rest: None,
            held_in_sink: Duration::ZERO,
            sink_owes_rows: false,
            rows: RowAccount::default(),
            bad_rows: Vec::new(),
            latencies: LatencyHistograms::default(),
        };
        actors.into_iter().for_each(|measures| tally.add_measures(measures));
        tally
    }

    /// The period after this one. Each actor comes with the place of its stage.
    pub fn followed_by(&self, stages: Vec<StageProgress>, actors: Vec<(usize, (Measures, Activity))>) -> Self {
        let mut tally = Self { stages, ..Self::of(Vec::new()) };
        let period = tally.taken - self.taken;
        for (stage, (measures, activity)) in actors {
            if let Some(read) = &measures.read {
                tally.sources.entry(read.source.clone()).or_default().rows += activity.rows;
            }
            tally.add_measures(measures);
            tally.add_activity(stage, activity, period);
        }
        tally.bad_rows.sort_by_key(|row| row.timestamp);
        tally.bad_rows.drain(..tally.bad_rows.len().saturating_sub(BadRowProgress::MOST_IN_A_REPORT));
        tally
    }

    /// The same positions now, for a flow that has no actors to ask.
    pub fn standing_still(&self) -> Self {
        let mut sources = self.sources.clone();
        sources.values_mut().for_each(|source| (source.latest, source.rows) = (None, 0));
        Self { sources, ..Self::of(Vec::new()) }
    }

    fn add_measures(&mut self, measures: Measures) {
        if let Some(read) = measures.read {
            self.sources.entry(read.source).or_default().positions.extend(read.positions.partitions());
        }
        self.watermarks.extend(measures.watermarks);
        for StateMeasures { name, size, late_rows } in measures.states {
            let state = self.states.entry(name.clone()).or_default();
            state.operator_name = name;
            state.num_rows_total += size.keys;
            state.num_rows_updated += size.updates;
            state.num_rows_removed += size.removals;
            state.num_rows_dropped_by_watermark += late_rows;
            state.memory_used_bytes += size.bytes;
            state.num_rows_on_disk += size.keys_on_disk;
            state.disk_used_bytes += size.disk_bytes;
            state.num_shuffle_partitions += 1;
        }
    }

    fn add_activity(&mut self, stage: usize, activity: Activity, period: Duration) {
        let stage = &mut self.stages[stage];
        stage.add_actor(&activity, period);
        match stage.kind {
            // Its rows were counted where they failed, and are no part of the flow's output.
            StageKind::DeadLetters => return,
            StageKind::Source => self.rest = Some(share(activity.resting, period).min(self.rest.unwrap_or(1.0))),
            StageKind::Sink => {
                self.held_in_sink += activity.held;
                self.sink_owes_rows |= activity.owes_rows;
            }
            StageKind::Shuffle => {}
        }
        self.rows += activity.account;
        self.bad_rows.extend(activity.bad_rows);
        activity.latencies.iter().for_each(|latencies| self.latencies.add(latencies));
    }

    /// Leaves out what only the reporter knows: checkpoints, failures, the run's histograms and the diagnosis.
    pub fn report_since(&self, before: &Tally, flow: &FlowContext, sink: &str) -> Progress {
        let seconds = (self.taken - before.taken).as_secs_f64();
        let nothing = SourceTally::default();
        let sources: Vec<_> = (self.sources.iter())
            .map(|(name, source)| source.report_since(name, before.sources.get(name).unwrap_or(&nothing), seconds))
            .collect();
        let state_since = |(name, state): (&String, &StateProgress)| {
            let since = |count: fn(&StateProgress) -> u64| {
                count(state).saturating_sub(before.states.get(name).map_or(0, count))
            };
            StateProgress {
                num_rows_updated: since(|state| state.num_rows_updated),
                num_rows_removed: since(|state| state.num_rows_removed),
                num_rows_dropped_by_watermark: since(|state| state.num_rows_dropped_by_watermark),
                ..state.clone()
            }
        };
        Progress {
            id: flow.id,
            run_id: flow.run_id,
            name: flow.flow.clone(),
            restarts: flow.restarts,
            timestamp: before.timestamp,
            batch_id: 0,
            batch_duration: seconds * 1000.0,
            num_input_rows: sources.iter().map(|source| source.num_input_rows).sum(),
            input_rows_per_second: sources.iter().map(|source| source.input_rows_per_second).sum(),
            processed_rows_per_second: sources.iter().map(|source| source.processed_rows_per_second).sum(),
            num_bad_rows: self.rows.skipped + self.rows.dead_lettered,
            expectations: flow.expectations.take(&flow.flow),
            event_time: self.event_time(),
            duration_ms: BTreeMap::from([("triggerExecution".to_owned(), seconds * 1000.0)]),
            latencies: self.latencies.percentiles(),
            state_operators: self.states.iter().map(state_since).collect(),
            sources,
            sink: SinkProgress { description: sink.to_owned(), num_output_rows: self.rows.written },
            troubles: flow.troubles(),
            diagnosis: Diagnosis::default(),
            rows: self.rows,
            stages: self.stages.clone(),
            bad_rows: self.bad_rows.clone(),
            num_checkpoints: 0,
            checkpoints: Vec::new(),
            last_failure: None,
            task: flow.task.as_ref().map(|task| super::TaskProgress::new(task, &self.latencies)),
            histograms: Default::default(),
        }
    }

    pub fn signs_since(&self, before: &Tally) -> Signs {
        let has_old_lag = self.sources.iter().any(|(name, source)| {
            let old_end = before.sources.get(name).and_then(|source| source.latest.as_ref());
            old_end.is_some_and(|end| source.positions.lags(end).any(|lag| lag > 0))
        });
        let has_rested = self.rest >= Some(TELLING_REST);
        let period = self.taken - before.taken;
        let is_sink_mute = before.sink_owes_rows && self.sink_owes_rows && self.rows.written == 0;
        let time_in_sink =
            if is_sink_mute { period } else { self.held_in_sink.div_f64(self.rows.written.max(1) as f64) };
        let gain = before.lag().zip(self.lag()).map_or(0.0, |(then, now)| (then - now) / period.as_secs_f64());
        let straggler = self.straggler_since(before);
        Signs { has_old_lag, gain, has_rested, is_sink_mute, time_in_sink, straggler, ..Signs::default() }
    }

    fn lag(&self) -> Option<f64> {
        self.sources.values().map(|source| Some(source.lags()?.iter().sum::<u64>() as f64)).sum()
    }

    /// The watermark of all partitions together, and the one that sets it.
    fn watermark(&self) -> Option<(Partition, Mark)> {
        let all = Mark::combine(self.watermarks.iter().map(|(_, mark)| *mark));
        self.watermarks.iter().copied().find(|(_, mark)| *mark == all)
    }

    fn event_time(&self) -> Option<EventTimeProgress> {
        let (slowest, all) = self.watermark()?;
        let held_by = (!all.idle).then(|| slowest.to_string());
        Some(EventTimeProgress { watermark: DateTime::from_timestamp_micros(all.time), held_by })
    }

    /// The partition that has kept the watermark still for the whole period, while another is well ahead.
    fn straggler_since(&self, before: &Tally) -> Option<(String, Option<Duration>)> {
        let (slowest, all) = self.watermark().filter(|&now| !now.1.idle && Some(now) == before.watermark())?;
        let furthest = self.watermarks.iter().map(|(_, mark)| mark.time).max()?;
        if all.time == NO_WATERMARK {
            return (furthest != NO_WATERMARK).then(|| (slowest.to_string(), None));
        }
        let lead = Duration::from_micros(furthest.abs_diff(all.time));
        (lead >= TELLING_LEAD).then(|| (slowest.to_string(), Some(lead)))
    }
}

impl SourceTally {
    fn lags(&self) -> Option<Vec<u64>> {
        Some(self.positions.lags(self.latest.as_ref()?).collect())
    }

    fn report_since(&self, name: &str, before: &SourceTally, seconds: f64) -> SourceProgress {
        let rows = self.rows;
        // An offset may be a byte of log or a version of a table, so those just read tell how many rows one holds.
        let rows_in_an_offset = match before.positions.lags(&self.positions).sum::<u64>() {
            0 => 1.0,
            offsets => rows as f64 / offsets as f64,
        };
        let arrived = match (&before.latest, &self.latest) {
            (Some(earlier), Some(latest)) => earlier.lags(latest).sum::<u64>() as f64 * rows_in_an_offset,
            _ => rows as f64,
        };
        let mut metrics = BTreeMap::new();
        if let Some(lags) = self.lags()
            && let (Some(least), Some(most)) = (lags.iter().min(), lags.iter().max())
        {
            let mean = lags.iter().sum::<u64>() as f64 / lags.len() as f64;
            metrics.insert("minOffsetsBehindLatest".to_owned(), least.to_string());
            metrics.insert("maxOffsetsBehindLatest".to_owned(), most.to_string());
            metrics.insert("avgOffsetsBehindLatest".to_owned(), format!("{mean:.1}"));
        }
        SourceProgress {
            name: mask(name),
            description: self.description.clone(),
            start_offset: before.positions.clone(),
            end_offset: self.positions.clone(),
            latest_offset: self.latest.clone(),
            num_input_rows: rows,
            input_rows_per_second: arrived / seconds,
            processed_rows_per_second: rows as f64 / seconds,
            metrics,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_that_are_bytes_are_not_counted_as_rows() {
        let tally = |rows, position, end| {
            let [positions, latest] = [position, end].map(|byte| Positions::from_iter([("log", 0, byte)]));
            let source = SourceTally { rows, positions, latest: Some(latest), ..SourceTally::default() };
            Tally { sources: [("orders".to_owned(), source)].into(), ..Tally::of(Vec::new()) }
        };
        let before = tally(0, 0, 100_000);
        let now = Tally { taken: before.taken + Duration::from_secs(1), ..tally(100, 12_800, 106_400) };
        assert_eq!(now.report_since(&before, &FlowContext::new("p", "f"), "console").input_rows_per_second, 50.0);
        assert_eq!(now.signs_since(&before).gain, 6400.0);
    }
}
