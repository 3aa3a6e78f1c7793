//! Per-row handlers, the async map and the testing kit.

mod async_map;
mod bad_rows;
mod changes;
mod event_time;
mod initial_state;
mod kit;
mod manual;
mod model;
mod state;
mod timers;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use swiftwater::prelude::*;
use swiftwater::testing::TestRun;
use swiftwater::{Result, progress::StateProgress};

const PAYMENTS: &str = "card STRING, amount BIGINT";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Payment {
    card: String,
    amount: i64,
}

fn pay(card: &str, amount: i64) -> Payment {
    Payment { card: card.to_owned(), amount }
}

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A flow named `flow` from `source` to the sink `out`, with its bad rows in the sink `bad`.
fn pipeline_of(schema: &str, steps: impl FnOnce(Stream) -> Result<Stream>) -> Result<Pipeline> {
    pipeline_within(u64::MAX, schema, steps)
}

fn pipeline_within(state_memory: u64, schema: &str, steps: impl FnOnce(Stream) -> Result<Stream>) -> Result<Pipeline> {
    let mut pipeline = Pipeline::new("test");
    let stream = steps(pipeline.read_stream(MemorySource::new(schema, 1)?)?)?;
    pipeline.create_sink("out", MemorySink::new())?;
    pipeline.create_sink("bad", MemorySink::new())?;
    pipeline.update_flow("flow", "out", stream).state_memory(state_memory).dead_letter("bad");
    Ok(pipeline)
}

fn by_card(handler: impl Handler) -> Result<Pipeline> {
    pipeline_of(PAYMENTS, |payments| payments.group_by(["card"]).transform_with_state(handler))
}

/// Why each new row in the sink `bad` is there.
fn reasons(test: &mut TestRun) -> Vec<String> {
    #[derive(Deserialize)]
    struct DeadLetter {
        reason: String,
    }
    test.output::<DeadLetter>("bad").unwrap().into_iter().map(|letter| letter.reason).collect()
}

/// Stops the flow, and gives the last report on its state.
async fn last_state(test: &mut TestRun) -> StateProgress {
    test.stop().await.unwrap();
    test.flow("flow").unwrap().last_progress().unwrap().state_operators.remove(0)
}

#[track_caller]
fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "expected {part:?} in: {text}"));
}

/// Emits each card's running total.
struct Totals;

impl Handler for Totals {
    type Key = String;
    type Input = Payment;
    type Output = Payment;
    type State = ValueState<i64>;

    fn state(&self) -> Self::State {
        ValueState::new("total")
    }

    fn on_row(&self, payment: Payment, total: &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        cx.emit(pay(cx.key(), *total.update(|total| *total += payment.amount)));
        Ok(())
    }
}
