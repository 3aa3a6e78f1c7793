//! A writer's view of its inbox.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

use futures::FutureExt;
use futures::future::Fuse;
use tokio::sync::oneshot;

use super::barrier::CommitOrder;
use super::lane::{Inbox, Message};
use super::ledger::{Commit, Ledger, Parcel};
use super::worker::TURN;
use crate::Marker;
use crate::cluster::shuffle::Packer;

pub enum Work {
    Rows(Parcel),
    /// An epoch has ended, and its checkpoint waits for the parcels so far. Hold none of them back.
    Flush,
    /// Only under exactly-once, and only when every parcel has been confirmed.
    Commit(Commit),
}

pub struct SinkQueue {
    inbox: Inbox,
    /// Present if the sink is a shuffle to other processes.
    packer: Option<Packer>,
    ledger: Arc<Ledger>,
    /// Under exactly-once, the next epoch's rows stay in their lanes until this arrives.
    awaited_commit: Option<(Marker, Fuse<oneshot::Receiver<CommitOrder>>)>,
    last_yield: Instant,
}

impl SinkQueue {
    pub(super) fn new(inbox: Inbox, packer: Option<Packer>, ledger: Arc<Ledger>) -> Self {
        Self { inbox, packer, ledger, awaited_commit: None, last_yield: Instant::now() }
    }

    /// Waits for work. Cancelling the wait loses none.
    pub async fn next(&mut self) -> Work {
        if self.last_yield.elapsed() > 4 * TURN {
            self.last_yield = Instant::now();
            tokio::task::yield_now().await;
        }
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Work that is already there.
    pub fn try_next(&mut self) -> Option<Work> {
        match self.poll_next(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(work) => Some(work),
            Poll::Pending => None,
        }
    }

    /// After a [`Work::Flush`], the marker of the commit to come. A writer may put it into its transaction meanwhile.
    pub fn coming_marker(&self) -> Option<Marker> {
        self.awaited_commit.as_ref().map(|(marker, _)| *marker)
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Work> {
        if let Some((_, awaited)) = &mut self.awaited_commit {
            // A failed checkpoint sends no commit, and the rows stay held until the flow ends.
            let Ok(order) = ready!(awaited.poll_unpin(cx)) else { return Poll::Pending };
            self.awaited_commit = None;
            return Poll::Ready(Work::Commit(self.ledger.issue_commit(order)));
        }
        ready!(self.ledger.poll_room(cx));
        let message = match &mut self.packer {
            Some(packer) => packer.poll_next(&mut self.inbox, cx),
            None => self.inbox.poll_next(cx),
        };
        self.ledger.note_busy(message.is_ready());
        Poll::Ready(match ready!(message) {
            Message::Rows(batch) => {
                Work::Rows(self.ledger.issue(batch, self.packer.as_mut().map(Packer::take_carried)))
            }
            Message::Watermark(_) => unreachable!("lanes to a sink carry no watermarks"),
            Message::Barrier(barrier) => {
                let marker = barrier.marker;
                self.awaited_commit = self.ledger.end_epoch(barrier).map(|order| (marker, order.fuse()));
                Work::Flush
            }
        })
    }
}
