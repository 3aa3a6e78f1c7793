//! Processing time: the system's, or one that a test moves by hand.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Once};
use std::task::{Context, Waker};
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::{Condvar, Mutex};

/// How soon alarms notice that the system's time was set forward.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The system's time. Latencies are always measured with it.
pub fn now_micros() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_micros() as i64)
}

/// What timers, expiry and idleness go by. The default is the system's.
#[derive(Clone)]
pub struct Clock(Arc<Shared>);

#[derive(Default)]
struct Shared {
    manual: Option<AtomicI64>,
    alarms: Mutex<BTreeMap<AlarmKey, Waker>>,
    earlier_alarm: Condvar,
}

/// The time, and a number that tells alarms apart.
type AlarmKey = (i64, u64);

static SYSTEM: LazyLock<Clock> = LazyLock::new(|| Clock(Arc::default()));

impl Clock {
    /// Stands at `now` until it is advanced.
    pub fn manual(now: i64) -> Self {
        Self(Arc::new(Shared { manual: Some(now.into()), ..Shared::default() }))
    }

    pub fn now(&self) -> i64 {
        self.0.manual.as_ref().map_or_else(now_micros, |now| now.load(Ordering::SeqCst))
    }

    /// Moves a manual clock. The system's moves by itself.
    pub fn advance(&self, by: Duration) {
        if let Some(now) = &self.0.manual {
            now.fetch_add(super::micros(by), Ordering::SeqCst);
            self.ring(&mut self.0.alarms.lock());
        }
    }

    /// Wakes the alarms that are due, and says how long it is until the next.
    fn ring(&self, alarms: &mut BTreeMap<AlarmKey, Waker>) -> Option<Duration> {
        let now = self.now();
        alarms.extract_if(..=(now, u64::MAX), |_, _| true).for_each(|(_, waker)| waker.wake());
        alarms.keys().next().map(|(time, _)| Duration::from_micros(time.abs_diff(now)))
    }

    /// Has a thread of its own, because tokio's timers are up to 2 ms late.
    fn keep_ringing(&self) {
        let mut alarms = self.0.alarms.lock();
        loop {
            match self.ring(&mut alarms) {
                Some(wait) => _ = self.0.earlier_alarm.wait_for(&mut alarms, wait.min(LONGEST_WAIT)),
                None => self.0.earlier_alarm.wait(&mut alarms),
            }
        }
    }
}

impl Default for Clock {
    fn default() -> Self {
        SYSTEM.clone()
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Clock").field("manual", &self.0.manual).finish()
    }
}

/// Wakes one actor at a time of its choosing.
pub(crate) struct Alarm {
    clock: Clock,
    key: AlarmKey,
}

impl Alarm {
    pub fn new(clock: Clock) -> Self {
        static ALARMS: AtomicU64 = AtomicU64::new(0);
        Self { clock, key: (i64::MIN, ALARMS.fetch_add(1, Ordering::Relaxed)) }
    }

    pub fn now(&self) -> i64 {
        self.clock.now()
    }

    /// Wakes the task at `time` or before it. Moving an alarm costs more than waking early once.
    pub fn wake_by(&mut self, time: i64, cx: &Context<'_>) {
        static RINGER: Once = Once::new();
        if self.now() < self.key.0 && self.key.0 <= time {
            return;
        }
        let mut alarms = self.clock.0.alarms.lock();
        alarms.remove(&self.key);
        self.key.0 = time;
        if time <= self.now() {
            return cx.waker().wake_by_ref();
        }
        alarms.insert(self.key, cx.waker().clone());
        if self.clock.0.manual.is_none() && alarms.keys().next() == Some(&self.key) {
            RINGER.call_once(|| drop(std::thread::spawn(|| SYSTEM.keep_ringing())));
            self.clock.0.earlier_alarm.notify_one();
        }
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.clock.0.alarms.lock().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::task::{Poll, Wake};

    use super::*;

    #[derive(Default)]
    struct Wakes(AtomicU64);

    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::SeqCst);
        }
    }

    #[test]
    fn a_manual_clock_rings_the_earliest_time_asked_for() {
        let (clock, wakes) = (Clock::manual(0), Arc::new(Wakes::default()));
        let (mut alarm, waker) = (Alarm::new(clock.clone()), Waker::from(wakes.clone()));
        [9, 5, 7].into_iter().for_each(|time| alarm.wake_by(time, &Context::from_waker(&waker)));
        let wakes_after = |micros| {
            clock.advance(Duration::from_micros(micros));
            wakes.0.load(Ordering::SeqCst)
        };
        assert_eq!([wakes_after(4), wakes_after(1), wakes_after(10)], [0, 1, 1]);
    }

    #[tokio::test]
    async fn the_system_clock_rings_by_itself() {
        let (mut alarm, time) = (Alarm::new(Clock::default()), now_micros() + 2000);
        let rung = tokio::spawn(poll_fn(move |cx| {
            alarm.wake_by(time, cx);
            if alarm.now() < time { Poll::Pending } else { Poll::Ready(()) }
        }));
        assert!(tokio::time::timeout(Duration::from_secs(30), rung).await.is_ok());
    }
}
