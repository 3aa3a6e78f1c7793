//! Sizes batches by how long they take, so that slow steps delay neither their neighbours nor barriers.

use std::time::Duration;

use super::lane::LANE_BATCHES;

const SMALLEST: usize = 4;
const FIRST: usize = 16;
const LARGEST: usize = 2048;

/// The most rows to take at once. It doubles while full batches are quick, and halves when one is slow.
pub struct BatchLimit {
    rows: usize,
    target: Duration,
    /// How many batches it takes for a change of the limit to show in their times.
    lag: usize,
    quick_batches: usize,
    excuses_one: bool,
    /// Absent where a time belongs to an earlier batch.
    overhead: Option<Overhead>,
}

impl BatchLimit {
    /// Keeps an actor's turn to about a millisecond.
    pub fn for_turns() -> Self {
        Self { overhead: Some(Overhead::default()), ..Self::new(Duration::from_millis(1), 1) }
    }

    /// Keeps the work that queues in a lane to a fraction of a second. Lanes swallow the first batches of any size at
    /// once, however slow the actor behind them is.
    pub fn for_lanes() -> Self {
        Self::new(Duration::from_millis(50), 2 * LANE_BATCHES)
    }

    fn new(target: Duration, lag: usize) -> Self {
        Self { rows: FIRST, target, lag, quick_batches: 0, excuses_one: false, overhead: None }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The next slow batch will not count.
    pub fn excuse_one(&mut self) {
        self.excuses_one = true;
    }

    pub fn observe(&mut self, rows: usize, took: Duration) {
        let overhead =
            self.overhead.as_mut().map_or(Duration::ZERO, |overhead| overhead.learn(rows, took, self.target));
        let target = self.target + 2 * overhead;
        if took > 2 * target {
            if !std::mem::take(&mut self.excuses_one) {
                self.set(self.rows / 2);
            }
        } else if took < target && rows >= self.rows {
            self.quick_batches += 1;
            if self.quick_batches == self.lag {
                self.set(self.rows * 2);
            }
        }
    }

    fn set(&mut self, rows: usize) {
        (self.rows, self.quick_batches) = (rows.clamp(SMALLEST, LARGEST), 0);
    }
}

/// The time that a batch takes whatever its size, where that is beyond the target. Smaller batches would only multiply it.
#[derive(Default)]
struct Overhead {
    time: Duration,
    last_slow: Option<(usize, Duration)>,
}

impl Overhead {
    fn learn(&mut self, rows: usize, took: Duration, target: Duration) -> Duration {
        if rows == 0 {
            return self.time;
        }
        self.time = self.time.min(took);
        if took < target {
            *self = Self::default();
        } else if let Some(last) = self.last_slow.replace((rows, took)) {
            let ((few, time_of_few), (many, time_of_many)) = (last.min((rows, took)), last.max((rows, took)));
            if many >= 2 * few && time_of_few > time_of_many * 3 / 4 {
                self.time = time_of_few.min(time_of_many);
            }
        }
        self.time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settle_from(limit: &mut BatchLimit, cost_per_batch: Duration, cost_per_row: Duration) -> usize {
        (0..20).for_each(|_| limit.observe(limit.rows(), cost_per_batch + cost_per_row * limit.rows() as u32));
        limit.rows()
    }

    fn settle(cost_per_row: Duration) -> usize {
        settle_from(&mut BatchLimit::for_turns(), Duration::ZERO, cost_per_row)
    }

    #[test]
    fn a_cost_for_each_batch_makes_batches_large_for_as_long_as_it_lasts() {
        let (mut limit, cost_per_row) = (BatchLimit::for_turns(), Duration::from_micros(10));
        assert_eq!(settle_from(&mut limit, Duration::from_millis(30), cost_per_row), LARGEST);
        limit.observe(1, cost_per_row);
        assert_eq!(settle_from(&mut limit, Duration::ZERO, cost_per_row), 128);
    }

    #[test]
    fn the_limit_settles_where_a_batch_takes_about_the_target() {
        assert_eq!(settle(Duration::from_nanos(100)), LARGEST);
        assert_eq!(settle(Duration::from_micros(10)), 128);
        assert_eq!(settle(Duration::from_millis(10)), SMALLEST);
    }

    #[test]
    fn batches_grow_between_slow_commits_that_let_one_lane_of_them_through() {
        let mut limit = BatchLimit::for_lanes();
        for _ in 0..20 {
            limit.excuse_one();
            (1..LANE_BATCHES).for_each(|_| limit.observe(limit.rows(), Duration::ZERO));
            limit.observe(limit.rows(), Duration::from_secs(1));
        }
        assert_eq!(limit.rows(), LARGEST);
    }

    #[test]
    fn batches_stay_small_while_empty_lanes_hide_a_slow_sink() {
        let mut limit = BatchLimit::for_lanes();
        let mut queued = std::collections::VecDeque::from([0; 2 * LANE_BATCHES]);
        for _ in 0..200 {
            queued.push_back(limit.rows());
            let oldest = queued.pop_front().unwrap();
            limit.observe(limit.rows(), Duration::from_millis(oldest as u64));
            assert!(limit.rows() <= 128, "{} rows", limit.rows());
        }
    }
}
