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
}

impl BatchLimit {
    /// Keeps an actor's turn to about a millisecond.
    pub fn for_turns() -> Self {
        Self::new(Duration::from_millis(1), 1)
    }

    /// Keeps the work that queues in a lane to a fraction of a second. Lanes swallow the first batches of any size at
    /// once, however slow the actor behind them is.
    pub fn for_lanes() -> Self {
        Self::new(Duration::from_millis(50), 2 * LANE_BATCHES)
    }

    fn new(target: Duration, lag: usize) -> Self {
        Self { rows: FIRST, target, lag, quick_batches: 0, excuses_one: false }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The next slow batch will not count.
    pub fn excuse_one(&mut self) {
        self.excuses_one = true;
    }

    pub fn observe(&mut self, rows: usize, took: Duration) {
        if took > 2 * self.target {
            if !std::mem::take(&mut self.excuses_one) {
                self.set(self.rows / 2);
            }
        } else if took < self.target && rows >= self.rows {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn settle(cost_per_row: Duration) -> usize {
        let mut limit = BatchLimit::for_turns();
        (0..20).for_each(|_| limit.observe(limit.rows(), cost_per_row * limit.rows() as u32));
        limit.rows()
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
