//! The checker must notice when the protocol is broken on purpose.

use super::checker::Problem;
use super::setup::{Delivery, Setup, Sink, Storage};
use super::steps::{COMMITTED, PENDING, SINK_COMMITTED};
use super::target::Target;
use super::{Fault, Scene};

async fn broken(sink: Sink, delivery: Delivery, how: &str) -> Scene {
    let mut scene = Scene::new(Setup(sink, delivery, Storage::Disk)).await;
    scene.lane.variables.push(("FAILPOINTS", format!("broken.{how}=return")));
    scene
}

/// The second kill makes sure of an epoch with rows, in case the first had only one, which the sink refused.
async fn assert_found(scene: Scene, fault: Fault, problem: Problem) {
    let verdict = scene.verdict_after(&[fault; 2]).await;
    assert!(verdict.finds(problem), "{verdict}");
}

#[tokio::test]
async fn recovery_that_ignores_the_marker_and_drops_the_pending_checkpoint_repeats_rows() {
    let scene = broken(Sink::Topic, Delivery::ExactlyOnce, "pending_never_counts").await;
    assert_found(scene, Fault::KillAt(SINK_COMMITTED), Problem::RepeatedRow).await;
}

#[tokio::test]
async fn recovery_that_ignores_the_marker_and_keeps_the_pending_checkpoint_loses_rows() {
    let scene = broken(Sink::Inserts, Delivery::ExactlyOnce, "pending_always_counts").await;
    assert_found(scene, Fault::KillAt(PENDING), Problem::LostRow).await;
}

#[tokio::test]
async fn a_checkpoint_without_its_state_leaves_wrong_state() {
    let scene = broken(Sink::Upserts, Delivery::AtLeastOnce, "state_is_not_saved").await;
    assert_found(scene, Fault::KillAt(COMMITTED), Problem::WrongState).await;
}

#[tokio::test]
async fn a_checkpoint_that_does_not_wait_for_the_sink_loses_rows() {
    let mut scene = broken(Sink::Inserts, Delivery::AtLeastOnce, "sinks_are_not_awaited").await;
    scene.lane.variables.push(("PARALLELISM", "1".to_owned()));
    let Target::Tables { database, .. } = &scene.lane.target else { unreachable!() };
    let blocker = database.client().await;
    blocker.batch_execute("BEGIN; LOCK TABLE totals IN EXCLUSIVE MODE").await.unwrap();
    for _ in 0..5 {
        scene.lane.await_checkpoint().await;
    }
    scene.lane.kill().await;

    blocker.batch_execute("ROLLBACK").await.unwrap();
    scene.lane.variables.clear();
    assert_found(scene, Fault::Kill, Problem::LostRow).await;
}
