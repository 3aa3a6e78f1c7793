//! The moments of a Kafka commit that other engines have got wrong, each by itself.

use super::setup::{Delivery, Setup, Sink, Storage};
use super::steps::PENDING;
use super::{Fault, Scene};

async fn assert_survives(faults: &[Fault]) {
    let scene = Scene::new(Setup(Sink::Topic, Delivery::ExactlyOnce, Storage::Disk)).await;
    let verdict = scene.verdict_after(faults).await;
    assert!(verdict.is_clean(), "{verdict}");
}

#[tokio::test]
async fn a_kill_between_the_checkpoint_and_the_commit_loses_nothing_however_late_the_next_start() {
    assert_survives(&[Fault::KillAt(PENDING), Fault::KillPastTransactionTimeout]).await;
}

#[tokio::test]
async fn a_transaction_that_runs_out_or_a_full_disk_restarts_the_flow_and_repeats_nothing() {
    assert_survives(&[Fault::PausePastTransactionTimeout, Fault::FillDisk]).await;
}
