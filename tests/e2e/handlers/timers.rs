//! Processing-time timers.

use swiftwater_tests::eventually_eq;

use super::*;

/// Emits a card's last amount once it has been quiet for a while.
struct Quiet(Duration);

impl Handler for Quiet {
    type Key = String;
    type Input = Payment;
    type Output = Payment;
    type State = ValueState<i64>;

    fn state(&self) -> Self::State {
        ValueState::new("last")
    }

    fn on_row(&self, payment: Payment, last: &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        last.set(payment.amount);
        cx.cancel_timers();
        cx.set_timer_in(self.0);
        Ok(())
    }

    fn on_timer(&self, _: Timer, last: &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        cx.emit(pay(cx.key(), *last.get().ok_or("no amount")?));
        last.clear();
        Ok(())
    }
}

#[tokio::test]
async fn a_timer_fires_once_at_its_time_across_restarts_and_then_its_key_is_removed() -> Result<()> {
    let mut test = TestRun::start(by_card(Quiet(seconds(10)))?).await?;
    test.push("source", [pay("a", 1), pay("b", 2)]).await?;
    test.advance(seconds(5)).await?;
    test.push("source", [pay("b", 3)]).await?;
    test.rescale(4).await?;
    test.advance(seconds(5) - Duration::from_micros(1)).await?;
    assert_eq!(test.output::<Payment>("out")?, []);
    test.advance(Duration::from_micros(1)).await?;
    assert_eq!(test.output::<Payment>("out")?, [pay("a", 1)]);
    assert_eq!(last_state(&mut test).await.num_rows_total, 1);

    test.advance(seconds(60)).await?;
    test.restart().await?;
    assert_eq!(test.output::<Payment>("out")?, [pay("b", 3)]);
    assert_eq!(last_state(&mut test).await.num_rows_total, 0);
    Ok(())
}

#[tokio::test]
async fn timers_fire_by_the_system_clock_with_no_input_and_no_checkpoint() -> Result<()> {
    let (source, sink, mut pipeline) = (MemorySource::new(PAYMENTS, 1)?, MemorySink::new(), Pipeline::new("test"));
    let handler = Quiet(Duration::from_millis(30));
    let quiet = pipeline.read_stream(source.clone())?.group_by(["card"]).transform_with_state(handler)?;
    pipeline.create_sink("out", sink.clone())?;
    pipeline.append_flow("flow", "out", quiet).interval(seconds(3600));
    let running = pipeline.start().await?;
    let rows: Vec<_> = (0..2000).map(|card| format!(r#"{{"card": "{card}", "amount": 1}}"#)).collect();
    source.push_json(0, &Vec::from_iter(rows.iter().map(String::as_str)))?;
    eventually_eq(2000, async || sink.batches().iter().map(|batch| batch.num_rows()).sum::<usize>()).await;
    running.stop().await
}

#[tokio::test]
async fn a_timer_that_would_fire_for_ever_is_a_bad_row_and_an_undeclared_event_timer_fails_the_flow() -> Result<()> {
    struct Restless;

    impl Handler for Restless {
        type Key = String;
        type Input = Payment;
        type Output = Payment;
        type State = ();

        fn state(&self) {}

        fn on_row(&self, payment: Payment, (): &mut (), cx: &mut Context<Self>) -> Outcome {
            if payment.amount == 0 {
                cx.set_timer(cx.now())
            } else {
                cx.set_event_timer(cx.now())
            }
            Ok(())
        }

        fn on_timer(&self, timer: Timer, (): &mut (), cx: &mut Context<Self>) -> Outcome {
            cx.set_timer(timer.time());
            Ok(())
        }
    }

    let mut test = TestRun::start(by_card(Restless)?).await?;
    test.push("source", [pay("a", 0)]).await?;
    let [letter] = &test.output_json("bad")?[..] else { panic!("expected one dead letter") };
    assert_mentions(letter, &["could fire for ever", r#"{\"card\":\"a\"}"#]);
    assert_mentions(test.push("source", [pay("a", 1)]).await.unwrap_err(), &["must name its `EVENT_TIME`"]);
    Ok(())
}
