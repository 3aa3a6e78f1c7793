//! Latency histograms, in microseconds to three significant digits.

use hdrhistogram::Histogram;

use super::{Latencies, Percentiles};
use crate::Tag;

/// Neighbouring rows with the same times. Bus times are whole milliseconds, so a busy flow records few of these.
#[derive(Clone, Copy)]
pub struct Cohort {
    bus_time: i64,
    read_time: i64,
    pub rows: u64,
}

impl Cohort {
    pub fn of(tags: &[Tag]) -> impl Iterator<Item = Cohort> {
        tags.chunk_by(|a, b| (a.bus_time, a.read_time) == (b.bus_time, b.read_time)).map(|tags| Cohort {
            bus_time: tags[0].bus_time,
            read_time: tags[0].read_time,
            rows: tags.len() as u64,
        })
    }
}

/// In seconds.
const BOUNDS: [f64; 20] = [
    0.00025,
    0.0005,
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1.0,
    2.5,
    5.0,
    10.0,
    30.0,
    60.0,
    300.0,
    3600.0,
    f64::INFINITY,
];

/// One latency of all the rows that a run has written, in fixed buckets that can be added up across flows.
#[derive(Clone, Copy, Debug, Default)]
pub struct CumulativeHistogram {
    counts: [u64; BOUNDS.len()],
    sum_seconds: f64,
}

impl CumulativeHistogram {
    /// Each upper bound in seconds, and the rows between it and the bound before.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        BOUNDS.into_iter().zip(self.counts)
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn sum_seconds(&self) -> f64 {
        self.sum_seconds
    }
}

pub struct LatencyHistograms([Histogram<u64>; 3]);

impl Default for LatencyHistograms {
    fn default() -> Self {
        Self([(); 3].map(|()| Histogram::new(3).expect("three digits are supported")))
    }
}

impl LatencyHistograms {
    pub fn record(&mut self, Cohort { bus_time, read_time, rows }: Cohort, now: i64) {
        // A producer's clock may be ahead of ours, or its timestamps nonsense.
        let bus_time = bus_time.min(read_time).max(0);
        for (histogram, micros) in self.0.iter_mut().zip([read_time - bus_time, now - read_time, now - bus_time]) {
            histogram.record_n(micros.max(0) as u64, rows).expect("the histogram grows to fit");
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (ours, theirs) in self.0.iter_mut().zip(&other.0) {
            ours.add(theirs).expect("the histogram grows to fit");
        }
    }

    /// Each value that was recorded, and how often. Two digits keep a report short, and the values within 1%.
    pub fn counts(&self) -> [Vec<(u64, u64)>; 3] {
        self.0.each_ref().map(|histogram| {
            let mut coarse = Histogram::<u64>::new(2).expect("two digits are supported");
            coarse.add(histogram).expect("the histogram grows to fit");
            coarse.iter_recorded().map(|found| (found.value_iterated_to(), found.count_at_value())).collect()
        })
    }

    /// They come from another process, so a value that no histogram can hold is left out.
    pub fn add_counts(&mut self, counts: &[Vec<(u64, u64)>; 3]) {
        for (histogram, counts) in self.0.iter_mut().zip(counts) {
            counts.iter().for_each(|&(micros, rows)| _ = histogram.record_n(micros, rows));
        }
    }

    pub fn add_to(&self, totals: &mut [CumulativeHistogram; 3]) {
        for (histogram, total) in self.0.iter().zip(totals) {
            for recorded in histogram.iter_recorded() {
                let seconds = histogram.median_equivalent(recorded.value_iterated_to()) as f64 / 1e6;
                let rows = recorded.count_at_value();
                total.counts[BOUNDS.partition_point(|&bound| bound < seconds)] += rows;
                total.sum_seconds += seconds * rows as f64;
            }
        }
    }

    pub fn percentiles(&self) -> Latencies {
        let [source_queuing, processing, e2e] = self.0.each_ref().map(|histogram| {
            let [p0, p50, p90, p95, p99, p999, p100] = [0.0, 0.5, 0.9, 0.95, 0.99, 0.999, 1.0]
                .map(|quantile| histogram.value_at_quantile(quantile) as f64 / 1000.0);
            Percentiles { p0, p50, p90, p95, p99, p999, p100 }
        });
        Latencies { source_queuing, processing, e2e }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_percentiles_weigh_every_row_alike() {
        let (mut busy, mut quiet) = (LatencyHistograms::default(), LatencyHistograms::default());
        busy.record(Cohort { bus_time: 0, read_time: 200, rows: 98 }, 500);
        quiet.record(Cohort { bus_time: 0, read_time: 200, rows: 2 }, 2000);
        let mut of_copies = LatencyHistograms::default();
        [&busy, &quiet].into_iter().for_each(|copy| of_copies.add_counts(&copy.counts()));
        let Percentiles { p95, p99, .. } = of_copies.percentiles().e2e;
        assert!((0.5..0.505).contains(&p95) && (2.0..2.02).contains(&p99), "{p95} and {p99}");
        busy.add(&quiet);
        let Latencies { source_queuing, processing, e2e } = busy.percentiles();
        assert_eq!((source_queuing.p100, processing.p50, processing.p99), (0.2, 0.3, 1.8));
        assert_eq!((e2e.p0, e2e.p95, e2e.p99), (0.5, 0.5, 2.0));
    }
}
