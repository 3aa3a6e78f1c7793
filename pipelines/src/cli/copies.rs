//! What `status` shows of a cluster: each flow over all copies, and then each copy's part in it.

use serde_json::json;
use swiftwater_engine::Result;
use swiftwater_engine::progress::{Health, MergedProgress, Progress};

use super::progress::{duration, grouped};
use crate::monitor::{Board, FlowView};

/// Each copy's address, and its answer.
pub(super) struct Copies(pub Vec<(String, Result<Board>)>);

impl Copies {
    pub(super) fn json(&self) -> String {
        let copy = |(address, answer): &(String, Result<Board>)| match answer {
            Ok(board) => {
                json!({ "address": address, "flows": MergedProgress::of(reports(board)), "tasks": board.flows })
            }
            Err(error) => json!({ "address": address, "error": error.message() }),
        };
        json!({ "flows": self.merged(), "copies": self.0.iter().map(copy).collect::<Vec<_>>() }).to_string()
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for flow in self.merged() {
            lines.push(summary(&flow));
            for (address, board) in self.boards() {
                let own = MergedProgress::of(reports(board)).into_iter().find(|own| own.name == flow.name);
                lines.push(format!("  {address}: {}", own.map_or("no share".to_owned(), |own| part_in(&flow, &own))));
            }
        }
        let tasks = self.boards().flat_map(|(address, board)| board.flows.iter().map(move |task| (address, task)));
        let is_merged = |task: &FlowView| task.current().is_some_and(|report| report.task.is_some());
        for (address, task) in tasks.filter(|(_, task)| !is_merged(task) || task.diagnosis.health != Health::Healthy) {
            lines.push(format!("{} at {address}: {}. {}", task.name, task.health_name(), task.diagnosis.sentence));
        }
        lines.extend(self.0.iter().filter_map(|(_, answer)| Some(answer.as_ref().err()?.message().to_owned())));
        if lines.is_empty() {
            lines.push("no task runs there at the moment".to_owned());
        }
        lines
    }

    fn boards(&self) -> impl Iterator<Item = (&str, &Board)> {
        self.0.iter().filter_map(|(address, answer)| Some((address.as_str(), answer.as_ref().ok()?)))
    }

    fn merged(&self) -> Vec<MergedProgress> {
        MergedProgress::of(self.boards().flat_map(|(_, board)| reports(board)))
    }
}

/// A copy that has no share shows no flow at all.
pub(super) fn is_copy(board: &Board) -> bool {
    board.flows.is_empty() || reports(board).any(|report| report.task.is_some())
}

fn reports(board: &Board) -> impl Iterator<Item = &Progress> {
    board.flows.iter().filter_map(FlowView::current)
}

fn summary(flow: &MergedProgress) -> String {
    let mut parts = vec![format!("{} of {} tasks", flow.num_tasks, flow.num_tasks_in_all), rates(flow)];
    if flow.output_rows_per_second > 0.0 {
        let latency = flow.latencies.e2e;
        parts.push(format!("latency p50 {}, p99 {}", duration(latency.p50), duration(latency.p99)));
    }
    parts.extend(flow.source_lag.map(|lag| format!("lag {}", grouped(lag))));
    parts.extend(flow.shuffle_lag.filter(|&lag| lag > 0).map(|lag| format!("shuffle lag {}", grouped(lag))));
    parts.extend((flow.num_state_rows > 0).then(|| format!("state {} keys", grouped(flow.num_state_rows))));
    format!("{}: {}", flow.name, parts.join(" | "))
}

fn part_in(flow: &MergedProgress, own: &MergedProgress) -> String {
    let shares: Vec<_> = own.shares.iter().map(usize::to_string).collect();
    let mut line =
        format!("{} {} | {}", if shares.len() == 1 { "share" } else { "shares" }, shares.join(", "), rates(own));
    if flow.processed_rows_per_second > 0.0 {
        line +=
            &format!(" | {:.0}% of the input", 100.0 * own.processed_rows_per_second / flow.processed_rows_per_second);
    }
    line
}

fn rates(flow: &MergedProgress) -> String {
    let [read, written] = [flow.processed_rows_per_second, flow.output_rows_per_second].map(|rate| rate.round() as u64);
    format!("{}/s in, {}/s out", grouped(read), grouped(written))
}
