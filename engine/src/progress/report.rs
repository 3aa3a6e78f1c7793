//! Progress reports, in the shape of Spark's `StreamingQueryProgress`. Times are fractional milliseconds.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize, Serializer};
use uuid::Uuid;

use super::{
    BadRowProgress, CumulativeHistogram, Diagnosis, ExpectationProgress, RowAccount, StageProgress, TaskProgress,
};
use crate::Positions;

/// What a flow did since its previous report.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Progress {
    pub id: Uuid,
    pub run_id: Uuid,
    pub name: String,
    /// How often this run has been restarted after a failure, tries that failed included.
    #[serde(default)]
    pub restarts: u64,
    /// When the period that the report covers began.
    #[serde(serialize_with = "to_the_millisecond")]
    pub timestamp: DateTime<Utc>,
    /// The epoch in progress, counted from 0 across restarts.
    pub batch_id: u64,
    /// The length of the period.
    pub batch_duration: f64,
    pub num_input_rows: u64,
    /// Rows that reached the sources each second, whether or not they were read.
    pub input_rows_per_second: f64,
    pub processed_rows_per_second: f64,
    /// Rows that were skipped or sent to the dead-letter sink.
    pub num_bad_rows: u64,
    /// Those that tested a row in the period.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expectations: Vec<ExpectationProgress>,
    /// Present when a source has event time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_time: Option<EventTimeProgress>,
    /// `triggerExecution` is the period. If a checkpoint ended in it, `checkpoint` is the whole of the last one,
    /// and `walCommit` and `commitOffsets` are its writes to storage and its commit to an exactly-once sink.
    pub duration_ms: BTreeMap<String, f64>,
    pub latencies: Latencies,
    pub state_operators: Vec<StateProgress>,
    pub sources: Vec<SourceProgress>,
    pub sink: SinkProgress,
    /// What holds the flow up at the moment, such as a database that does not answer.
    pub troubles: Vec<String>,
    #[serde(default)]
    pub diagnosis: Diagnosis,
    #[serde(default)]
    pub rows: RowAccount,
    /// Those nearest the sources first. Empty while the flow waits to restart.
    #[serde(default)]
    pub stages: Vec<StageProgress>,
    /// The period's last few, oldest first.
    #[serde(default)]
    pub bad_rows: Vec<BadRowProgress>,
    #[serde(default)]
    pub num_checkpoints: u64,
    /// The period's last few, oldest first.
    #[serde(default)]
    pub checkpoints: Vec<CheckpointProgress>,
    /// The run's latest, however long ago.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<FailureProgress>,
    /// Present in a cluster, where each task reports as a flow of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskProgress>,
    /// The queuing, processing and end-to-end latency since the run began. Not in the JSON.
    #[serde(skip)]
    pub histograms: [CumulativeHistogram; 3],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CheckpointProgress {
    pub epoch: u64,
    /// When it was committed.
    pub timestamp: DateTime<Utc>,
    /// From sending the barrier until then.
    pub duration_ms: f64,
    /// The parts of that spent writing to storage, and committing to an exactly-once sink.
    pub storage_ms: f64,
    pub sink_ms: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailureProgress {
    pub timestamp: DateTime<Utc>,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EventTimeProgress {
    /// Of the partitions together. `None` until each that is not idle has had a row.
    pub watermark: Option<DateTime<Utc>>,
    /// The partition that is furthest behind, unless all are idle.
    pub held_by: Option<String>,
}

/// Of the rows that the sink acknowledged. All are 0 when there were none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latencies {
    /// From the message's time on the bus until the flow read it.
    #[serde(rename = "sourceQueuingLatencyMs")]
    pub source_queuing: Percentiles,
    /// From then until the sink's acknowledgement.
    #[serde(rename = "processingLatencyMs")]
    pub processing: Percentiles,
    /// Both together.
    #[serde(rename = "e2eLatencyMs")]
    pub e2e: Percentiles,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub struct Percentiles {
    pub p0: f64,
    pub p50: f64,
    pub p90: f64,
    pub p95: f64,
    pub p99: f64,
    pub p999: f64,
    pub p100: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StateProgress {
    pub operator_name: String,
    pub num_rows_total: u64,
    pub num_rows_updated: u64,
    pub num_rows_removed: u64,
    /// Rows that came too late.
    pub num_rows_dropped_by_watermark: u64,
    pub memory_used_bytes: u64,
    /// Those of `num_rows_total` that have left memory.
    #[serde(default)]
    pub num_rows_on_disk: u64,
    #[serde(default)]
    pub disk_used_bytes: u64,
    pub num_shuffle_partitions: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SourceProgress {
    #[serde(default)]
    pub name: String,
    pub description: String,
    pub start_offset: Positions,
    pub end_offset: Positions,
    /// `None` when the source could not be asked.
    pub latest_offset: Option<Positions>,
    pub num_input_rows: u64,
    pub input_rows_per_second: f64,
    pub processed_rows_per_second: f64,
    /// `minOffsetsBehindLatest`, `maxOffsetsBehindLatest` and `avgOffsetsBehindLatest`, as text like Spark's.
    pub metrics: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SinkProgress {
    pub description: String,
    pub num_output_rows: u64,
}

impl Progress {
    pub fn late_rows(&self) -> u64 {
        self.state_operators.iter().map(|state| state.num_rows_dropped_by_watermark).sum()
    }

    /// The offsets still to read in all sources, if all could be asked.
    pub fn lag(&self) -> Option<u64> {
        self.sources.iter().try_fold(0, |sum: u64, source| Some(sum.saturating_add(source.lag()?)))
    }

    /// How far the sources have moved in the period. Compare the [`lag`](Self::lag) with this and not with rows, since
    /// an offset may be a file or a byte of log.
    pub fn offsets_read(&self) -> u64 {
        let moves = self.sources.iter().flat_map(|source| source.start_offset.lags(&source.end_offset));
        moves.fold(0, u64::saturating_add)
    }

    pub fn offsets_per_second(&self) -> f64 {
        if self.batch_duration > 0.0 { self.offsets_read() as f64 * 1e3 / self.batch_duration } else { 0.0 }
    }
}

impl SourceProgress {
    /// The offsets still to read, if the source could be asked.
    pub fn lag(&self) -> Option<u64> {
        Some(self.end_offset.lags(self.latest_offset.as_ref()?).fold(0, u64::saturating_add))
    }

    /// Each topic and partition with its lag. There are none if the source could not be asked.
    pub fn partition_lags(&self) -> impl Iterator<Item = (&str, i32, u64)> {
        let lags = self.latest_offset.iter().flat_map(|latest| latest.iter().zip(self.end_offset.lags(latest)));
        lags.map(|((topic, partition, _), lag)| (topic, partition, lag))
    }
}

fn to_the_millisecond<S: Serializer>(time: &DateTime<Utc>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&time.to_rfc3339_opts(SecondsFormat::Millis, true))
}
