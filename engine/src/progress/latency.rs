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
        busy.add(&quiet);
        let Latencies { source_queuing, processing, e2e } = busy.percentiles();
        assert_eq!((source_queuing.p100, processing.p50, processing.p99), (0.2, 0.3, 1.8));
        assert_eq!((e2e.p0, e2e.p95, e2e.p99), (0.5, 0.5, 2.0));
    }
}
