//! Event-time timers, late rows, and watermarks on their way through the user's code.

use swiftwater::testing::json;

use super::*;

const VISITS: &str = "card STRING, amount BIGINT, at TIMESTAMP";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Visit {
    card: String,
    amount: i64,
    at: Timestamp,
}

fn visit(card: &str, amount: i64, second: i64) -> Visit {
    Visit { card: card.to_owned(), amount, at: Timestamp::from_secs(second) }
}

/// Emits a card's total ten seconds of event time after its first row, or, without event time, never.
struct Burst<const USES_EVENT_TIME: bool = true>;

impl<const USES_EVENT_TIME: bool> Handler for Burst<USES_EVENT_TIME> {
    type Key = String;
    type Input = Visit;
    type Output = Visit;
    type State = ValueState<i64>;
    const EVENT_TIME: Option<&str> = if USES_EVENT_TIME { Some("at") } else { None };

    fn state(&self) -> Self::State {
        ValueState::new("total")
    }

    fn on_row(&self, visit: Visit, total: &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        if total.get().is_none() {
            cx.set_event_timer(visit.at + seconds(10));
        }
        total.update(|total| *total += visit.amount);
        Ok(())
    }

    fn on_timer(&self, timer: Timer, total: &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        if cx.watermark() < Some(timer.time()) {
            return Err("the timer is early".into());
        }
        cx.emit(Visit { card: cx.key().clone(), amount: *total.get().ok_or("no total")?, at: timer.time() });
        total.clear();
        Ok(())
    }
}

fn watermarked(watermark: impl Into<Watermark>, handler: impl Handler) -> Result<Pipeline> {
    pipeline_of(VISITS, |visits| {
        visits.with_watermark("at", watermark)?.group_by(["card"]).transform_with_state(handler)
    })
}

#[tokio::test]
async fn a_timer_fires_when_the_watermark_reaches_it_and_survives_a_rescale() -> Result<()> {
    let mut test = TestRun::start(watermarked("2 seconds", Burst::<true>)?).await?;
    test.push("source", [visit("a", 1, 100), visit("b", 0, 111), visit("a", 2, 109)]).await?;
    test.advance(seconds(1000)).await?;
    assert_mentions(test.restart_with(watermarked("2 seconds", Burst::<false>)?).await.unwrap_err(), &["by at"]);
    test.restart_with(watermarked("2 seconds", Burst::<true>)?).await?;
    test.rescale(3).await?;
    assert_eq!(test.output::<Visit>("out")?, []);
    test.push("source", [visit("b", 0, 112)]).await?;
    assert_eq!(test.output::<Visit>("out")?, [visit("a", 3, 110)]);
    Ok(())
}

#[tokio::test]
async fn a_timer_fires_with_no_input_once_a_silent_partition_is_idle() -> Result<()> {
    let pipeline = watermarked(Watermark::delay(Duration::ZERO).idle_timeout("5 seconds"), Burst::<true>)?;
    let mut test = TestRun::options().partitions(2).parallelism(2).start(pipeline).await?;
    test.push("source", [visit("a", 1, 100), visit("b", 0, 110)]).await?;
    assert_eq!(test.output::<Visit>("out")?, []);
    test.advance(seconds(5)).await?;
    assert_eq!(test.output::<Visit>("out")?, [visit("a", 1, 110)]);
    Ok(())
}

#[tokio::test]
async fn an_idle_partition_holds_nothing_back_behind_an_async_map() -> Result<()> {
    let pipeline = pipeline_of(VISITS, |visits| {
        let visits = visits.with_watermark("at", Watermark::delay(Duration::ZERO).idle_timeout("5 seconds"))?;
        let visits = visits.map_async(AsyncMap::new(async |visit: Visit| Ok(visit)))?;
        visits.group_by(["card"]).transform_with_state(Burst::<true>)
    })?;
    let mut test = TestRun::options().partitions(2).parallelism(2).start(pipeline).await?;
    test.advance(seconds(5)).await?;
    test.push("source", [visit("a", 1, 100), visit("b", 0, 110)]).await?;
    assert_eq!(test.output::<Visit>("out")?, [visit("a", 1, 110)]);
    Ok(())
}

#[tokio::test]
async fn saved_timers_are_not_read_by_another_event_time() -> Result<()> {
    let mut test = TestRun::start(watermarked("2 seconds", Burst::<true>)?).await?;
    test.push("source", [visit("a", 1, 100)]).await?;
    let changed = pipeline_of(VISITS, |visits| {
        let visits = visits.with_watermark("to_timestamp_seconds(amount) AS at", "2 seconds")?;
        visits.group_by(["card"]).transform_with_state(Burst::<true>)
    })?;
    assert_mentions(test.restart_with(changed).await.unwrap_err(), &["by at", "to_timestamp_seconds(amount)"]);
    Ok(())
}

#[tokio::test]
async fn rows_are_late_only_for_a_handler_that_uses_event_time() -> Result<()> {
    let rows = || [json!(visit("a", 1, 100)), json!(visit("a", 2, 97)), json!({"card": "a", "amount": 4})];
    let mut test = TestRun::start(watermarked("2 seconds", Burst::<true>)?).await?;
    test.push("source", rows()).await?;
    assert_mentions(reasons(&mut test).join("\n"), &["is late for the watermark", "its event time is NULL"]);
    assert_eq!(last_state(&mut test).await.num_rows_dropped_by_watermark, 1);

    let mut test = TestRun::start(watermarked("2 seconds", Totals)?).await?;
    test.push("source", rows()).await?;
    assert_eq!(test.output::<Payment>("out")?, [pay("a", 1), pay("a", 3), pay("a", 7)]);
    Ok(())
}

#[tokio::test]
async fn event_time_needs_a_watermark() -> Result<()> {
    let pipeline = pipeline_of(VISITS, |visits| visits.group_by(["card"]).transform_with_state(Burst::<true>))?;
    assert_mentions(pipeline.check().await.unwrap_err(), &["`at` has no watermark", "with_watermark"]);
    Ok(())
}

#[tokio::test]
async fn a_watermark_overtakes_neither_calls_under_way_nor_the_rows_of_timers() -> Result<()> {
    let slowly = async |visit: Visit| {
        tokio::time::sleep(Duration::from_millis(5)).await;
        Ok(visit)
    };
    let pipeline = pipeline_of(VISITS, |visits| {
        let visits = visits.with_watermark("at", Duration::ZERO)?.map_async(AsyncMap::new(slowly).concurrency(500))?;
        let bursts = visits.group_by(["card"]).transform_with_state(Burst::<true>)?;
        bursts.group_by(["card"]).transform_with_state(Burst::<true>)
    })?;
    let mut test = TestRun::options().parallelism(2).start(pipeline).await?;
    // More cards than fire in one step.
    let cards = (0..700).map(|card| visit(&card.to_string(), 1, card));
    test.push("source", cards.chain([visit("last", 0, 1000)])).await?;
    assert_eq!(reasons(&mut test), [""; 0]);
    assert_eq!(test.output::<Visit>("out")?.len(), 700);
    Ok(())
}
