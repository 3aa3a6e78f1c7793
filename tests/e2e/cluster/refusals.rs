//! What `check --cluster` says.

use swiftwater_tests::{Folder, Process};

use super::shop::{COPY, Shop, TOTALS, WINDOWS};
use crate::cli::{assert_has, failure, swiftwater};

#[tokio::test]
async fn the_plan_says_which_shuffles_wait_for_an_epoch_and_nothing_is_written() {
    const RANDOM: &str =
        "[flows.random]\ntarget = 'windows'\nsql = 'SELECT count(*) FROM payments WHERE random() < 0.5'";
    let shop = Shop::new(&[TOTALS, WINDOWS, COPY, RANDOM], 4).await;
    let plan = Process::run(&mut shop.command("check", &["--cluster"])).await;
    for line in [
        "cluster of 4 shares",
        "part 1 reads payments, and sends each row to shuffle #1 at once",
        "part 1 reads payments, and sends to shuffle #1 once an epoch, because `join broadcast users",
        "once an epoch, because `filter random()",
        "part 2 reads shuffle #1, and writes to the sink",
        "part 1 reads payments, and writes to the sink",
    ] {
        assert_has(&plan, line);
    }
    assert!(!shop.folder.path().join("checkpoints").exists());
}

#[tokio::test]
async fn every_reason_that_a_flow_cannot_be_shared_is_given() {
    let folder = Folder::new("cluster");
    let file = "sources.ticks.format = 'rate'\nsinks.out.format = 'console'\n\
        [flows.count]\ntarget = 'out'\ntrigger = 'AvailableNow'\nsql = 'SELECT count(*) FROM ticks'\n";
    folder.write("p.toml", file);
    for verb in ["check", "run"] {
        let refusal = failure(&mut swiftwater(&folder, &[verb, "p.toml", "--cluster", "--shares", "0"])).await;
        for reason in ["share source `ticks`", "share the sink", "trigger is AvailableNow", "no `storage`", "not 0"] {
            assert_has(&refusal, reason);
        }
    }
}
