//! The `timers` workload: each payment sets one timer, which reports how late it fired.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use swiftwater::prelude::*;

/// Time for the flow to finish its input and fall idle.
const FIRST: Duration = Duration::from_millis(500);
/// Not a whole number of milliseconds, so that timers fall due at every point between two ticks of a clock.
const APART: Duration = Duration::from_micros(10_037);

#[derive(Deserialize)]
pub struct Payment {
    id: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Fired {
    id: i64,
    late_us: i64,
}

pub struct Alarms;

impl Handler for Alarms {
    type Key = i64;
    type Input = Payment;
    type Output = Fired;
    type State = ();

    fn state(&self) {}

    fn on_row(&self, payment: Payment, (): &mut (), cx: &mut Context<Self>) -> Outcome {
        cx.set_timer_in(FIRST + APART * payment.id);
        Ok(())
    }

    /// Reads the system's clock, since the engine's is what is being judged.
    fn on_timer(&self, timer: Timer, (): &mut (), cx: &mut Context<Self>) -> Outcome {
        let now_us = i64::try_from(SystemTime::now().duration_since(UNIX_EPOCH)?.as_micros())?;
        let (Timer::ProcessingTime(due) | Timer::EventTime(due)) = timer;
        cx.emit(Fired { id: *cx.key(), late_us: now_us - due.as_micros() });
        Ok(())
    }
}
