//! Sizes batches by how long they take, so that slow steps delay neither their neighbours nor barriers.

use std::time::Duration;

use super::lane::LANE_BATCHES;

const SMALLEST: usize = 4;
const FIRST: usize = 16;
const LARGEST: usize = 2048;
const LANE_LAG: usize = 2 * LANE_BATCHES;

/// The most rows to take at once. It doubles while full batches are quick, and halves when one is slow.
pub struct BatchLimit {
    rows: usize,
    target: Duration,
    /// How many batches it takes for a change of the limit to show in their times.
    lag: usize,
    quick_batches: usize,
    excuses_one: bool,
    fixed_cost: FixedCost,
}

/// What a batch takes whatever its size. Smaller batches would only multiply it.
enum FixedCost {
    OfSteps(StepCost),
    OfWrites(WriteCost),
}

impl BatchLimit {
    /// Keeps an actor's turn to about a millisecond.
    pub fn for_turns() -> Self {
        Self::new(Duration::from_millis(1), 1, FixedCost::OfSteps(StepCost::default()))
    }

    /// Keeps the work that queues in a lane to a fraction of a second. Lanes swallow the first batches of any size at
    /// once, however slow the actor behind them is.
    pub fn for_lanes() -> Self {
        Self::new(Duration::from_millis(50), LANE_LAG, FixedCost::OfWrites(WriteCost::default()))
    }

    fn new(target: Duration, lag: usize, fixed_cost: FixedCost) -> Self {
        Self { rows: FIRST, target, lag, quick_batches: 0, excuses_one: false, fixed_cost }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The next slow batch will not count.
    pub fn excuse_one(&mut self) {
        self.excuses_one = true;
    }

    pub fn observe(&mut self, rows: usize, took: Duration) {
        let target = match &mut self.fixed_cost {
            FixedCost::OfSteps(cost) => self.target + 2 * cost.learn(rows, took, self.target),
            FixedCost::OfWrites(cost) => {
                let target = self.target.max(cost.time * 3 / 2);
                if rows > 0 && !(self.excuses_one && took > 2 * target) {
                    cost.learn(self.rows, took);
                }
                target
            }
        };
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

/// Learnt from two slow batches of different sizes that took about as long.
#[derive(Default)]
struct StepCost {
    time: Duration,
    last_slow: Option<(usize, Duration)>,
}

impl StepCost {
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

/// A wait for a lane belongs to some earlier batch, so sizes cannot be compared. But what remains of it with the smallest
/// batches is worth a try with larger ones.
#[derive(Default)]
struct WriteCost {
    time: Duration,
    /// These three are of the batches since `time` was set.
    batches: usize,
    longest_wait: Duration,
    had_larger: bool,
}

impl WriteCost {
    fn learn(&mut self, limit: usize, waited: Duration) {
        self.batches += 1;
        self.longest_wait = self.longest_wait.max(waited);
        self.had_larger |= limit > SMALLEST;
        if self.batches == LANE_LAG {
            let time = if self.had_larger { self.time.min(self.longest_wait) } else { self.longest_wait };
            *self = Self { time, ..Self::default() };
        }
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

    /// The limit after a while before a sink that takes `at_once` batches for each write.
    fn settle_before_sink(at_once: usize, cost_per_write: Duration, cost_per_row: Duration) -> usize {
        let mut limit = BatchLimit::for_lanes();
        let mut queued = std::collections::VecDeque::from([0; LANE_LAG]);
        for _ in 0..400 {
            let mut wait = cost_per_write + cost_per_row * queued.drain(..at_once).sum::<usize>() as u32;
            for _ in 0..at_once {
                queued.push_back(limit.rows());
                limit.observe(limit.rows(), std::mem::take(&mut wait));
            }
        }
        limit.rows()
    }

    #[test]
    fn a_sink_gets_large_batches_if_its_writes_are_slow_and_small_ones_if_its_rows_are() {
        for at_once in [1, LANE_BATCHES] {
            assert_eq!(settle_before_sink(at_once, Duration::from_millis(300), Duration::from_micros(1)), LARGEST);
            assert!(settle_before_sink(at_once, Duration::ZERO, Duration::from_millis(50)) <= FIRST);
        }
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
