//! Card fraud: three rules that send alerts to Kafka, and live features in Postgres. `docs/fraud-guide.md` explains it.
//!
//! Reads `STORAGE`, `BROKERS`, `DATABASE_URL` and `BLOCKLIST` (a CSV file) from the environment.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use swiftwater::prelude::*;
use swiftwater::{Result, env};

/// A payment is `approved` at once, or `challenged` and then sent again as `confirmed` if its card's holder agrees.
const PAYMENT: &str = "id BIGINT, card STRING, merchant STRING, cents BIGINT, status STRING, made_at TIMESTAMP";

const BLOCKED: &str = "
    SELECT id, card, 'blocked merchant: ' || reason AS reason
    FROM payments JOIN blocklist USING (merchant)
    WHERE status <> 'confirmed'";

/// Each payment, with what its card did in the ten minutes up to it.
const VELOCITY: &str = "
    SELECT id, card, made_at, count(*) OVER recent AS payments_10m, sum(cents) OVER recent AS cents_10m
    FROM payments
    WHERE status <> 'confirmed'
    WINDOW recent AS (PARTITION BY card ORDER BY made_at RANGE INTERVAL '10 minutes' PRECEDING)";

const TOO_FAST: &str = "
    SELECT id, card, concat(payments_10m, ' payments in 10 minutes') AS reason
    FROM velocity
    WHERE payments_10m >= 5";

const FEATURES: &str = "SELECT card, made_at, payments_10m, cents_10m FROM velocity";

#[tokio::main]
async fn main() -> Result<()> {
    let pipeline = fraud(&env("BROKERS")?, &env("DATABASE_URL")?, &env("BLOCKLIST")?).await?;
    pipeline.storage(env("STORAGE")?).cli().await
}

async fn fraud(brokers: &str, database_url: &str, blocklist: &str) -> Result<Pipeline> {
    let mut pipeline = Pipeline::new("fraud");
    let kafka = || Kafka::new(brokers);

    let payments = pipeline
        .read_stream(kafka().subscribe("payments").starting_offsets("earliest").json(PAYMENT))?
        .with_watermark("made_at", Watermark::delay("1 minute").idle_timeout("1 minute").future_limit("1 minute"))?;
    let blocklist = Csv::new(blocklist).schema("merchant STRING, reason STRING");
    let blocklist = pipeline.read(blocklist.refresh_interval(Duration::from_secs(10))).await?;
    pipeline.create_view("payments", payments)?;
    pipeline.create_view("blocklist", blocklist)?;
    pipeline.create_view("velocity", pipeline.sql(VELOCITY)?)?;

    let features = Postgres::url(database_url).table("card_features").upsert_key(["card"]).version_column("made_at");
    pipeline.create_sink("features", features)?;
    pipeline.create_sink("alerts", kafka().topic("alerts").write_json().key_column("card"))?;
    pipeline.create_sink("rejects", kafka().topic("rejects"))?;

    let by_card = pipeline.sql("SELECT * FROM payments WHERE status <> 'approved'")?.group_by(["card"]);
    let unconfirmed = by_card.transform_with_state(Unconfirmed { patience: Duration::from_mins(2) })?;

    // Each flow has its own checkpoint, so a rule can come or go without touching the others.
    pipeline.append_flow("blocked", "alerts", pipeline.sql(BLOCKED)?).dead_letter("rejects");
    pipeline.append_flow("too_fast", "alerts", pipeline.sql(TOO_FAST)?).dead_letter("rejects");
    pipeline.append_flow("unconfirmed", "alerts", unconfirmed).dead_letter("rejects");
    pipeline.update_flow("features", "features", pipeline.sql(FEATURES)?).dead_letter("rejects");
    Ok(pipeline)
}

/// Raises an alert when a challenged payment is not confirmed in time.
struct Unconfirmed {
    patience: Duration,
}

#[derive(Deserialize)]
struct Payment {
    id: i64,
    status: String,
}

#[derive(Serialize, Deserialize)]
struct Alert {
    id: i64,
    card: String,
    reason: String,
}

impl Handler for Unconfirmed {
    type Key = String;
    type Input = Payment;
    type Output = Alert;
    /// The deadline of each of the card's open challenges, by the payment's id.
    type State = MapState<i64, Timestamp>;

    fn state(&self) -> Self::State {
        MapState::new("deadlines")
    }

    fn on_row(&self, payment: Payment, deadlines: &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        match payment.status.as_str() {
            "challenged" => {
                let deadline = cx.now() + self.patience;
                deadlines.insert(payment.id, deadline);
                cx.set_timer(deadline);
            }
            "confirmed" => _ = deadlines.remove(&payment.id),
            other => return Err(format!("`{other}` is not a payment's status").into()),
        }
        Ok(())
    }

    fn on_timer(&self, timer: Timer, deadlines: &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        deadlines.retain(|&id, &deadline| {
            let is_overdue = deadline <= timer.time();
            if is_overdue {
                cx.emit(Alert { id, card: cx.key().clone(), reason: "not confirmed in time".to_owned() });
            }
            !is_overdue
        });
        Ok(())
    }
}

/// These run the same pipeline with no broker, no database and no sleep: `cargo test --example fraud`.
#[cfg(test)]
mod tests {
    use swiftwater::testing::{TestRun, json};

    use super::*;

    async fn start() -> Result<TestRun> {
        let blocklist = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/blocklist.csv");
        let pipeline = fraud("127.0.0.1:1", "postgresql://nobody@127.0.0.1:1/none", blocklist).await?;
        TestRun::options().keyed("features", ["card"]).start(pipeline).await
    }

    async fn pay(test: &mut TestRun, id: i64, merchant: &str, status: &str) -> Result<()> {
        let now = test.now();
        let payment =
            json!({"id": id, "card": "4111", "merchant": merchant, "cents": 250, "status": status, "made_at": now});
        test.push("payments", [payment]).await
    }

    fn alerts(test: &mut TestRun) -> Result<Vec<String>> {
        Ok(test.output::<Alert>("alerts")?.iter().map(|alert| format!("{}: {}", alert.id, alert.reason)).collect())
    }

    #[tokio::test]
    async fn a_payment_to_a_blocked_merchant_raises_an_alert() -> Result<()> {
        let mut test = start().await?;
        pay(&mut test, 1, "bakery", "approved").await?;
        pay(&mut test, 2, "quick-coin", "approved").await?;
        assert_eq!(alerts(&mut test)?, ["2: blocked merchant: unlicensed exchange"]);
        Ok(())
    }

    #[tokio::test]
    async fn the_fifth_payment_in_ten_minutes_raises_an_alert() -> Result<()> {
        let mut test = start().await?;
        for (id, minutes_later) in [(1, 0), (2, 8), (3, 1), (4, 1), (5, 1), (6, 1)] {
            test.advance(Duration::from_mins(minutes_later)).await?;
            pay(&mut test, id, "bakery", "approved").await?;
        }
        assert_eq!(alerts(&mut test)?, ["6: 5 payments in 10 minutes"]);
        let features = &test.output_json("features")?[0];
        assert_eq!([&features["payments_10m"], &features["cents_10m"]], [5, 1250]);
        Ok(())
    }

    #[tokio::test]
    async fn an_unconfirmed_payment_raises_an_alert_even_across_a_restart() -> Result<()> {
        let mut test = start().await?;
        pay(&mut test, 1, "jeweller", "challenged").await?;
        pay(&mut test, 2, "airline", "challenged").await?;
        pay(&mut test, 1, "jeweller", "confirmed").await?;
        test.advance(Duration::from_secs(119)).await?;
        assert!(alerts(&mut test)?.is_empty());

        test.restart().await?;
        test.advance(Duration::from_secs(1)).await?;
        assert_eq!(alerts(&mut test)?, ["2: not confirmed in time"]);
        Ok(())
    }

    #[tokio::test]
    async fn a_payment_with_an_unknown_status_is_set_aside() -> Result<()> {
        let mut test = start().await?;
        pay(&mut test, 1, "bakery", "lost").await?;
        assert_eq!(test.output_json("rejects")?[0]["reason"], "`lost` is not a payment's status");
        Ok(())
    }
}
