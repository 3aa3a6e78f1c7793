//! Keys, rows and TTLs.

use std::sync::atomic::{AtomicUsize, Ordering};

use swiftwater::testing::json;
use swiftwater_tests::eventually_eq;

use super::*;

/// Emits the sum of the amounts of the last ten seconds.
struct Recent;

impl Handler for Recent {
    type Key = String;
    type Input = Payment;
    type Output = Payment;
    type State = ListState<i64>;

    fn state(&self) -> Self::State {
        ListState::new("amounts").ttl(seconds(10))
    }

    fn on_row(&self, payment: Payment, amounts: &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        amounts.push(payment.amount);
        cx.emit(pay(cx.key(), amounts.iter().sum()));
        Ok(())
    }
}

#[tokio::test]
async fn an_element_is_hidden_at_the_microsecond_when_it_expires() -> Result<()> {
    let mut test = TestRun::start(by_card(Recent)?).await?;
    test.push("source", [pay("a", 1)]).await?;
    test.advance(seconds(10) - Duration::from_micros(1)).await?;
    test.push("source", [pay("a", 10)]).await?;
    test.restart().await?;
    test.advance(Duration::from_micros(1)).await?;
    test.push("source", [pay("a", 100)]).await?;
    assert_eq!(test.output::<Payment>("out")?, [pay("a", 1), pay("a", 11), pay("a", 110)]);
    Ok(())
}

#[tokio::test]
async fn expired_state_is_freed_with_no_further_input_and_its_keys_leave_the_checkpoint() -> Result<()> {
    static DROPPED: AtomicUsize = AtomicUsize::new(0);

    #[derive(Serialize, Deserialize)]
    struct Counted(i64);

    impl Drop for Counted {
        fn drop(&mut self) {
            DROPPED.fetch_add(1, Ordering::SeqCst);
        }
    }

    struct Hoard;

    impl Handler for Hoard {
        type Key = String;
        type Input = Payment;
        type Output = Payment;
        type State = (ValueState<Counted>, ListState<Counted>, MapState<i64, Counted>);

        fn state(&self) -> Self::State {
            let ttl = seconds(5);
            (ValueState::new("value").ttl(ttl), ListState::new("list").ttl(ttl), MapState::new("map").ttl(ttl))
        }

        fn on_row(&self, _: Payment, (value, list, map): &mut Self::State, _: &mut Context<Self>) -> Outcome {
            value.set(Counted(0));
            list.push(Counted(0));
            map.insert(0, Counted(0));
            Ok(())
        }
    }

    let mut test = TestRun::start(by_card(Hoard)?).await?;
    test.push("source", (0..1000).map(|card| pay(&card.to_string(), 1))).await?;
    test.advance(seconds(4)).await?;
    assert_eq!(DROPPED.load(Ordering::SeqCst), 0);
    test.advance(seconds(2)).await?;
    eventually_eq(3000, async || DROPPED.load(Ordering::SeqCst)).await;
    assert_eq!(last_state(&mut test).await.num_rows_total, 0);
    // A handler with other variables would refuse any key that was still saved.
    test.restart_with(by_card(Totals)?).await
}

#[tokio::test]
async fn a_key_may_be_computed_and_rows_may_be_nested() -> Result<()> {
    #[derive(Deserialize)]
    struct Key {
        card: String,
        is_big: bool,
    }

    #[derive(Clone, Serialize, Deserialize)]
    struct Purchase {
        at: Timestamp,
        tags: Option<Vec<String>>,
    }

    #[derive(Serialize, Deserialize)]
    struct History {
        name: String,
        count: usize,
        before: Option<Purchase>,
        gaps: Vec<f64>,
    }

    struct Remember;

    impl Handler for Remember {
        type Key = Key;
        type Input = Purchase;
        type Output = History;
        type State = ListState<Purchase>;

        fn state(&self) -> Self::State {
            ListState::new("purchases")
        }

        fn on_row(&self, new: Purchase, purchases: &mut Self::State, cx: &mut Context<Self>) -> Outcome {
            let Key { card, is_big } = cx.key();
            let gaps = purchases.iter().map(|old| new.at.since(old.at).as_secs_f64()).collect();
            let before = purchases.last().cloned();
            purchases.push(new);
            cx.emit(History { name: format!("{card} {is_big}"), count: purchases.len(), before, gaps });
            Ok(())
        }
    }

    let pipeline = pipeline_of("card STRING, amount INT, at TIMESTAMP, tags ARRAY<STRING>", |purchases| {
        let histories =
            purchases.group_by(["amount > 9 AS is_big", "lower(card) AS card"]).transform_with_state(Remember)?;
        histories.filter("count > 1")?.select([
            "name",
            "before.tags",
            "date_part('second', before.at) AS second",
            "gaps",
        ])
    })?;
    let mut test = TestRun::options().parallelism(3).start(pipeline).await?;
    test.push("source", [json!({"card": "A", "amount": 10, "at": "2026-01-01T00:00:07Z", "tags": ["x"]})]).await?;
    test.restart().await?;
    let later = |amount| json!({"card": "a", "amount": amount, "at": "2026-01-01T00:00:08.500Z"});
    test.push("source", [later(1), later(20)]).await?;
    assert_eq!(test.output_json("out")?, [json!({"name": "a true", "tags": ["x"], "second": 7, "gaps": [1.5]})]);
    Ok(())
}

#[tokio::test]
async fn a_handler_can_follow_an_aggregate_and_another_handler() -> Result<()> {
    let pipeline = pipeline_of(PAYMENTS, |payments| {
        let counts = payments.group_by(["card"]).agg(["count(*) AS amount"])?.filter("amount <> 2")?;
        counts.group_by(["card"]).transform_with_state(Totals)?.group_by(["card"]).transform_with_state(Totals)
    })?;
    let mut test = TestRun::options().parallelism(2).keyed("out", ["card"]).start(pipeline).await?;
    test.push("source", [pay("a", 0), pay("a", 0)]).await?;
    test.rescale(3).await?;
    test.push("source", [pay("a", 0)]).await?;
    assert_eq!(test.output::<Payment>("out")?, [pay("a", 1 + (1 + 3))]);
    Ok(())
}

#[test]
fn every_mismatch_is_reported_when_the_pipeline_is_defined() {
    let define = |schema| pipeline_of(schema, |rows| rows.group_by(["card"]).transform_with_state(Totals)).unwrap_err();
    assert_mentions(define("card STRING, amuont BIGINT"), &["`Totals`", "its input", "field `amount`", "`amuont`"]);
    assert_mentions(define("card INT, amount DOUBLE"), &["its key", "`card` is Int32", "`amount` is Float64"]);
    let two_keys = pipeline_of(PAYMENTS, |rows| rows.group_by(["card", "amount"]).transform_with_state(Totals));
    assert_mentions(two_keys.unwrap_err(), &["its key", "takes 1 of the columns, and there are 2"]);
}

#[test]
fn mistakes_in_the_variables_are_reported_when_the_pipeline_is_defined() {
    struct Careless;

    impl Handler for Careless {
        type Key = String;
        type Input = Payment;
        type Output = Payment;
        type State = (ValueState<i64>, ListState<i64>, ListState<i64>);
        const EVENT_TIME: Option<&str> = Some("amount");
        const DROPPED: &[&str] = &["b"];

        fn state(&self) -> Self::State {
            (ValueState::new("a").ttl(Duration::ZERO), ListState::new("a"), ListState::new("b"))
        }

        fn on_row(&self, _: Payment, _: &mut Self::State, _: &mut Context<Self>) -> Outcome {
            Ok(())
        }
    }

    let mistakes = ["`a` needs a TTL longer", "`a` is declared twice", "`b` is both", "no such TIMESTAMP"];
    assert_mentions(by_card(Careless).unwrap_err(), &mistakes);
}
