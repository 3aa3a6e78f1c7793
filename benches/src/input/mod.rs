//! The payments, and the load that sends them.
//!
//! Every field of a payment follows from its number. So any output row can be checked by itself, with no record of
//! what was sent.

mod avro;
mod batch_producer;
mod load;
mod message;
mod payment;
mod shape;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub use avro::AVRO_SCHEMA;
pub use load::Load;
pub use payment::{Payment, USERS, User};
pub use shape::{Body, MOST_USERS, Shape};

/// How many partitions a topic usually has.
pub const PARTITIONS: i32 = 2;

/// Payments that are waiting when an engine starts a latency test. Their output shows that it is running.
pub const PRIMER: u64 = 1000;

/// Time for the output's observer to connect before a load starts.
const LEAD_US: u64 = 200_000;

/// The first `rows` payments. Those after the primer fall due at `rate` a second from `start_us`, in a burst every
/// millisecond.
#[derive(Clone, Copy)]
pub struct Input {
    pub shape: &'static Shape,
    pub rows: u64,
    pub primer: u64,
    pub rate: u64,
    pub start_us: u64,
}

impl Input {
    /// Payments that all fell due long ago.
    pub fn backlog(shape: &'static Shape, rows: u64) -> Self {
        Self { shape, rows, primer: PRIMER, rate: 1_000_000, start_us: 1_700_000_000_000_000 }
    }

    /// Payments that were never due, and so are not timed.
    pub fn primer(shape: &'static Shape, rows: u64) -> Self {
        Self { primer: rows, ..Self::backlog(shape, rows) }
    }

    /// These payments as the primer of more, which start in a moment. Bursts fall on whole milliseconds, so that a
    /// message's timestamp is the time at which it was due.
    pub fn then(self, rate: u64, seconds: u64) -> Self {
        let start_us = (now_us() + LEAD_US).next_multiple_of(1000);
        Self { rows: self.rows + rate * seconds, primer: self.rows, rate, start_us, ..self }
    }

    pub fn payments(&self) -> impl Iterator<Item = Payment> + use<> {
        let shape = self.shape;
        (0..self.rows).map(move |id| shape.payment(id))
    }

    /// When a payment is due, in microseconds since 1970.
    pub fn sent_us(&self, payment: Payment) -> u64 {
        payment.id.checked_sub(self.primer).map_or(0, |paced| self.start_us + paced * 1000 / self.rate * 1000)
    }

    /// When the last payment is due.
    pub fn end_us(&self) -> u64 {
        self.sent_us(self.shape.payment(self.rows - 1))
    }

    /// A payment's message.
    pub fn message(&self, payment: Payment) -> Vec<u8> {
        let mut message = Vec::new();
        payment.write(self.sent_us(payment), &mut message);
        message
    }

    /// The mean size of a message before compression, from a sample at the middle.
    pub fn bytes_a_row(&self) -> f64 {
        let sample = (self.rows / 2..).take(100).map(|id| self.message(self.shape.payment(id)).len());
        sample.sum::<usize>() as f64 / 100.0
    }
}

/// The wall clock, which is the one that PostgreSQL stamps commits with.
pub fn now_us() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as u64)
}

/// How long it is until then.
pub fn until(time_us: u64) -> Duration {
    Duration::from_micros(time_us.saturating_sub(now_us()))
}
