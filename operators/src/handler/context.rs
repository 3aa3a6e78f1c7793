//! What a handler can see and do during one call.

use std::time::Duration;

use swiftwater_engine::Now;
use swiftwater_engine::state::Slot;
use swiftwater_engine::time::NO_WATERMARK;

use super::timers::Timers;
use super::{Handler, Timer};
use crate::typed::Timestamp;

/// The key, time, timers and output of one call to a [`Handler`].
pub struct Context<'a, H: Handler> {
    pub(super) key: &'a H::Key,
    pub(super) slot: Slot,
    pub(super) now: Now,
    pub(super) timers: &'a mut Timers,
    pub(super) emitted: &'a mut Vec<H::Output>,
}

impl<'a, H: Handler> Context<'a, H> {
    pub fn key(&self) -> &'a H::Key {
        self.key
    }

    /// Sends a row on, once the call has returned `Ok`.
    pub fn emit(&mut self, row: H::Output) {
        self.emitted.push(row);
    }

    /// Processing time, which stands still during a call.
    pub fn now(&self) -> Timestamp {
        Timestamp::from_micros(self.now.clock)
    }

    /// How far event time has come. `None` until the stream has a watermark.
    pub fn watermark(&self) -> Option<Timestamp> {
        (self.now.watermark != NO_WATERMARK).then_some(Timestamp::from_micros(self.now.watermark))
    }

    /// Has [`Handler::on_timer`] called for this key when the clock reaches `time`.
    pub fn set_timer(&mut self, time: Timestamp) {
        self.timers.change(self.slot, Timer::ProcessingTime(time), true);
    }

    pub fn set_timer_in(&mut self, delay: Duration) {
        self.set_timer(self.now() + delay);
    }

    /// Has [`Handler::on_timer`] called for this key when the watermark reaches `time`.
    ///
    /// # Panics
    /// If the handler has no [`Handler::EVENT_TIME`], since the timer might never fire.
    pub fn set_event_timer(&mut self, time: Timestamp) {
        assert!(H::EVENT_TIME.is_some(), "a handler that sets event-time timers must name its `EVENT_TIME` column");
        self.timers.change(self.slot, Timer::EventTime(time), true);
    }

    /// This key's processing-time timers and then its event-time ones, each earliest first.
    pub fn timers(&self) -> impl Iterator<Item = Timer> {
        self.timers.of(self.slot)
    }

    pub fn cancel_timer(&mut self, timer: Timer) {
        self.timers.change(self.slot, timer, false);
    }

    /// Cancels all of this key's timers.
    pub fn cancel_timers(&mut self) {
        while let Some(timer) = { self.timers().next() } {
            self.cancel_timer(timer);
        }
    }
}
