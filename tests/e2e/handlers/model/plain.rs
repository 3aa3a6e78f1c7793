//! The same script as a plain sequential program, which copies a key to undo a call and filters to expire.

use std::collections::{BTreeMap, BTreeSet};

use super::script::{Kind, Op, Row, Seen, TTLS, ops_of};
use super::*;

#[derive(Clone, Default, PartialEq)]
struct Key {
    value: Option<(Timestamp, i64)>,
    list: Vec<(Timestamp, i64)>,
    map: BTreeMap<i64, (Timestamp, i64)>,
    timers: BTreeSet<Timer>,
}

#[derive(Default)]
pub struct Model {
    pub has_ttls: bool,
    /// Of the watermark, if the handler uses event time.
    pub delay: Option<Duration>,
    pub now: Timestamp,
    pub seen: Vec<Seen>,
    pub dead_letters: usize,
    watermark: Option<Timestamp>,
    keys: BTreeMap<i32, Key>,
}

impl Model {
    pub fn new(has_ttls: bool, delay: Option<Duration>, now: Timestamp) -> Self {
        Self { has_ttls, delay, now, ..Self::default() }
    }

    pub fn push(&mut self, rows: &[Row]) {
        for row in rows {
            if Some(row.at) < self.watermark {
                self.dead_letters += 1;
            } else {
                self.call(row.key, &row.ops, row.at, row.id.to_string(), None);
            }
            self.watermark = self.watermark.max(self.delay.map(|delay| row.at - delay));
        }
        self.fire();
    }

    pub fn advance(&mut self, by: Duration) {
        self.now = self.now + by;
        self.fire();
    }

    pub fn key_count(&self) -> usize {
        self.keys.values().filter(|key| self.visible(key) != Key::default()).count()
    }

    fn fire(&mut self) {
        let (now, watermark) = (self.now, self.watermark);
        let is_due = |timer: &&Timer| match **timer {
            Timer::ProcessingTime(time) => time <= now,
            Timer::EventTime(time) => Some(time) <= watermark,
        };
        while let Some((key, timer)) =
            self.keys.iter().find_map(|(key, held)| Some((*key, *held.timers.iter().find(is_due)?)))
        {
            self.keys.entry(key).or_default().timers.remove(&timer);
            let (ops, again) = ops_of(timer);
            let again =
                again.map(if let Timer::EventTime(_) = timer { Timer::EventTime } else { Timer::ProcessingTime });
            self.call(key, &ops, timer.time(), format!("{timer:?}"), again);
        }
    }

    fn visible(&self, key: &Key) -> Key {
        let lives =
            |written: Timestamp, variable: usize| !self.has_ttls || self.now < written + seconds(TTLS[variable]);
        let mut key = key.clone();
        key.value = key.value.filter(|&(written, _)| lives(written, 0));
        key.list.retain(|&(written, _)| lives(written, 1));
        key.map.retain(|_, &mut (written, _)| lives(written, 2));
        key
    }

    fn call(&mut self, key: i32, ops: &[Op], at: Timestamp, cause: String, timer: Option<Timer>) {
        let (now, mut held) = (self.now, self.keys.get(&key).map(|held| self.visible(held)).unwrap_or_default());
        held.timers.extend(timer);
        for &Op { kind, n } in ops {
            match kind {
                Kind::Set => held.value = Some((now, n)),
                Kind::Add => held.value = Some((now, held.value.map_or(0, |(_, value)| value) + n)),
                Kind::Unset => held.value = None,
                Kind::Push => held.list.push((now, n)),
                Kind::KeepLast => _ = held.list.drain(..held.list.len().saturating_sub(n as usize)),
                Kind::RetainList => held.list.retain(|(_, element)| element % 3 != n % 3),
                Kind::Insert => _ = held.map.insert(n, (now, n)),
                Kind::Increase => _ = held.map.insert(n, (now, held.map.get(&n).map_or(0, |(_, count)| *count) + 1)),
                Kind::Remove => _ = held.map.remove(&n),
                Kind::RetainMap => held.map.retain(|key, _| key % 3 != n % 3),
                Kind::ClearAll => held = Key { timers: held.timers, ..Key::default() },
                Kind::SetTimer => _ = held.timers.insert(Timer::ProcessingTime(now + seconds(1 + n as u64))),
                Kind::SetEventTimer => _ = held.timers.insert(Timer::EventTime(at + seconds(1 + n as u64))),
                Kind::CancelFirstTimer => _ = held.timers.pop_first(),
                Kind::Fail => return self.dead_letters += 1,
            }
        }
        self.seen.push(Seen {
            key,
            cause,
            value: held.value.map(|(_, value)| value),
            list: held.list.iter().map(|&(_, element)| element).collect(),
            map: held.map.iter().map(|(&key, &(_, value))| (key, value)).collect(),
            timers: held.timers.iter().map(|timer| format!("{timer:?}")).collect(),
        });
        self.keys.insert(key, held);
    }
}
