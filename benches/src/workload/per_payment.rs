//! The right answers to the workloads in which a payment gives at most one row, which can be checked by itself.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::input::{Input, Payment, Shape, User};

#[derive(Clone, Copy)]
pub struct PerPayment {
    /// Rows checked at the end of each partition. A running total there vouches for all of its user's payments.
    pub checked: i64,
    /// Whether a payment gives a row.
    pub keeps: fn(Payment) -> bool,
    /// The row that a payment gives.
    pub answer: fn(Payment, &Input) -> Value,
    /// The payment that a row claims to come from.
    pub cause: fn(&Value, &Input) -> Option<Payment>,
}

pub const COPIED: PerPayment = PerPayment { checked: 5000, keeps: |_| true, answer: copied, cause: by_id };
pub const ENRICHED: PerPayment = PerPayment { keeps: |payment| payment.amount() % 10 != 0, answer: enriched, ..COPIED };
pub const TOTALS: PerPayment = PerPayment { answer: totals, cause: by_count, ..COPIED };
pub const JUDGED: PerPayment = PerPayment { answer: judged, ..COPIED };

/// Each answer reads a whole window, so fewer are checked.
pub const fn velocities<const ROWS: u64>() -> PerPayment {
    PerPayment { checked: 50, answer: velocity::<ROWS>, ..COPIED }
}

fn copied(payment: Payment, input: &Input) -> Value {
    serde_json::from_slice(&input.message(payment)).expect("payments are JSON")
}

fn enriched(payment: Payment, input: &Input) -> Value {
    json!({
        "id": payment.id,
        "user_id": payment.user().name(),
        "merchant": format!("merchant-{}", payment.merchant()),
        "amount": payment.amount(),
        "sent_us": input.sent_us(payment),
    })
}

fn totals(payment: Payment, input: &Input) -> Value {
    let (user, n) = (payment.user(), payment.ordinal());
    let total: u64 = payment.earlier().chain([payment]).map(Payment::amount).sum();
    json!({ "user_id": user.name(), "n": n, "total": total, "sent_us": input.sent_us(payment) })
}

fn judged(payment: Payment, input: &Input) -> Value {
    let (user, before) = (payment.user(), payment.ordinal() - 1);
    let total: u64 = payment.earlier().map(Payment::amount).sum();
    let usual = total.checked_div(before).unwrap_or(payment.amount());
    json!({
        "user_id": user.name(),
        "id": payment.id,
        "usual": usual,
        "flagged": payment.amount() > 2 * usual,
        "sent_us": input.sent_us(payment),
    })
}

/// A card has every fourth payment, if it is in the card's partition. That makes eight cards.
fn velocity<const ROWS: u64>(payment: Payment, _: &Input) -> Value {
    let (user, in_range) = (payment.user(), payment.id.saturating_sub(ROWS * 8)..=payment.id);
    let recent = in_range.rev().step_by(4).map(|id| payment.shape.payment(id));
    let amounts: Vec<_> =
        recent.filter(|other| other.partition() == payment.partition()).map(Payment::amount).collect();
    let (n, total, highest) = (amounts.len(), amounts.iter().sum::<u64>(), amounts.iter().max());
    json!({ "id": payment.id, "user_id": user.name(), "n": n, "total": total, "highest": highest })
}

fn by_id(row: &Value, input: &Input) -> Option<Payment> {
    Some(input.shape.payment(row["id"].as_u64()?))
}

fn by_count(row: &Value, input: &Input) -> Option<Payment> {
    let n = row["n"].as_u64().filter(|n| (1..=input.rows).contains(n))?;
    Some(input.shape.payment_of(User::named(row["user_id"].as_str()?, input.shape)?, n))
}

impl PerPayment {
    /// How many rows the payments with these numbers give.
    pub fn rows_from(&self, ids: Range<u64>, shape: &'static Shape) -> u64 {
        ids.filter(|&id| (self.keeps)(shape.payment(id))).count() as u64
    }

    /// Fails unless `row` is the right answer to one of the input's payments, which it returns.
    pub fn check(&self, row: &Value, input: &Input) -> Result<Payment> {
        let cause = (self.cause)(row, input).filter(|&payment| payment.id < input.rows && (self.keeps)(payment));
        let cause = cause.with_context(|| format!("no payment gives {row}"))?;
        let answer = (self.answer)(cause, input);
        ensure!(*row == answer, "wrote {row} for {answer}");
        Ok(cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::{Answers, all};

    #[test]
    fn a_right_row_passes_and_a_change_to_any_field_does_not() {
        for workload in all() {
            let input = Input::backlog(workload.shape, 1_000_000);
            let Answers::PerPayment(answers) = &workload.answers else { continue };
            let payment = input.payments().skip(345_678).find(|&payment| (answers.keeps)(payment)).unwrap();
            let row = (answers.answer)(payment, &input);
            assert_eq!(answers.check(&row, &input).unwrap().id, payment.id);
            for (field, value) in row.as_object().unwrap() {
                let mut wrong = row.clone();
                wrong[field] = value.as_u64().map_or(json!("user-00002"), |n| json!(n + 1));
                assert!(answers.check(&wrong, &input).is_err(), "{}: {wrong}", workload.name);
            }
        }
    }

    #[test]
    fn a_row_that_the_filter_should_drop_is_refused() {
        let input = Input::backlog(&Shape::USUAL, 1000);
        let dropped = input.payments().find(|payment| payment.amount() % 10 == 0).unwrap();
        assert!(ENRICHED.check(&enriched(dropped, &input), &input).is_err());
    }
}
