//! Copies that come, go, die and wake while rows flow.

use serde_json::Value;
use swiftwater_tests::{Process, Signal, eventually};

use super::shop::{COPY, Copy, Shop, TOTALS, WINDOWS};
use crate::cli::{assert_has, swiftwater};

const ALL_KINDS: &[&str] = &[TOTALS, WINDOWS, COPY];

#[tokio::test]
async fn growing_from_one_copy_to_three_and_back_keeps_every_total_exact() {
    let shop = Shop::new(ALL_KINDS, 3).await.on_s3().await;
    let growing = async {
        let mut first = shop.start(&[]);
        shop.is_shared_by(&mut [&mut first], 3).await;
        shop.goes_on().await;
        let (mut second, mut third) = (shop.start(&[]), shop.start(&[]));
        shop.is_shared_by(&mut [&mut first, &mut second, &mut third], 3).await;
        shop.goes_on().await;
        status_adds_up(&shop, [&first, &second, &third]).await;
        tokio::join!(first.stop(), second.stop());
        shop.is_shared_by(&mut [&mut third], 3).await;
        shop.goes_on().await;
        third
    };
    let last = shop.under_load(growing).await;
    shop.is_exact().await;
    last.stop().await;
}

async fn status_adds_up(shop: &Shop, copies: [&Copy; 3]) {
    let ports = copies.map(|copy| copy.port.to_string());
    let ask = async |flags: &[&str]| Process::run(swiftwater(&shop.folder, &["status"]).args(&ports).args(flags)).await;
    let totals_in = |answer: &Value| answer["flows"].as_array()?.iter().find(|flow| flow["name"] == "totals").cloned();
    let (mut all, mut own) = (Value::Null, Vec::new());
    let every_task_has_reported = async || {
        let answer: Value = serde_json::from_str(&ask(&["--json"]).await).unwrap();
        all = totals_in(&answer).unwrap_or_default();
        own = answer["copies"].as_array().unwrap().iter().filter_map(totals_in).collect();
        let is_busy = |copy: &Value| copy["numTasks"] == 2 && copy["outputRowsPerSecond"].as_f64() > Some(0.0);
        own.iter().filter(|copy| is_busy(copy)).count() == 3
    };
    eventually("reports of every task", every_task_has_reported).await;
    assert_eq!([&all["numTasks"], &all["numTasksInAll"], &all["numStateRows"]], [6, 6, 50]);
    let slowest = |flow: &Value| flow["latencies"]["e2eLatencyMs"]["P100"].as_f64().unwrap();
    assert_eq!(slowest(&all), own.iter().map(slowest).fold(0.0, f64::max));
    assert_has(&ask(&[]).await, "% of the input");
}

#[tokio::test]
async fn a_killed_copy_and_one_that_wakes_after_being_replaced_change_no_total() {
    let shop = Shop::new(ALL_KINDS, 4).await.on_s3().await;
    let [mut killed, mut paused, mut survivor] = [(); 3].map(|()| shop.start(&["--shares", "3"]));
    let failing = async {
        shop.is_shared_by(&mut [&mut killed, &mut paused, &mut survivor], 3).await;
        shop.goes_on().await;
        killed.process.kill();
        shop.is_shared_by(&mut [&mut paused, &mut survivor], 3).await;
        shop.goes_on().await;
        paused.process.signal(Signal::SIGSTOP);
        shop.is_shared_by(&mut [&mut survivor], 3).await;
        shop.goes_on().await;
    };
    shop.under_load(failing).await;
    shop.is_exact().await;

    // No more payments come for now, so nothing would mend a stale total.
    paused.process.signal(Signal::SIGCONT);
    shop.is_shared_by(&mut [&mut paused, &mut survivor], 3).await;
    assert_has(&paused.process.stderr(), "paused or cut off");
    shop.is_exact().await;
    shop.pay().await;
    shop.is_exact().await;
    tokio::join!(paused.stop(), survivor.stop());
}

#[tokio::test]
async fn upserts_stop_as_soon_as_another_run_has_their_row_in_the_commit_table() {
    let shop = Shop::new(&[TOTALS], 1).await;
    let mut copy = shop.start(&[]);
    shop.pay().await;
    shop.is_exact().await;
    shop.database.execute("UPDATE swiftwater_commits SET owner = gen_random_uuid()").await;
    shop.pay().await;
    copy.process.wait_for_output("another run of flow `totals.2-0` has taken the table over").await;

    // The share is still this copy's, so it takes the row back.
    shop.is_exact().await;
    copy.stop().await;
}
