//! The payments, and the load that sends them.
//!
//! Every field of a payment follows from its number. So any output row can be checked by itself, with no record of
//! what was sent.

mod batch_producer;
mod load;
mod payment;

use std::time::{SystemTime, UNIX_EPOCH};

pub use load::Load;
pub use payment::{Payment, USERS, User, merchants_csv};

pub const PARTITIONS: i32 = 2;

/// Payments that are waiting when an engine starts a latency test. Their output shows that it is running.
pub const PRIMER: u64 = 1000;

/// The first `rows` payments. Those after the primer fall due at `rate` a second from `start_us`, in a burst every
/// millisecond.
#[derive(Clone, Copy)]
pub struct Input {
    pub rows: u64,
    pub rate: u64,
    pub start_us: u64,
}

impl Input {
    /// Payments that all fell due long ago.
    pub fn backlog(rows: u64) -> Self {
        Self { rows, rate: 1_000_000, start_us: 1_700_000_000_000_000 }
    }

    /// When a payment is due, in microseconds since 1970.
    pub fn sent_us(&self, payment: Payment) -> u64 {
        payment.id.checked_sub(PRIMER).map_or(0, |paced| self.start_us + paced * 1000 / self.rate * 1000)
    }

    /// When the last payment is due.
    pub fn end_us(&self) -> u64 {
        self.sent_us(Payment { id: self.rows - 1 })
    }
}

/// The wall clock, which is the one that PostgreSQL stamps commits with.
pub fn now_us() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as u64)
}
