//! The parcels that a writer has on their way, and what has become of each of their rows.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use swiftwater_engine::{Error, Parcel, Result};

use super::sharing::Receipt;
use crate::kafka::ffi::Ticket;

/// The most of an open transaction's rows that are kept, in case it has to be aborted and written again.
const MAX_KEPT_BYTES: usize = 128 << 20;

/// Numbers shipments in order, and wraps.
pub type ShipmentId = u32;

pub fn ticket(shipment: ShipmentId, row: u32) -> Ticket {
    ((shipment as usize) << 32) | row as usize
}

pub fn shipment_of(ticket: Ticket) -> usize {
    ticket >> 32
}

struct Shipment {
    rows: RecordBatch,
    /// Until it is confirmed.
    parcel: Option<Parcel>,
    receipt: Option<Receipt>,
    /// How many rows are neither stored nor rejected.
    open: usize,
    to_resend: Vec<u32>,
    rejected: Vec<u32>,
    added: Instant,
}

/// When rows are safe, and so when their parcels are confirmed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Safety {
    #[default]
    Stored,
    /// Likewise, but in a transaction that a checkpoint commits. It may yet have to be written again.
    StoredInEpoch,
    /// In a transaction for which no checkpoint would otherwise wait.
    Committed,
}

#[derive(Default)]
pub struct Shipments {
    queue: VecDeque<Shipment>,
    first: ShipmentId,
    safety: Safety,
    kept_bytes: usize,
    /// Some of the open transaction's rows were not kept.
    has_forgotten: bool,
    /// Rows that the producer has yet to report on.
    pub unanswered: usize,
}

impl Shipments {
    pub fn new(safety: Safety) -> Self {
        Self { safety, ..Self::default() }
    }

    /// If so, shipments stay until their transaction commits.
    fn is_transactional(&self) -> bool {
        self.safety != Safety::Stored
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn add(&mut self, parcel: Parcel, receipt: Option<Receipt>) -> ShipmentId {
        let rows = parcel.batch().rows.clone();
        let (open, added) = (rows.num_rows(), Instant::now());
        self.unanswered += open;
        let (to_resend, rejected) = (Vec::new(), Vec::new());
        self.queue.push_back(Shipment { rows, parcel: Some(parcel), receipt, open, to_resend, rejected, added });
        let id = self.first.wrapping_add(self.queue.len() as u32 - 1);
        self.close(ticket(id, 0), 0);
        id
    }

    /// The broker has the ticket's row and the `count - 1` that were reported with it from the same shipment.
    pub fn stored(&mut self, ticket: Ticket, count: usize) {
        self.unanswered -= count;
        self.close(ticket, count);
    }

    pub fn resend(&mut self, ticket: Ticket) {
        self.unanswered -= 1;
        self.shipment(ticket).to_resend.push(ticket as u32);
    }

    /// Fails if the flow must stop for the row.
    pub fn reject(&mut self, ticket: Ticket, reason: impl fmt::Display) -> Result<()> {
        let (shipment, row) = (self.shipment(ticket), ticket as u32);
        let Some(parcel) = &mut shipment.parcel else {
            return Err(Error::unavailable(format!(
                "a row that Kafka took once was refused when sent again: {reason}"
            )));
        };
        parcel.reject(row as usize, reason)?;
        shipment.rejected.push(row);
        self.stored(ticket, 1);
        Ok(())
    }

    fn shipment(&mut self, ticket: Ticket) -> &mut Shipment {
        &mut self.queue[(shipment_of(ticket) as ShipmentId).wrapping_sub(self.first) as usize]
    }

    fn close(&mut self, ticket: Ticket, rows: usize) {
        let awaits_commit = self.safety == Safety::Committed;
        let shipment = self.shipment(ticket);
        shipment.open -= rows;
        if shipment.open == 0
            && !awaits_commit
            && let Some(parcel) = shipment.parcel.take()
        {
            parcel.confirm();
            shipment.receipt.take().into_iter().for_each(Receipt::confirm);
            let kept = if self.is_transactional() { self.shipment(ticket).rows.get_array_memory_size() } else { 0 };
            self.kept_bytes += kept;
        }
    }

    /// Lets go of the shipments that are no longer needed.
    pub fn tidy(&mut self) {
        self.has_forgotten |= self.kept_bytes > MAX_KEPT_BYTES;
        if !self.is_transactional() || self.has_forgotten {
            while self.queue.pop_front_if(|shipment| shipment.open == 0).is_some() {
                self.first = self.first.wrapping_add(1);
            }
        }
    }

    pub fn committed(&mut self) {
        let committed = std::mem::replace(self, Self::new(self.safety));
        committed.queue.into_iter().filter_map(|shipment| shipment.parcel).for_each(Parcel::confirm);
    }

    /// How long the oldest row that is not stored has waited.
    pub fn longest_wait(&self) -> Option<Duration> {
        self.queue.iter().find(|shipment| shipment.open > 0).map(|shipment| shipment.added.elapsed())
    }

    /// The rows to give a new producer, in their first order. After an aborted transaction that is all of them.
    pub fn take_resends(&mut self) -> Result<Vec<(ShipmentId, RecordBatch, Vec<u32>)>> {
        if self.has_forgotten {
            return Err(Error::unavailable("Kafka refused part of a transaction that is too large to write again")
                .with_help(
                    "shorten the flow's `interval`, or set `kafka.batch.size` below the topic's `max.message.bytes`",
                ));
        }
        let (mut resends, was_aborted) = (Vec::new(), self.is_transactional());
        for (index, shipment) in self.queue.iter_mut().enumerate() {
            let mut rows = std::mem::take(&mut shipment.to_resend);
            if was_aborted {
                rows = (0..shipment.rows.num_rows() as u32).filter(|row| !shipment.rejected.contains(row)).collect();
                shipment.open = rows.len();
            }
            rows.sort_unstable();
            self.unanswered += rows.len();
            resends.push((self.first.wrapping_add(index as u32), shipment.rows.clone(), rows));
        }
        resends.retain(|(_, _, rows)| !rows.is_empty());
        Ok(resends)
    }
}
