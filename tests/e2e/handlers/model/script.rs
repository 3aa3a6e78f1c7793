//! A handler that does what each row tells it, and emits all that its key then holds.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::*;

pub const SCHEMA: &str = "id BIGINT, key INT, at TIMESTAMP, ops ARRAY<STRUCT<kind: STRING, n: BIGINT>>";
/// Of the value, the list and the map, in seconds.
pub const TTLS: [u64; 3] = [7, 11, 5];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub id: i64,
    pub key: i32,
    pub at: Timestamp,
    pub ops: Vec<Op>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Op {
    pub kind: Kind,
    pub n: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Set,
    Add,
    Unset,
    Push,
    KeepLast,
    RetainList,
    Insert,
    Increase,
    Remove,
    RetainMap,
    ClearAll,
    SetTimer,
    SetEventTimer,
    CancelFirstTimer,
    Fail,
}

/// What a key held after a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    pub key: i32,
    /// The row's id, or the timer.
    pub cause: String,
    pub value: Option<i64>,
    pub list: Vec<i64>,
    pub map: Vec<(i64, i64)>,
    pub timers: Vec<String>,
}

/// What a timer does depends on its time.
pub fn ops_of(timer: Timer) -> (Vec<Op>, Option<Timestamp>) {
    let second = timer.time().as_micros() / 1_000_000;
    let kinds = [Kind::Push, Kind::Insert, Kind::ClearAll, Kind::Add, Kind::Fail];
    let ops = [Kind::Push, kinds[second as usize % kinds.len()]].map(|kind| Op { kind, n: second % 4 });
    (ops.into(), (second % 3 == 0).then(|| timer.time() + seconds(2)))
}

#[derive(Default)]
pub struct Script<const USES_EVENT_TIME: bool> {
    pub has_ttls: bool,
    /// Panics at each of these rows, once.
    pub crashes: Arc<Mutex<BTreeSet<i64>>>,
}

type State = (ValueState<i64>, ListState<i64>, MapState<i64, i64>);

impl<const USES_EVENT_TIME: bool> Script<USES_EVENT_TIME> {
    fn run(
        ops: &[Op],
        at: Timestamp,
        cause: String,
        (value, list, map): &mut State,
        cx: &mut Context<Self>,
    ) -> Outcome {
        for &Op { kind, n } in ops {
            match kind {
                Kind::Set => value.set(n),
                Kind::Add => _ = value.update(|value| *value += n),
                Kind::Unset => value.clear(),
                Kind::Push => list.push(n),
                Kind::KeepLast => list.keep_last(n as usize),
                Kind::RetainList => list.retain(|element| element % 3 != n % 3),
                Kind::Insert => map.insert(n, n),
                Kind::Increase => map.update(n, |count| *count += 1),
                Kind::Remove => _ = map.remove(&n),
                Kind::RetainMap => map.retain(|key, _| key % 3 != n % 3),
                Kind::ClearAll => _ = (value.clear(), list.clear(), map.clear()),
                Kind::SetTimer => cx.set_timer_in(seconds(1 + n as u64)),
                Kind::SetEventTimer => cx.set_event_timer(at + seconds(1 + n as u64)),
                Kind::CancelFirstTimer => { cx.timers().next() }.into_iter().for_each(|timer| cx.cancel_timer(timer)),
                Kind::Fail => {}
            }
        }
        let timers = cx.timers().map(|timer| format!("{timer:?}")).collect();
        let (list, map) = (list.iter().copied().collect(), map.iter().map(|(key, value)| (*key, *value)).collect());
        cx.emit(Seen { key: *cx.key(), cause, value: value.get().copied(), list, map, timers });
        if ops.iter().any(|op| op.kind == Kind::Fail) { Err("told to fail".into()) } else { Ok(()) }
    }
}

impl<const USES_EVENT_TIME: bool> Handler for Script<USES_EVENT_TIME> {
    type Key = i32;
    type Input = Row;
    type Output = Seen;
    type State = State;
    const EVENT_TIME: Option<&str> = if USES_EVENT_TIME { Some("at") } else { None };

    fn state(&self) -> State {
        let (value, list, map) = (ValueState::new("value"), ListState::new("list"), MapState::new("map"));
        let ttls = TTLS.map(seconds);
        if self.has_ttls { (value.ttl(ttls[0]), list.ttl(ttls[1]), map.ttl(ttls[2])) } else { (value, list, map) }
    }

    fn on_row(&self, row: Row, state: &mut State, cx: &mut Context<Self>) -> Outcome {
        let outcome = Self::run(&row.ops, row.at, row.id.to_string(), state, cx);
        assert!(!self.crashes.lock().remove(&row.id), "told to crash");
        outcome
    }

    fn on_timer(&self, timer: Timer, state: &mut State, cx: &mut Context<Self>) -> Outcome {
        let (ops, again) = ops_of(timer);
        match (timer, again) {
            (Timer::ProcessingTime(_), Some(time)) => cx.set_timer(time),
            (Timer::EventTime(_), Some(time)) => cx.set_event_timer(time),
            (_, None) => {}
        }
        Self::run(&ops, timer.time(), format!("{timer:?}"), state, cx)
    }
}
