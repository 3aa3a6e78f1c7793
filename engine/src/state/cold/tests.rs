use super::*;
use crate::state::hash_key;
use crate::time::NO_WATERMARK;

const START: Now = Now { clock: 0, watermark: NO_WATERMARK };

/// Each key is due at its own number: an even one by the clock, and an odd one by the watermark.
fn put(cold: &mut Cold, key: i64) {
    let visit = if key % 2 == 0 { Visit::at_clock(key) } else { Visit::at_watermark(key) };
    cold.put(&key.to_le_bytes(), hash_key(&key.to_le_bytes()), b"value", visit);
}

fn take(cold: &mut Cold, key: i64) {
    assert_eq!(cold.take(&key.to_le_bytes()).unwrap().as_deref(), Some(&b"value"[..]));
}

/// Takes the keys that are asked for. Those that are early go back, and the others are returned in order.
fn visit(cold: &mut Cold, now: Now) -> Vec<i64> {
    let mut visited = Vec::new();
    while let Some(due) = cold.due(now).unwrap() {
        for key in due.into_iter().map(|key| i64::from_le_bytes(key.try_into().unwrap())) {
            take(cold, key);
            let time = if key % 2 == 0 { now.clock } else { now.watermark };
            if key <= time { visited.push(key) } else { put(cold, key) }
        }
    }
    visited.sort();
    visited
}

#[test]
fn each_key_is_due_by_its_own_kind_of_time() {
    let mut cold = Cold::new(MIB);
    (1..=1000).rev().for_each(|key| put(&mut cold, key));
    take(&mut cold, 4);
    assert_eq!(cold.wake_at(), Some(2));
    assert_eq!(visit(&mut cold, Now { clock: 8, ..START }), [2, 6, 8]);
    assert_eq!(visit(&mut cold, Now { clock: 8, watermark: 5 }), [1, 3, 5]);
    assert_eq!(cold.wake_at(), Some(10));
    assert_eq!(visit(&mut cold, Now { clock: 1000, watermark: 1000 })[1..], Vec::from_iter(9..=1000));
    assert_eq!((cold.keys(), cold.wake_at()), (0, None));
}

/// A key that stays is filed among those that come and go, and must not keep their page alive.
#[test]
fn the_calendar_grows_with_the_keys_and_not_with_their_moves() {
    const RESTLESS: i64 = 200;
    let mut cold = Cold::new(MIB);
    (1..=RESTLESS).for_each(|key| put(&mut cold, key));
    for stayer in RESTLESS + 1..=700 {
        for key in 1..=RESTLESS {
            take(&mut cold, key);
            put(&mut cold, key);
        }
        put(&mut cold, stayer);
        assert!(visit(&mut cold, START).is_empty());
        assert!(cold.calendar.bytes() < 12_000, "{} bytes for {stayer} keys", cold.calendar.bytes());
    }
    assert_eq!(visit(&mut cold, Now { clock: 700, watermark: 700 }), Vec::from_iter(1..=700));
}
