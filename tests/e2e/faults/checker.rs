//! Works out the right answer from the input alone, and compares. It uses nothing of the product.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Debug};

use super::input::{Message, Payment};
use super::setup::{Delivery, Setup, Sink};

/// An amount of 0 fails in the filter, and the sinks refuse any row with padding.
pub const QUERY: &str = "
    SELECT k, n, total, newest, CASE WHEN newest % 100 = 20 THEN repeat('x', 60000) ELSE '' END AS padding
    FROM (SELECT k, count(*) AS n, sum(amount) AS total, max(id) AS newest
          FROM payments WHERE 1000 / amount > 0 GROUP BY k)";

/// A key, and its count, total and newest id.
pub type Row = [i64; 4];
/// A partition and an offset.
pub type Position = [i64; 2];

/// What a lane has left behind.
pub struct Found {
    pub rows: Vec<Row>,
    pub dead_letters: Vec<Position>,
    pub state: Vec<Row>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Problem {
    LostRow,
    RepeatedRow,
    WrongRow,
    LostDeadLetter,
    WrongDeadLetter,
    WrongState,
}

#[derive(Default)]
pub struct Verdict {
    rows: usize,
    /// Also where they are allowed.
    repeats: usize,
    dead_letters: usize,
    keys: usize,
    /// How many there are of each, and the first few.
    problems: BTreeMap<Problem, String>,
}

#[derive(Default)]
struct Answer {
    /// Each that the sink takes, in order.
    updates: Vec<Row>,
    unusable: BTreeSet<Position>,
    refused: BTreeSet<Position>,
    state: BTreeMap<i64, Row>,
}

fn answer(input: &[Message]) -> Answer {
    let mut answer = Answer::default();
    for message in input {
        let position = [message.partition.into(), message.offset];
        let Some(Payment { id, key, amount: amount @ 1.. }) = message.payment else {
            answer.unusable.insert(position);
            continue;
        };
        let [_, count, total, _] = answer.state.get(&key).copied().unwrap_or_default();
        let row = [key, count + 1, total + amount, id];
        answer.state.insert(key, row);
        if id % 100 == 20 {
            answer.refused.insert(position);
        } else {
            answer.updates.push(row);
        }
    }
    answer
}

pub fn judge(Setup(sink, delivery, _): Setup, input: &[Message], mut found: Found) -> Verdict {
    let Answer { mut updates, unusable, refused, state } = answer(input);
    let bad = &unusable | &refused;
    let mut due_letters = &bad;
    if sink == Sink::Upserts {
        updates = updates.iter().map(|&row| (row[0], row)).collect::<BTreeMap<_, _>>().into_values().collect();
        // A row that a later one replaces in its batch is never sent, and so never refused.
        due_letters = &unusable;
    }
    let (due, rows) = (BTreeSet::from_iter(updates), BTreeSet::from_iter(found.rows.iter().copied()));
    let letters = BTreeSet::from_iter(found.dead_letters);
    let (due_state, keys) = (BTreeSet::from_iter(state.into_values()), found.state.len());
    found.rows.sort();
    let repeats: Vec<_> = found.rows.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect();

    let mut verdict =
        Verdict { rows: rows.len(), repeats: repeats.len(), dead_letters: letters.len(), keys, ..Verdict::default() };
    verdict.note(Problem::LostRow, due.difference(&rows));
    verdict.note(Problem::WrongRow, rows.difference(&due));
    verdict.note(Problem::RepeatedRow, repeats.iter().filter(|_| delivery == Delivery::ExactlyOnce));
    verdict.note(Problem::LostDeadLetter, due_letters.difference(&letters));
    verdict.note(Problem::WrongDeadLetter, letters.difference(&bad));
    verdict.note(Problem::WrongState, due_state.symmetric_difference(&BTreeSet::from_iter(found.state)));
    verdict
}

impl Verdict {
    pub fn is_clean(&self) -> bool {
        self.rows > 0 && self.problems.is_empty()
    }

    pub fn finds(&self, problem: Problem) -> bool {
        self.problems.contains_key(&problem)
    }

    fn note(&mut self, problem: Problem, cases: impl Iterator<Item = impl Debug>) {
        let cases: Vec<_> = cases.collect();
        if !cases.is_empty() {
            self.problems.insert(problem, format!("{}, such as {:?}", cases.len(), &cases[..cases.len().min(5)]));
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, repeats, dead_letters, keys, problems } = self;
        write!(f, "{rows} rows, {repeats} repeats, {dead_letters} dead letters, {keys} keys, problems {problems:?}")
    }
}

#[test]
fn each_kind_of_damage_has_its_own_name() {
    let paid = |id, amount| Some(Payment { id, key: 7, amount });
    let payments = [paid(18, 5), None, paid(20, 6), paid(21, 0), paid(22, 1)];
    let input: Vec<_> =
        (0..).zip(payments).map(|(offset, payment)| Message { partition: 0, offset, payment }).collect();
    let problems = |damage: fn(&mut Found)| {
        let (rows, state) = (vec![[7, 1, 5, 18], [7, 3, 12, 22]], vec![[7, 3, 12, 22]]);
        let mut found = Found { rows, dead_letters: vec![[0, 1], [0, 2], [0, 3], [0, 3]], state };
        damage(&mut found);
        Vec::from_iter(judge(super::setup::SETUPS[0], &input, found).problems.into_keys())
    };
    assert_eq!(problems(|_| ()), []);
    assert_eq!(problems(|found| found.rows.truncate(1)), [Problem::LostRow]);
    assert_eq!(problems(|found| found.rows.push([7, 1, 5, 18])), [Problem::RepeatedRow]);
    assert_eq!(problems(|found| found.rows.push([7, 2, 11, 20])), [Problem::WrongRow]);
    assert_eq!(problems(|found| found.dead_letters.truncate(2)), [Problem::LostDeadLetter]);
    assert_eq!(problems(|found| found.dead_letters.push([0, 4])), [Problem::WrongDeadLetter]);
    assert_eq!(problems(|found| found.state[0][2] += 1), [Problem::WrongState]);
}
