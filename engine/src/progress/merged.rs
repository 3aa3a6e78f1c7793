//! What the tasks of a cluster report, put together. Latencies are merged as histograms, so every row counts alike.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Latencies, LatencyHistograms, Progress, SourceProgress};
use crate::cluster::ClusterTask;
use crate::cluster::shuffle::is_shuffle;

/// Which piece of a flow a report is of.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TaskProgress {
    pub flow: String,
    /// Counts from 1. The last part writes to the flow's sink.
    pub part: usize,
    pub parts: usize,
    /// Counts from 0.
    pub share: usize,
    pub shares: usize,
    /// In the last part, the period's queuing, processing and end-to-end latency: microseconds, and how many rows.
    pub latency_counts: [Vec<(u64, u64)>; 3],
}

impl TaskProgress {
    pub(crate) fn new(task: &ClusterTask, latencies: &LatencyHistograms) -> Self {
        let ClusterTask { flow, part, parts, share, .. } = task;
        let latency_counts = if part == parts { latencies.counts() } else { Default::default() };
        Self { flow: flow.clone(), part: *part, parts: *parts, share: share.index, shares: share.count, latency_counts }
    }
}

/// One flow, over the latest periods of its tasks.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MergedProgress {
    pub name: String,
    /// How many have reported, and how many there are.
    pub num_tasks: usize,
    pub num_tasks_in_all: usize,
    pub shares: Vec<usize>,
    /// Read from the flow's sources, and acknowledged by its sink. Rows between parts count as neither.
    pub processed_rows_per_second: f64,
    pub output_rows_per_second: f64,
    pub latencies: Latencies,
    /// The offsets still to read, if all could be asked. One of a shuffle is a batch of rows.
    pub source_lag: Option<u64>,
    pub shuffle_lag: Option<u64>,
    pub num_state_rows: u64,
}

impl MergedProgress {
    /// One for each flow. It takes the newest report of each task, and passes over those that are of no task.
    pub fn of<'a>(reports: impl IntoIterator<Item = &'a Progress>) -> Vec<Self> {
        let mut flows = BTreeMap::<_, BTreeMap<_, (&Progress, &TaskProgress)>>::new();
        for (report, task) in reports.into_iter().filter_map(|report| Some((report, report.task.as_ref()?))) {
            let known = flows.entry(&task.flow).or_default().entry((task.share, task.part)).or_insert((report, task));
            if known.0.timestamp < report.timestamp {
                *known = (report, task);
            }
        }
        flows.into_values().map(|tasks| Self::of_tasks(&Vec::from_iter(tasks.into_values()))).collect()
    }

    /// At least one, in the order of their shares.
    fn of_tasks(tasks: &[(&Progress, &TaskProgress)]) -> Self {
        let sources = |shuffles: bool| {
            let all = tasks.iter().flat_map(|(report, _)| &report.sources);
            all.filter(move |source| is_shuffle(&source.name) == shuffles)
        };
        let lag =
            |shuffles| sources(shuffles).map(SourceProgress::lag).try_fold(0, |sum: u64, lag| sum.checked_add(lag?));
        let writers = tasks.iter().filter(|(report, task)| task.part == task.parts && report.batch_duration > 0.0);
        let written = writers.map(|(report, _)| report.sink.num_output_rows as f64 * 1e3 / report.batch_duration);
        let states = tasks.iter().flat_map(|(report, _)| &report.state_operators);
        let mut histograms = LatencyHistograms::default();
        tasks.iter().for_each(|(_, task)| histograms.add_counts(&task.latency_counts));
        let mut shares: Vec<_> = tasks.iter().map(|(_, task)| task.share).collect();
        shares.dedup();
        let (_, first) = tasks[0];
        Self {
            name: first.flow.clone(),
            num_tasks: tasks.len(),
            num_tasks_in_all: first.parts.saturating_mul(first.shares),
            shares,
            processed_rows_per_second: sources(false).fold(0.0, |sum, source| sum + source.processed_rows_per_second),
            output_rows_per_second: written.fold(0.0, |sum, rate| sum + rate),
            latencies: histograms.percentiles(),
            source_lag: lag(false),
            shuffle_lag: lag(true),
            num_state_rows: states.fold(0, |sum, state| sum.saturating_add(state.num_rows_total)),
        }
    }
}
