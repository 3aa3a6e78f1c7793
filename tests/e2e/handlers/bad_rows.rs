//! Errors and panics in a handler, and rows that do not fit it.

use swiftwater::testing::json;

use super::*;

/// Adds first and objects afterwards, so that there is something to undo.
struct Fussy;

impl Handler for Fussy {
    type Key = String;
    type Input = Payment;
    type Output = Payment;
    type State = ValueState<i64>;

    fn state(&self) -> Self::State {
        Totals.state()
    }

    fn on_row(&self, payment: Payment, total: &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        cx.emit(pay(cx.key(), *total.update(|total| *total += payment.amount)));
        assert!(payment.amount != 13, "unlucky amount");
        if payment.amount < 0 {
            cx.set_timer(cx.now());
            return Err("a refund".into());
        }
        Ok(())
    }
}

fn strict(handler: impl Handler) -> Result<Pipeline> {
    let mut pipeline = Pipeline::new("test");
    let payments = pipeline.read_stream(MemorySource::new(PAYMENTS, 1)?)?;
    pipeline.create_sink("out", MemorySink::new())?;
    pipeline.create_sink("copy", MemorySink::new())?;
    pipeline.append_flow("flow", "out", payments.clone().group_by(["card"]).transform_with_state(handler)?);
    pipeline.append_flow("bystander", "copy", payments);
    Ok(pipeline)
}

#[tokio::test]
async fn an_error_undoes_the_state_timers_and_output_of_its_row_only() -> Result<()> {
    let mut test = TestRun::start(by_card(Fussy)?).await?;
    test.push("source", [pay("a", 1), pay("a", -5), pay("b", -5), pay("a", 2)]).await?;
    assert_eq!(test.output::<Payment>("out")?, [pay("a", 1), pay("a", 3)]);
    assert_eq!(reasons(&mut test), ["a refund", "a refund"]);
    assert_eq!(last_state(&mut test).await.num_rows_total, 1);
    Ok(())
}

#[tokio::test]
async fn by_default_an_error_stops_the_flow_at_its_row_and_a_mended_handler_goes_on() -> Result<()> {
    let mut test = TestRun::start(strict(Fussy)?).await?;
    test.push("source", [pay("a", 10)]).await?;
    assert_mentions(test.push("source", [pay("a", -1)]).await.unwrap_err(), &["offset 1", "a refund"]);
    test.restart_with(strict(Totals)?).await?;
    assert_eq!(test.output::<Payment>("out")?, [pay("a", 10), pay("a", 9)]);
    Ok(())
}

#[tokio::test]
async fn a_panic_fails_its_flow_with_the_message_and_no_other() -> Result<()> {
    let mut test = TestRun::start(strict(Fussy)?).await?;
    assert_mentions(test.push("source", [pay("a", 13)]).await.unwrap_err(), &["flow `flow`", "unlucky amount"]);
    assert!(test.push("source", [pay("a", 1)]).await.is_err());
    test.flow("bystander")?.process_all_available().await?;
    assert_eq!(test.output::<Payment>("copy")?, [pay("a", 13), pay("a", 1)]);
    Ok(())
}

#[tokio::test]
async fn a_row_that_does_not_fit_the_key_or_input_is_a_bad_row_and_leaves_no_key() -> Result<()> {
    let mut test = TestRun::start(by_card(Totals)?).await?;
    test.push("source", [json!({"card": "a"}), json!({"amount": 1}), json!({"card": "b", "amount": 2})]).await?;
    assert_eq!(test.output::<Payment>("out")?, [pay("b", 2)]);
    assert_mentions(reasons(&mut test).join("\n"), &["`amount` is NULL", "`card` is NULL"]);
    assert_eq!(last_state(&mut test).await.num_rows_total, 1);
    Ok(())
}
