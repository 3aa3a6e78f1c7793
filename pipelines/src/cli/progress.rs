//! Progress reports as lines: readable ones for the terminal, and JSON for `--progress`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use swiftwater_engine::progress::{Cause, FlowEvent, Listener, Progress};
use swiftwater_engine::{Error, Result};

use super::backlog;
use super::terminal::{harmless, note};

/// Tells the terminal of each flow's start, progress and clean end.
pub(super) struct ProgressLines;

impl Listener for ProgressLines {
    fn on_started(&self, flow: &FlowEvent) {
        note(format!("{}: started", flow.name));
    }

    fn on_progress(&self, progress: &Progress) {
        let is_draining = backlog::draw(progress);
        let has_bad_news = progress.num_bad_rows + progress.late_rows() > 0 || !progress.troubles.is_empty();
        if !is_draining || has_bad_news {
            note(harmless(progress_line(progress) + &bottleneck(progress)));
        }
    }

    fn on_idle(&self, flow: &FlowEvent) {
        backlog::erase(&flow.name);
    }

    fn on_terminated(&self, flow: &FlowEvent, error: Option<&Error>) {
        backlog::erase(&flow.name);
        if error.is_none() {
            note(format!("{}: stopped", flow.name));
        }
    }
}

/// Nothing for the causes that the line itself tells of: troubles, restarts and bad rows.
fn bottleneck(Progress { diagnosis, .. }: &Progress) -> String {
    match diagnosis.cause {
        Cause::SlowSink | Cause::BusyOperator | Cause::HotKey | Cause::Source | Cause::Watermark => {
            format!(" | {}", diagnosis.sentence)
        }
        _ => String::new(),
    }
}

/// Leaves out whatever has nothing to say.
pub(super) fn progress_line(progress: &Progress) -> String {
    let (read, written) = (progress.num_input_rows, progress.sink.num_output_rows);
    let rate = grouped(progress.processed_rows_per_second.round() as u64);
    let mut parts = vec![format!("{} in ({rate}/s), {} out", grouped(read), grouped(written))];
    for (rows, kind) in [(progress.num_bad_rows, "bad"), (progress.late_rows(), "late")] {
        parts.extend((rows > 0).then(|| format!("{} {kind}", grouped(rows))));
    }
    if written > 0 {
        let latency = progress.latencies.e2e;
        parts.push(format!("latency p50 {}, p99 {}", duration(latency.p50), duration(latency.p99)));
    }
    parts.extend(progress.lag().map(|lag| format!("lag {}", grouped(lag))));
    for state in &progress.state_operators {
        parts.push(format!("state {} keys, {}", grouped(state.num_rows_total), ByteSize(state.memory_used_bytes)));
        parts.extend((state.disk_used_bytes > 0).then(|| format!("{} on disk", ByteSize(state.disk_used_bytes))));
    }
    let no_watermark = progress.event_time.iter().filter(|time| time.watermark.is_none());
    parts.extend(no_watermark.flat_map(|time| &time.held_by).map(|holder| format!("no watermark from {holder}")));
    if progress.restarts > 0 {
        parts.push(format!("restarts {}", grouped(progress.restarts)));
    }
    parts.extend(progress.troubles.iter().cloned());
    format!("{}: {}", progress.name, parts.join(" | "))
}

pub(super) fn duration(milliseconds: f64) -> String {
    match milliseconds {
        ..1e3 => format!("{milliseconds:.1} ms"),
        ..36e5 => format!("{:.1} s", milliseconds / 1e3),
        _ => format!("{:.1} h", milliseconds / 36e5),
    }
}

pub(super) fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

/// Appends each report to a file, as one line of JSON.
pub(super) struct ProgressFile {
    path: PathBuf,
    file: File,
}

impl ProgressFile {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(path).map_err(|cause| {
            Error::invalid(format!("cannot write progress to {}: {cause}", path.display()))
                .with_help("give `--progress` a file in a folder that exists")
        })?;
        Ok(Self { path: path.to_owned(), file })
    }
}

impl Listener for ProgressFile {
    fn on_progress(&self, progress: &Progress) {
        // One write for the whole line, so that the reports of two flows never mix.
        let line = serde_json::to_string(progress).map_err(Into::into);
        if let Err(cause) = line.and_then(|line| (&self.file).write_all((line + "\n").as_bytes())) {
            tracing::error!("cannot write progress to {}: {cause}", self.path.display());
        }
    }
}
