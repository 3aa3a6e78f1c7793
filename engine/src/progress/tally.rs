//! Adds up the actors' measures. A report is the difference between two such sums.

use std::collections::BTreeMap;
use std::time::Instant;

use chrono::{DateTime, Utc};

use super::{EventTimeProgress, LatencyHistograms, Progress, SinkProgress, SourceProgress, StateProgress};
use crate::actors::worker::{Measures, StateMeasures};
use crate::time::Mark;
use crate::{FlowContext, Partition, Positions};

pub struct Tally {
    taken: Instant,
    timestamp: DateTime<Utc>,
    pub sources: BTreeMap<String, SourceTally>,
    /// Here rows updated, removed and dropped count from the flow's start.
    states: BTreeMap<String, StateProgress>,
    watermarks: Vec<(Partition, Mark)>,
    bad_rows: u64,
    written_rows: u64,
    latencies: LatencyHistograms,
}

#[derive(Clone, Default)]
pub struct SourceTally {
    pub description: String,
    pub latest: Option<Positions>,
    rows: u64,
    positions: Positions,
}

impl Tally {
    pub fn of(actors: Vec<Measures>) -> Self {
        let mut tally = Self {
            taken: Instant::now(),
            timestamp: Utc::now(),
            sources: BTreeMap::new(),
            states: BTreeMap::new(),
            watermarks: Vec::new(),
            bad_rows: 0,
            written_rows: 0,
            latencies: LatencyHistograms::default(),
        };
        actors.into_iter().for_each(|measures| tally.add(measures));
        tally
    }

    /// The same positions now, for a flow that has no actors to ask.
    pub fn standing_still(&self) -> Self {
        let mut sources = self.sources.clone();
        sources.values_mut().for_each(|source| source.latest = None);
        Self { sources, ..Self::of(Vec::new()) }
    }

    fn add(&mut self, measures: Measures) {
        self.bad_rows += measures.bad_rows;
        self.written_rows += measures.written_rows;
        measures.latencies.iter().for_each(|latencies| self.latencies.add(latencies));
        if let Some(read) = measures.read {
            let source = self.sources.entry(read.source).or_default();
            source.rows += read.rows;
            source.positions.extend(read.positions.iter());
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
            state.num_shuffle_partitions += 1;
        }
    }

    pub fn report_since(&self, before: &Tally, flow: &FlowContext, sink: &str, epoch: u64) -> Progress {
        let seconds = (self.taken - before.taken).as_secs_f64();
        let nothing = SourceTally::default();
        let sources: Vec<_> = (self.sources.iter())
            .map(|(name, source)| source.report_since(before.sources.get(name).unwrap_or(&nothing), seconds))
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
        let num_output_rows = self.written_rows.saturating_sub(before.written_rows);
        Progress {
            id: flow.id,
            run_id: flow.run_id,
            name: flow.flow.clone(),
            restarts: flow.restarts,
            timestamp: before.timestamp,
            batch_id: epoch,
            batch_duration: seconds * 1000.0,
            num_input_rows: sources.iter().map(|source| source.num_input_rows).sum(),
            input_rows_per_second: sources.iter().map(|source| source.input_rows_per_second).sum(),
            processed_rows_per_second: sources.iter().map(|source| source.processed_rows_per_second).sum(),
            num_bad_rows: self.bad_rows.saturating_sub(before.bad_rows),
            event_time: self.event_time(),
            duration_ms: BTreeMap::from([("triggerExecution".to_owned(), seconds * 1000.0)]),
            latencies: self.latencies.percentiles(),
            state_operators: self.states.iter().map(state_since).collect(),
            sources,
            sink: SinkProgress { description: sink.to_owned(), num_output_rows },
            troubles: flow.troubles(),
        }
    }

    fn event_time(&self) -> Option<EventTimeProgress> {
        let all = Mark::combine(self.watermarks.iter().map(|(_, mark)| *mark));
        let (slowest, _) = self.watermarks.iter().find(|(_, mark)| *mark == all)?;
        let held_by = (!all.idle).then(|| slowest.to_string());
        Some(EventTimeProgress { watermark: DateTime::from_timestamp_micros(all.time), held_by })
    }
}

impl SourceTally {
    fn lags(&self) -> Option<Vec<u64>> {
        Some(self.positions.lags(self.latest.as_ref()?).collect())
    }

    fn report_since(&self, before: &SourceTally, seconds: f64) -> SourceProgress {
        let rows = self.rows.saturating_sub(before.rows);
        let arrived = match (&before.latest, &self.latest) {
            (Some(earlier), Some(latest)) => earlier.lags(latest).sum(),
            _ => rows,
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
            description: self.description.clone(),
            start_offset: before.positions.clone(),
            end_offset: self.positions.clone(),
            latest_offset: self.latest.clone(),
            num_input_rows: rows,
            input_rows_per_second: arrived as f64 / seconds,
            processed_rows_per_second: rows as f64 / seconds,
            metrics,
        }
    }
}
