//! Sizes batches by how long they take, so that slow steps delay neither their neighbours nor barriers.

use std::time::Duration;

const SMALLEST: usize = 4;
const FIRST: usize = 16;
const LARGEST: usize = 2048;

/// The most rows to take at once. It doubles while full batches are quick, and halves when one is slow.
pub struct BatchLimit {
    rows: usize,
    target: Duration,
}

impl BatchLimit {
    /// Keeps an actor's turn to about a millisecond.
    pub fn for_turns() -> Self {
        Self { rows: FIRST, target: Duration::from_millis(1) }
    }

    /// Keeps the work that queues in a lane to a fraction of a second.
    pub fn for_lanes() -> Self {
        Self { rows: FIRST, target: Duration::from_millis(50) }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn observe(&mut self, rows: usize, took: Duration) {
        if took > 2 * self.target {
            self.rows = (self.rows / 2).max(SMALLEST);
        } else if took < self.target && rows >= self.rows {
            self.rows = (self.rows * 2).min(LARGEST);
        }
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
}
