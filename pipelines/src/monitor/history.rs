//! The figures of a flow that are drawn over time, in a bounded number of points.

use std::collections::VecDeque;

use serde::Serialize;
use swiftwater_engine::progress::{Latencies, Progress};

/// An hour, at the default time between reports.
const MOST_POINTS: usize = 720;

/// One report, or several in a row.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    /// In seconds since 1970.
    start: f64,
    end: f64,
    /// The part of that time for which there are reports.
    seconds: f64,
    arrived: f64,
    read: f64,
    written: f64,
    /// p50, p90, p95 and p99 of the queuing, processing and end-to-end latency, in milliseconds.
    latencies: [[f64; 4]; 3],
    lag: Option<u64>,
    state_bytes: u64,
    #[serde(skip)]
    reports: usize,
}

impl Point {
    fn of(report: &Progress) -> Self {
        let (start, seconds) = (report.timestamp.timestamp_millis() as f64 / 1e3, report.batch_duration / 1e3);
        let Latencies { source_queuing, processing, e2e } = report.latencies;
        Self {
            start,
            end: start + seconds,
            seconds,
            arrived: (report.input_rows_per_second * seconds).round(),
            read: report.num_input_rows as f64,
            written: report.sink.num_output_rows as f64,
            latencies: [source_queuing, processing, e2e].map(|of| [of.p50, of.p90, of.p95, of.p99]),
            lag: report.lag(),
            state_bytes: report.state_operators.iter().fold(0, |sum, of| sum.saturating_add(of.memory_used_bytes)),
            reports: 1,
        }
    }

    /// Percentiles cannot be averaged. The worst is kept, so that no spike is lost.
    fn join(mut self, later: Self) -> Self {
        for (ours, theirs) in self.latencies.as_flattened_mut().iter_mut().zip(later.latencies.as_flattened()) {
            *ours = ours.max(*theirs);
        }
        Self {
            end: later.end,
            seconds: self.seconds + later.seconds,
            arrived: self.arrived + later.arrived,
            read: self.read + later.read,
            written: self.written + later.written,
            lag: self.lag.max(later.lag),
            state_bytes: self.state_bytes.max(later.state_bytes),
            reports: self.reports + later.reports,
            ..self
        }
    }
}

/// What a full history does with another report.
#[derive(Clone, Copy, Debug, Default)]
pub enum WhenFull {
    #[default]
    Forget,
    Coarsen,
}

#[derive(Debug, Default)]
pub struct History {
    pub points: VecDeque<Point>,
    /// How often the number of reports in a point has doubled.
    doublings: u32,
}

impl History {
    pub fn add(&mut self, report: &Progress, when_full: WhenFull) {
        self.add_point(Point::of(report), when_full);
    }

    fn add_point(&mut self, point: Point, when_full: WhenFull) {
        match self.points.back_mut() {
            Some(last) if last.reports < 1 << self.doublings => *last = last.join(point),
            _ => self.points.push_back(point),
        }
        if self.points.len() <= MOST_POINTS {
            return;
        }
        match when_full {
            WhenFull::Forget => drop(self.points.pop_front()),
            WhenFull::Coarsen => {
                let pairs = self.points.make_contiguous().chunks(2);
                self.points = pairs.filter_map(|pair| pair.iter().copied().reduce(Point::join)).collect();
                self.doublings += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 5,000 reports with one row each, and a spike in the tenth.
    fn points(when_full: WhenFull) -> VecDeque<Point> {
        let mut history = History::default();
        for start in (0..5000).map(f64::from) {
            let latencies = [[if start == 9.0 { 500.0 } else { 1.0 }; 4]; 3];
            let (end, [seconds, arrived, read, written]) = (start + 1.0, [1.0; 4]);
            let point =
                Point { start, end, seconds, arrived, read, written, latencies, lag: None, state_bytes: 0, reports: 1 };
            history.add_point(point, when_full);
        }
        history.points
    }

    #[test]
    fn a_live_history_keeps_the_latest_reports() {
        let points = points(WhenFull::Forget);
        assert_eq!((points.len(), points[0].start, points[MOST_POINTS - 1].end), (MOST_POINTS, 4280.0, 5000.0));
    }

    #[test]
    fn a_coarse_history_keeps_every_row_and_every_spike() {
        let points = points(WhenFull::Coarsen);
        assert_eq!((points.len(), points.iter().map(|point| point.read).sum::<f64>()), (625, 5000.0));
        assert_eq!([0, 1, 2].map(|index| points[index].latencies[2][3]), [1.0, 500.0, 1.0]);
    }
}
