//! The sending side of a shuffle: which lane gets which row.
//!
//! Watermarks go to every receiver, wherever the rows go. So all the actors of a stage follow the same input.

use std::task::{Context, Poll, ready};

use arrow::array::UInt32Array;

use super::barrier::Barrier;
use super::lane::{Inbox, LaneSender, Message};
use crate::state::Keys;
use crate::time::Mark;
use crate::{Batch, Result, Routing};

pub struct Outlet {
    lanes: Vec<LaneSender>,
    routing: Routing,
    /// The sender's place in its stage.
    index: usize,
    rows_dealt: usize,
    /// The last watermark sent, or `None` if the receivers have no use for any.
    mark: Option<Mark>,
}

impl Outlet {
    /// Opens the lanes that the actor with this `index` in its stage needs.
    pub fn connect(index: usize, routing: Routing, receivers: &[Inbox], with_watermarks: bool) -> Self {
        let lanes = match routing {
            Routing::Forward if !with_watermarks => vec![receivers[index % receivers.len()].add_lane()],
            _ => receivers.iter().map(Inbox::add_lane).collect(),
        };
        Self { lanes, routing, index, rows_dealt: index, mark: with_watermarks.then(Mark::default) }
    }

    /// Has the receivers take the actors of this stage for [siblings](Mark::of_siblings). They must connect in order.
    pub fn join_siblings(&self) {
        if self.index > 0 && self.mark.is_some() {
            self.lanes.iter().for_each(LaneSender::follow_sibling);
        }
    }

    pub fn poll_room(&self, cx: &mut Context<'_>) -> Poll<()> {
        for lane in &self.lanes {
            ready!(lane.poll_room(cx));
        }
        Poll::Ready(())
    }

    pub fn send(&mut self, batch: Batch) -> Result<()> {
        if self.lanes.len() == 1 || matches!(self.routing, Routing::Forward) {
            self.lanes[self.index % self.lanes.len()].send(Message::Rows(batch));
            return Ok(());
        }
        let shares = self.share_out(&batch)?;
        for (lane, rows) in self.lanes.iter().zip(shares).filter(|(_, rows)| !rows.is_empty()) {
            if rows.len() == batch.len() {
                lane.send(Message::Rows(batch));
                break;
            }
            lane.send(Message::Rows(batch.take(&UInt32Array::from(rows))?));
        }
        Ok(())
    }

    /// Sends only a change, and never a fall.
    pub fn send_watermark(&mut self, mark: Mark) {
        let Some(sent) = &mut self.mark else { return };
        let mark = Mark { time: mark.time.max(sent.time), ..mark };
        if std::mem::replace(sent, mark) != mark {
            self.lanes.iter().for_each(|lane| lane.send(Message::Watermark(mark)));
        }
    }

    pub fn send_barrier(&self, barrier: &Barrier) {
        self.lanes.iter().for_each(|lane| lane.send(Message::Barrier(barrier.clone())));
    }

    /// The row numbers for each lane.
    fn share_out(&mut self, batch: &Batch) -> Result<Vec<Vec<u32>>> {
        let lanes = self.lanes.len();
        let mut shares: Vec<_> = (0..lanes).map(|_| Vec::with_capacity(2 * batch.len() / lanes)).collect();
        if let Routing::ByKey(columns) = &self.routing {
            let keys = Keys::of(batch, columns)?;
            (0..).zip(keys.owners(lanes)).for_each(|(row, owner)| shares[owner].push(row));
        } else {
            (0..batch.len()).for_each(|row| shares[(self.rows_dealt + row) % lanes].push(row as u32));
            self.rows_dealt += batch.len();
        }
        Ok(shares)
    }
}
