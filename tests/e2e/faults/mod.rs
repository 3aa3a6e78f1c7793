//! The fault suite: real processes and servers, faults dealt from a seed, and a checker that knows only the input.
//!
//! One topic is fed all along (`input`). Each `lane` runs the same query on it, with a `setup` of its own, and is
//! struck by its share of the `plan`. At the end, the `checker` judges what plain clients read from its `target`.

mod broken;
mod campaign;
mod checker;
mod fault;
mod input;
mod kafka_commits;
mod lane;
mod plan;
mod run;
mod setup;
mod steps;
mod target;

use checker::Verdict;
use fault::Fault;
use input::Feed;
use lane::Lane;
use setup::Setup;
use swiftwater_tests::{kafka, postgres};

#[tokio::test]
async fn every_kind_of_fault_loses_and_repeats_nothing() {
    campaign::run(number_in("FAULT_SEED").unwrap_or(1), number_in("FAULT_COUNT")).await;
}

fn number_in<T: std::str::FromStr>(variable: &str) -> Option<T> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

/// One lane on the shared servers, for a test that chooses its faults.
struct Scene {
    feed: Feed,
    lane: Lane,
}

impl Scene {
    async fn new(setup: Setup) -> Self {
        let feed = Feed::start(kafka().await, 1).await;
        Self { lane: Lane::new(setup, 1, &feed, None, postgres().await).await, feed }
    }

    async fn verdict_after(mut self, faults: &[Fault]) -> Verdict {
        for &fault in faults {
            self.lane.await_checkpoint().await;
            fault.strike(&mut self.lane).await;
        }
        self.lane.judge(&self.feed.finish().await).await
    }
}
