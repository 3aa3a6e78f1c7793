//! The example of `docs/handlers.md` and `docs/testing-pipelines.md`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use swiftwater::prelude::*;
use swiftwater::testing::{TestRun, json};

#[derive(Deserialize)]
struct Payment {
    amount: i64,
}

#[derive(Serialize, Deserialize)]
struct Alert {
    card: String,
    amounts: Vec<i64>,
    at: Timestamp,
}

struct CardTesting;

impl Handler for CardTesting {
    type Key = String;
    type Input = Payment;
    type Output = Alert;
    type State = (ListState<i64>, ValueState<bool>);

    fn state(&self) -> Self::State {
        (ListState::new("small").ttl(Duration::from_mins(10)), ValueState::new("warned").ttl(Duration::from_hours(1)))
    }

    fn on_row(&self, payment: Payment, (small, warned): &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        if payment.amount < 200 {
            small.push(payment.amount);
        }
        if small.len() >= 3 && warned.get().is_none() {
            cx.emit(Alert { card: cx.key().clone(), amounts: small.iter().copied().collect(), at: cx.now() });
            warned.set(true);
        }
        Ok(())
    }
}

fn fraud() -> swiftwater::Result<Pipeline> {
    let mut pipeline = Pipeline::new("fraud").storage("checkpoints");
    let payments =
        pipeline.read_stream(Kafka::new("127.0.0.1:1").subscribe("payments").json("card STRING, amount BIGINT"))?;
    pipeline.create_sink("alerts", Kafka::new("127.0.0.1:1").topic("alerts"))?;
    pipeline.append_flow("card_testing", "alerts", payments.group_by(["card"]).transform_with_state(CardTesting)?);
    Ok(pipeline)
}

#[tokio::test]
async fn three_small_payments_in_ten_minutes_raise_an_alert() -> swiftwater::Result<()> {
    let mut test = TestRun::start(fraud()?).await?;
    let small = |amount| json!({"card": "4111", "amount": amount});

    test.push("payments", [small(1)]).await?;
    test.advance(Duration::from_mins(11)).await?;
    test.push("payments", [small(2), small(3)]).await?;
    assert!(test.output_json("alerts")?.is_empty());

    test.restart().await?;
    test.push("payments", [small(4)]).await?;
    assert_eq!(test.output::<Alert>("alerts")?[0].amounts, [2, 3, 4]);
    Ok(())
}
