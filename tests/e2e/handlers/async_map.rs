//! Async calls: their order, their limits and their failures.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use swiftwater::testing::json;
use swiftwater_tests::{Folder, eventually_eq};
use tokio::sync::{Barrier, Semaphore};

use super::*;

fn mapped(map: AsyncMap<Payment, Payment>) -> Result<Pipeline> {
    pipeline_of(PAYMENTS, |payments| payments.map_async(map))
}

/// A flow on the given source and sink, with a checkpoint every millisecond.
async fn start(
    folder: &Folder,
    source: &MemorySource,
    sink: &MemorySink,
    map: AsyncMap<Payment, Payment>,
) -> Result<Running> {
    let mut pipeline = Pipeline::new("test").storage(folder.path());
    let results = pipeline.read_stream(source.clone())?.map_async(map)?;
    pipeline.create_sink("out", sink.clone())?;
    pipeline.append_flow("flow", "out", results).interval(Duration::from_millis(1));
    pipeline.start().await
}

#[tokio::test]
async fn results_keep_the_order_of_their_rows_and_calls_run_on_the_callers_runtime() -> Result<()> {
    let ours = std::thread::current().id();
    let double = move |payment: Payment| async move {
        assert_eq!(std::thread::current().id(), ours);
        for _ in 0..payment.amount * 7 % 23 {
            tokio::task::yield_now().await;
        }
        Ok(pay(&payment.card, 2 * payment.amount))
    };
    let mut test = TestRun::start(mapped(AsyncMap::new(double).concurrency(8))?).await?;
    test.push("source", (0..500).map(|amount| pay("a", amount))).await?;
    assert_eq!(test.output::<Payment>("out")?, Vec::from_iter((0..500).map(|amount| pay("a", 2 * amount))));
    Ok(())
}

#[tokio::test]
async fn the_concurrency_is_reached_and_never_passed_over_all_actors() -> Result<()> {
    let shared = Arc::new((Barrier::new(5), AtomicUsize::new(0)));
    let in_fives = move |payment: Payment| {
        let shared = shared.clone();
        async move {
            let (barrier, under_way) = &*shared;
            assert!(under_way.fetch_add(1, SeqCst) < 5);
            barrier.wait().await;
            under_way.fetch_sub(1, SeqCst);
            Ok(payment)
        }
    };
    let map = AsyncMap::new(in_fives).concurrency(5).timeout(seconds(100));
    let pipeline = pipeline_of(PAYMENTS, |payments| payments.repartition(3)?.map_async(map))?;
    let mut test = TestRun::start(pipeline).await?;
    test.push("source", (0..45).map(|amount| pay("a", amount))).await?;
    assert_eq!(test.output::<Payment>("out")?.len(), 45);
    Ok(())
}

#[tokio::test]
async fn calls_overlap_across_batches() -> Result<()> {
    let (source, sink, mut pipeline) = (MemorySource::new(PAYMENTS, 1)?, MemorySink::new(), Pipeline::new("test"));
    let gate = Arc::new(Semaphore::new(0));
    let calls = Arc::new(AtomicUsize::new(0));
    let (theirs, counted) = (gate.clone(), calls.clone());
    let map = AsyncMap::new(move |payment: Payment| {
        counted.fetch_add(1, SeqCst);
        let gate = theirs.clone();
        async move { Ok(gate.acquire().await.map(|_| payment)?) }
    });
    let results = pipeline.read_stream(source.clone())?.map_async(map.timeout(seconds(1000)))?;
    pipeline.create_sink("out", sink.clone())?;
    pipeline.append_flow("flow", "out", results).interval(seconds(3600));
    let running = pipeline.start().await?;
    for count in 1..=3 {
        source.push_json(0, &[r#"{"card": "a", "amount": 1}"#])?;
        eventually_eq(count, async || calls.load(SeqCst)).await;
    }
    gate.add_permits(1);
    eventually_eq(3, async || sink.json_rows().len()).await;
    running.stop().await
}

#[tokio::test]
async fn an_error_a_timeout_and_a_misfit_are_bad_rows_and_a_panic_fails_the_flow() -> Result<()> {
    let call = async |payment: Payment| match payment.card.as_str() {
        "error" => Err("status 503".into()),
        "slow" => std::future::pending().await,
        "panic" => panic!("no model loaded"),
        _ => Ok(payment),
    };
    let mut test = TestRun::start(mapped(AsyncMap::new(call).timeout(Duration::from_millis(20)))?).await?;
    let rows = ["a", "slow", "error"].map(|card| json!({"card": card, "amount": 1}));
    test.push("source", rows.into_iter().chain([json!({"card": "b"}), json!({"card": "c", "amount": 2})])).await?;
    assert_eq!(test.output::<Payment>("out")?, [pay("a", 1), pay("c", 2)]);
    assert_mentions(reasons(&mut test).join("; "), &["longer than 20", "; status 503; `amount` is NULL"]);
    assert_mentions(test.push("source", [pay("panic", 0)]).await.unwrap_err(), &["no model loaded"]);
    Ok(())
}

#[tokio::test]
async fn a_stop_cancels_a_hung_call_and_no_checkpoint_has_passed_its_row() -> Result<()> {
    let (folder, source, sink) = (Folder::new("async"), MemorySource::new(PAYMENTS, 1)?, MemorySink::new());
    let permits = Arc::new(Semaphore::new(1));
    let theirs = permits.clone();
    let hang = AsyncMap::new(move |_: Payment| {
        let held = theirs.clone().try_acquire_owned();
        async move {
            let _held = held?;
            std::future::pending().await
        }
    });
    let running =
        start(&folder, &source, &sink, hang.timeout(seconds(1000)).stop_timeout(Duration::from_millis(50))).await?;
    source.push_json(0, &[r#"{"card": "a", "amount": 1}"#])?;
    eventually_eq(0, async || permits.available_permits()).await;
    assert_mentions(running.stop().await.unwrap_err(), &["async calls were still under way", "nothing is lost"]);
    eventually_eq(1, async || permits.available_permits()).await;

    let running = start(&folder, &source, &sink, AsyncMap::new(async |payment| Ok(payment))).await?;
    running.process_all_available().await?;
    assert_eq!(sink.json_rows(), [json!({"card": "a", "amount": 1})]);
    running.stop().await
}

#[test]
fn mistakes_are_reported_when_the_pipeline_is_defined() {
    let map = || AsyncMap::new(async |payment: Payment| Ok(payment));
    assert_mentions(mapped(map().concurrency(0)).unwrap_err(), &["`concurrency` must be from 1"]);
    assert_mentions(mapped(map().timeout(Duration::ZERO)).unwrap_err(), &["`timeout`"]);
    assert_mentions(pipeline_of("card STRING", |rows| rows.map_async(map())).unwrap_err(), &["map_async", "`amount`"]);
}

#[tokio::test]
async fn an_input_reads_hidden_columns_decimals_bytes_and_flattened_fields() -> Result<()> {
    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "it is only printed")]
    struct Message {
        _key: Vec<u8>,
        price: String,
        fee: f64,
    }

    #[derive(Deserialize)]
    struct Flattened {
        #[serde(flatten)]
        payment: Payment,
    }

    let mut pipeline = Pipeline::new("test");
    let orders = Kafka::new("127.0.0.1:1").subscribe("orders").json("price DECIMAL(20, 2), fee DECIMAL(4, 2)");
    let printed = AsyncMap::new(async |message: Message| Ok(pay(&format!("{message:?}"), 1)));
    let unwrapped = AsyncMap::new(async |row: Flattened| Ok(row.payment));
    let results = pipeline.read_stream(orders)?.map_async(printed)?.map_async(unwrapped)?;
    pipeline.create_sink("out", MemorySink::new())?;
    pipeline.append_flow("flow", "out", results);
    let mut test = TestRun::start(pipeline).await?;
    test.push("orders", [json!({"_key": "k", "price": "123456789012345678.91", "fee": 0.25})]).await?;
    let expected = r#"Message { _key: [107], price: "123456789012345678.91", fee: 0.25 }"#;
    assert_eq!(test.output::<Payment>("out")?, [pay(expected, 1)]);
    Ok(())
}
