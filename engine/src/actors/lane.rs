//! One ordered, bounded lane for each pair of actors, and the inbox in which an actor's lanes meet.
//!
//! Sending never fails. A sender asks for room before it takes on more work, so one batch may overdraw a lane and
//! barriers are free.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use super::barrier::Barrier;
use crate::Batch;
use crate::time::Mark;

const LANE_BYTES: usize = 1 << 20;
/// Sources shrink their batches when downstream is slow, so this bounds the time that a barrier queues.
pub const LANE_BATCHES: usize = 8;

pub enum Message {
    Rows(Batch),
    Watermark(Mark),
    Barrier(Barrier),
}

#[derive(Default)]
struct Lanes {
    lanes: Vec<Lane>,
    receiver: Option<Waker>,
}

#[derive(Default)]
struct Lane {
    queue: VecDeque<(Message, usize)>,
    bytes: usize,
    sender: Option<Waker>,
    /// The last watermark that was taken.
    mark: Mark,
    /// Its sender and that of the lane before it are [siblings](Mark::of_siblings).
    follows_sibling: bool,
    /// The lane's barrier has been taken, and the other lanes' have not.
    awaits_others: bool,
}

impl Lane {
    fn has_room(&self) -> bool {
        self.bytes < LANE_BYTES && self.queue.len() < LANE_BATCHES
    }

    fn pop(&mut self) -> Option<Message> {
        let (message, bytes) = self.queue.pop_front()?;
        self.bytes -= bytes;
        if self.has_room()
            && let Some(sender) = self.sender.take()
        {
            sender.wake();
        }
        Some(message)
    }
}

pub struct LaneSender {
    shared: Arc<Mutex<Lanes>>,
    index: usize,
}

impl LaneSender {
    pub fn poll_room(&self, cx: &mut Context<'_>) -> Poll<()> {
        let lane = &mut self.shared.lock().lanes[self.index];
        if lane.has_room() {
            return Poll::Ready(());
        }
        lane.sender = Some(cx.waker().clone());
        Poll::Pending
    }

    pub fn follow_sibling(&self) {
        self.shared.lock().lanes[self.index].follows_sibling = true;
    }

    pub fn send(&self, message: Message) {
        let bytes = if let Message::Rows(batch) = &message { batch.bytes() } else { 0 };
        let mut shared = self.shared.lock();
        let lane = &mut shared.lanes[self.index];
        if let Message::Watermark(_) = message {
            lane.queue.pop_back_if(|(last, _)| matches!(last, Message::Watermark(_)));
        }
        lane.bytes += bytes;
        lane.queue.push_back((message, bytes));
        let receiver = shared.receiver.take();
        drop(shared);
        if let Some(receiver) = receiver {
            receiver.wake();
        }
    }
}

#[derive(Default)]
pub struct Inbox {
    shared: Arc<Mutex<Lanes>>,
    next_lane: usize,
}

impl Inbox {
    pub fn add_lane(&self) -> LaneSender {
        let lanes = &mut self.shared.lock().lanes;
        lanes.push(Lane::default());
        LaneSender { shared: self.shared.clone(), index: lanes.len() - 1 }
    }

    /// Takes from the lanes in turn. A barrier comes out once, when it has arrived in all of them, and a watermark
    /// comes out combined with the other lanes'.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Message> {
        let Lanes { lanes, receiver } = &mut *self.shared.lock();
        for _ in 0..lanes.len() {
            self.next_lane = (self.next_lane + 1) % lanes.len();
            let lane = &mut lanes[self.next_lane];
            match if lane.awaits_others { None } else { lane.pop() } {
                Some(Message::Barrier(barrier)) => {
                    lane.awaits_others = true;
                    if lanes.iter().all(|lane| lane.awaits_others) {
                        lanes.iter_mut().for_each(|lane| lane.awaits_others = false);
                        return Poll::Ready(Message::Barrier(barrier));
                    }
                }
                Some(Message::Watermark(mark)) => {
                    lane.mark = mark;
                    let families = lanes.chunk_by(|_, next| next.follows_sibling);
                    let marks = families.map(|family| Mark::of_siblings(family.iter().map(|lane| lane.mark)));
                    return Poll::Ready(Message::Watermark(Mark::combine(marks)));
                }
                Some(message) => return Poll::Ready(message),
                None => {}
            }
        }
        *receiver = Some(cx.waker().clone());
        Poll::Pending
    }
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::Schema;

    use super::*;
    use crate::{Partition, Tag};

    fn rows(count: usize) -> Message {
        let tags = vec![Tag::new(Partition::new("t", 0), 0, 0, 0); count];
        Message::Rows(Batch::new(Arc::new(Schema::empty()), Vec::new(), tags).unwrap())
    }

    /// The sizes of the batches that can be taken, with 0 for a barrier.
    fn drain(inbox: &mut Inbox) -> Vec<usize> {
        let next = || match inbox.poll_next(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Message::Rows(batch)) => Some(batch.len()),
            Poll::Ready(_) => Some(0),
            Poll::Pending => None,
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn rows_behind_a_barrier_wait_until_it_has_come_down_every_lane() {
        let mut inbox = Inbox::default();
        let (quick, slow) = (inbox.add_lane(), inbox.add_lane());
        let (barrier, _parts) = Barrier::new(crate::Marker::default());
        [rows(1), Message::Barrier(barrier.clone()), rows(3)].into_iter().for_each(|message| quick.send(message));
        assert_eq!(drain(&mut inbox), [1]);
        [rows(2), Message::Barrier(barrier)].into_iter().for_each(|message| slow.send(message));
        assert_eq!(drain(&mut inbox), [2, 0, 3]);
    }

    #[test]
    fn one_oversized_batch_passes_and_then_the_lane_is_full() {
        let mut inbox = Inbox::default();
        let lane = inbox.add_lane();
        let has_room = || lane.poll_room(&mut Context::from_waker(Waker::noop())).is_ready();
        assert!(has_room());
        lane.send(rows(LANE_BYTES));
        assert!(!has_room());
        assert_eq!(drain(&mut inbox), [LANE_BYTES]);
        assert!(has_room());
    }
}
