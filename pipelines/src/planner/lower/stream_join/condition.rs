//! Splits the condition of a join of two streams into equal keys, bounds on event time, and the rest.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Column;
use datafusion::logical_expr::utils::{find_valid_equijoin_key_pair, split_conjunction_owned};
use datafusion::logical_expr::{Between, BinaryExpr, Expr, Join, Operator};
use swiftwater_engine::{Error, Result};
use swiftwater_operators::from_datafusion;
use swiftwater_operators::functions::constant_length;

use crate::planner::event_time::EventTimes;

pub struct Condition {
    /// The left's half, then the right's.
    pub keys: Vec<[Expr; 2]>,
    pub times: [Column; 2],
    /// For each side, how many microseconds later than one of its rows a partner can be.
    pub reach: [i64; 2],
    pub rest: Vec<Expr>,
}

impl Condition {
    pub fn of(node: &Join) -> Result<Self> {
        let candidates = [&node.left, &node.right].map(|side| EventTimes::of(side).timestamps());
        let equalities = node.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
        let tests = equalities.chain(node.filter.clone().into_iter().flat_map(split_conjunction_owned));
        let (mut keys, mut rest, mut times, mut reach) = (Vec::new(), Vec::new(), None, [None::<i64>; 2]);
        for test in tests.flat_map(without_between) {
            if let Some((columns, limits)) = bound(&test, &candidates)
                && *times.get_or_insert_with(|| columns.clone()) == columns
            {
                reach = [0, 1].map(|side| reach[side].into_iter().chain(limits[side]).min());
            } else if let Some((left, right)) = key_pair(&test, node)? {
                keys.push([left, right]);
            } else {
                rest.push(test);
            }
        }
        let (Some(times), [Some(left), Some(right)]) = (times, reach) else {
            let help = if candidates.iter().any(Vec::is_empty) {
                "give both a watermark and bound their times, or read one side as a table; to join windows, select \
                 `window_time(window)` on each side and compare those"
            } else {
                "bound the event times both ways, as in `b.ts BETWEEN a.ts AND a.ts + INTERVAL '1 hour'`"
            };
            return Err(Error::invalid(
                "a join of two streams needs bounds on their event times, or rows would have to be kept for ever",
            )
            .with_help(help));
        };
        if left.saturating_add(right) < 0 {
            return Err(Error::invalid("no two rows can meet the bounds that this join puts on their event times"));
        }
        Ok(Self { keys, times, reach: [left, right], rest })
    }
}

fn without_between(test: Expr) -> Vec<Expr> {
    match test {
        Expr::Between(Between { expr, negated: false, low, high }) => vec![expr.clone().gt_eq(*low), expr.lt_eq(*high)],
        other => vec![other],
    }
}

fn key_pair(test: &Expr, node: &Join) -> Result<Option<(Expr, Expr)>> {
    match test {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if !test.is_volatile() => {
            find_valid_equijoin_key_pair(left, right, node.left.schema(), node.right.schema()).map_err(from_datafusion)
        }
        _ => Ok(None),
    }
}

/// The two event times that `test` compares, and the limit that it puts on each side's reach.
fn bound(test: &Expr, candidates: &[Vec<Column>; 2]) -> Option<([Column; 2], [Option<i64>; 2])> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = test else { return None };
    let (mut left, mut op, mut right) = (shifted(left)?, *op, shifted(right)?);
    if !candidates[0].contains(left.0) {
        (left, op, right) = (right, op.swap()?, left);
    }
    if !candidates[0].contains(left.0) || !candidates[1].contains(right.0) {
        return None;
    }
    // The test now reads: lead `op` the right's time less the left's.
    let lead = left.1.checked_sub(right.1)?;
    let limits = match op {
        Operator::Eq => [Some(lead), Some(lead.checked_neg()?)],
        Operator::GtEq => [Some(lead), None],
        Operator::Gt => [Some(lead.checked_sub(1)?), None],
        Operator::LtEq => [None, Some(lead.checked_neg()?)],
        Operator::Lt => [None, Some(lead.checked_add(1)?.checked_neg()?)],
        _ => return None,
    };
    Some(([left.0.clone(), right.0.clone()], limits))
}

/// Reads a column plus or minus constant intervals.
fn shifted(expr: &Expr) -> Option<(&Column, i64)> {
    match expr {
        Expr::Column(column) => Some((column, 0)),
        Expr::Cast(cast) if keeps_the_instant(cast.field.data_type()) => shifted(&cast.expr),
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right }) => {
            let ((column, shift), length) = (shifted(left)?, constant_length(right.as_literal()).ok()?);
            Some((column, if *op == Operator::Plus { shift.checked_add(length)? } else { shift.checked_sub(length)? }))
        }
        _ => None,
    }
}

/// True of the casts that let a time with no zone be compared with one in UTC.
fn keeps_the_instant(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, zone)
        if matches!(zone.as_deref(), None | Some("UTC" | "+00:00")))
}
