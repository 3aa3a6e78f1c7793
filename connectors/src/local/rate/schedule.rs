//! When each row of a rate source is due. Integer arithmetic makes a replay give the very same times.

use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use swiftwater_engine::time::format_duration;

#[derive(Clone, Copy, Debug)]
pub(super) struct Schedule {
    pub rows_per_second: NonZeroU32,
    pub ramp_up: Duration,
    pub partitions: NonZeroU16,
}

impl Schedule {
    /// Values count from 0 and are dealt to the partitions in turn.
    pub(super) fn value_at(&self, partition: i32, offset: i64) -> i64 {
        offset * i64::from(self.partitions.get()) + i64::from(partition)
    }

    /// Microseconds after the start. The rate climbs evenly through the ramp, which so makes half the usual rows.
    pub(super) fn due(&self, value: i64) -> i64 {
        let at_full_rate = value as u128 * 1_000_000 / u128::from(self.rows_per_second.get());
        let ramp = self.ramp_up.as_micros();
        let due = if at_full_rate < ramp / 2 {
            (2 * ramp).saturating_mul(at_full_rate).isqrt()
        } else {
            at_full_rate + ramp / 2
        };
        due.try_into().unwrap_or(i64::MAX)
    }

    /// How many of a partition's rows are due `elapsed` microseconds after the start.
    pub(super) fn rows_due(&self, partition: i32, elapsed: i64) -> i64 {
        let (mut low, mut high) = (0, i64::MAX / i64::from(self.partitions.get()) - 1);
        while low < high {
            let middle = low.midpoint(high);
            if self.due(self.value_at(partition, middle)) <= elapsed { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// Everything that fixes the rows, bar the start.
    pub(super) fn describe(&self) -> String {
        let ramp = (!self.ramp_up.is_zero()).then(|| format!(" after {}", format_duration(self.ramp_up)));
        let partitions = (self.partitions.get() > 1).then(|| format!(" in {} partitions", self.partitions));
        format!("rate {}/s{}{}", self.rows_per_second, ramp.unwrap_or_default(), partitions.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(ramp_seconds: u64, partitions: u16) -> Schedule {
        let (rows_per_second, partitions) = (100.try_into().unwrap(), partitions.try_into().unwrap());
        Schedule { rows_per_second, ramp_up: Duration::from_secs(ramp_seconds), partitions }
    }

    #[test]
    fn partitions_share_the_rate() {
        assert_eq!([0, 1, 2].map(|partition| schedule(0, 3).rows_due(partition, 999_999)), [34, 33, 33]);
    }

    #[test]
    fn the_rate_climbs_evenly_and_then_holds() {
        let by_second = [1, 2, 3, 4].map(|second| schedule(2, 1).rows_due(0, second * 1_000_000 - 1));
        assert_eq!(by_second, [25, 100, 200, 300]);
    }
}
