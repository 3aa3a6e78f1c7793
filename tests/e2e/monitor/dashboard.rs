use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;
use swiftwater::prelude::*;
use swiftwater_tests::{Folder, Process};

use super::browser::Browser;
use super::{TOKEN, listening};
use crate::cli::swiftwater;

const MARKUP: &str = "</script><b>bold</b><!--";
const FLOW: &str = "totals";

/// Its sink takes about 200 of each second's 1,000 rows while `is_slow`. Its row 7 is bad, with markup as the reason.
fn slowed(is_slow: Arc<AtomicBool>) -> Pipeline {
    let mut pipeline = listening(Rate::new().rows_per_second(1000));
    pipeline.register_udf(row_udf("checked", |n: i64| if n == 7 { Err(MARKUP) } else { Ok(n) })).unwrap();
    let sink = Foreach::batch(move |rows| {
        for _ in (0..rows.num_rows()).take_while(|_| is_slow.load(Ordering::Relaxed)) {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    });
    pipeline.create_sink("out", sink).unwrap();
    let totals = pipeline.sql("SELECT value % 10 AS digit, sum(checked(value)) AS total FROM numbers GROUP BY 1");
    pipeline.update_flow(FLOW, "out", totals.unwrap()).parallelism(1).on_bad_row(OnBadRow::Skip);
    pipeline
}

async fn assert_shows_the_flow(browser: &Browser) {
    browser.wait_for("h1", FLOW).await;
    browser.wait_for(".reason", MARKUP).await;
    browser.wait_for("#charts > :first-child .u-value", " ms").await;
    browser.wait_for("#details", "The bottleneck is the sink (foreach)").await;
    assert_eq!(browser.text("b").await, "");
    assert_eq!(browser.complaints().await, json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_browser_shows_a_slowed_sink_as_the_bottleneck_live_and_from_the_log() {
    let (browser, folder) = (Browser::start().await, Folder::new("dashboard"));
    let (is_slow, log) = (Arc::new(AtomicBool::new(true)), Arc::new(parking_lot::Mutex::new(String::new())));
    let (mut pipeline, lines) = (slowed(is_slow.clone()), log.clone());
    pipeline.listen_token(TOKEN).on_progress(move |report| *lines.lock() += &format!("{}\n", json!(report)));
    let running = pipeline.start().await.unwrap();

    browser.open(&running.dashboard_url().unwrap().replace("//", &format!("//anyone:{TOKEN}@"))).await;
    browser.wait_for("#verdict", "The bottleneck is the sink (foreach)").await;
    browser.wait_for(".bottleneck h3", "foreach").await;
    is_slow.store(false, Ordering::Relaxed);
    browser.wait_for("#verdict", "The flow keeps up with its input.").await;
    assert_shows_the_flow(&browser).await;

    folder.write("run.jsonl", &*log.lock());
    running.stop().await.unwrap();
    browser.wait_for("#offline:not([hidden])", "does not answer").await;

    Process::run(&mut swiftwater(&folder, &["report", "run.jsonl"])).await;
    browser.open("about:blank").await;
    browser.complaints().await;
    browser.open(&format!("file://{}", folder.path().join("run.html").display())).await;
    assert_shows_the_flow(&browser).await;
}
