//! What the engines are asked to do, and what the right answer is.
//!
//! To add a workload, add an entry to [`ALL`], a pipeline file of the same name to `examples/`, and a case to each peer
//! that has it.

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Value, json};

use crate::engine::Engine::{self, Bare, Flink, Relay, Spark, Streams, Swiftwater};
use crate::input::{Input, Payment, User};

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Topic,
    /// A table of each user's totals.
    Table,
}

/// Each payment gives at most one row, which carries the payment's `sent_us`.
pub struct Workload {
    pub name: &'static str,
    pub target: Target,
    pub engines: &'static [Engine],
    /// Whether a payment gives a row.
    keeps: fn(Payment) -> bool,
    /// The row that a payment gives.
    answer: fn(Payment, &Input) -> Value,
    /// The payment that a row claims to come from.
    cause: fn(&Value) -> Option<Payment>,
}

pub const COPY: Workload = Workload {
    name: "copy",
    target: Target::Topic,
    engines: &[Swiftwater, Relay, Spark, Flink, Streams],
    keeps: |_| true,
    answer: copied,
    cause: by_id,
};

const ENRICH: Workload = Workload {
    name: "enrich",
    target: Target::Topic,
    engines: &[Swiftwater, Spark, Flink, Streams],
    keeps: |payment| payment.amount() % 10 != 0,
    answer: enriched,
    cause: by_id,
};

const TOTALS: Workload = Workload { name: "totals", keeps: |_| true, answer: totals, cause: by_count, ..ENRICH };

const TOTALS_TO_POSTGRES: Workload =
    Workload { name: "totals_to_postgres", target: Target::Table, engines: &[Swiftwater, Bare, Spark], ..TOTALS };

const ALL: &[Workload] = &[COPY, ENRICH, TOTALS, TOTALS_TO_POSTGRES];

fn copied(payment: Payment, input: &Input) -> Value {
    let mut message = Vec::new();
    payment.write_json(input.sent_us(payment), &mut message);
    serde_json::from_slice(&message).expect("payments are JSON")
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
    let total: u64 = (1..=n).map(|ordinal| user.payment(ordinal).amount()).sum();
    json!({ "user_id": user.name(), "n": n, "total": total, "sent_us": input.sent_us(payment) })
}

fn by_id(row: &Value) -> Option<Payment> {
    Some(Payment { id: row["id"].as_u64()? })
}

fn by_count(row: &Value) -> Option<Payment> {
    let n = row["n"].as_u64().filter(|n| (1..1 << 24).contains(n))?;
    Some(User::named(row["user_id"].as_str()?)?.payment(n))
}

impl Workload {
    /// How many rows the first `payments` give.
    pub fn rows_from(&self, payments: u64) -> u64 {
        (0..payments).filter(|&id| (self.keeps)(Payment { id })).count() as u64
    }

    /// Fails unless `row` is the right answer to one of the input's payments, which it returns.
    pub fn check(&self, row: &Value, input: &Input) -> Result<Payment> {
        let cause = (self.cause)(row).filter(|&payment| payment.id < input.rows && (self.keeps)(payment));
        let cause = cause.with_context(|| format!("no payment gives {row}"))?;
        let answer = (self.answer)(cause, input);
        ensure!(*row == answer, "wrote {row} for {answer}");
        Ok(cause)
    }
}

pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|workload| workload.name)
}

pub fn parser() -> impl TypedValueParser<Value = &'static Workload> {
    let find = |name: String| ALL.iter().find(|workload| workload.name == name).ok_or("unknown workload");
    PossibleValuesParser::new(names()).try_map(find)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_right_row_passes_and_a_change_to_any_field_does_not() {
        let input = Input::backlog(1_000_000);
        for workload in ALL {
            let payment = (345_678..).map(|id| Payment { id }).find(|&payment| (workload.keeps)(payment)).unwrap();
            let row = (workload.answer)(payment, &input);
            assert_eq!(workload.check(&row, &input).unwrap().id, payment.id);
            for (field, value) in row.as_object().unwrap() {
                let mut wrong = row.clone();
                wrong[field] = value.as_u64().map_or(json!("user-00001"), |n| json!(n + 1));
                assert!(workload.check(&wrong, &input).is_err(), "{}: {wrong}", workload.name);
            }
        }
    }

    #[test]
    fn a_row_that_the_filter_should_drop_is_refused() {
        let input = Input::backlog(1000);
        let dropped = (0..1000).map(|id| Payment { id }).find(|payment| payment.amount() % 10 == 0).unwrap();
        assert!(ENRICH.check(&enriched(dropped, &input), &input).is_err());
    }
}
