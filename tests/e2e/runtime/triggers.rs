use std::time::Duration;

use swiftwater::prelude::*;
use swiftwater_tests::eventually_eq;

use super::{Bench, COUNT_BY_KEY};

#[tokio::test]
async fn continuous_triggers_keep_reading_without_waiting_for_a_checkpoint() {
    let an_hour = Duration::from_secs(3600);
    for trigger in [Trigger::RealTime(Some(an_hour)), Trigger::ProcessingTime(Duration::from_millis(20))] {
        let bench = Bench::new();
        let running = bench.pipeline(COUNT_BY_KEY, |flow| flow.trigger(trigger)).start().await.unwrap();
        for count in 1..=3 {
            bench.push("ann");
            eventually_eq(count, async || bench.count_of("ann")).await;
        }
        running.stop().await.unwrap();
    }
}

#[tokio::test]
async fn bounded_triggers_end_by_themselves_and_each_run_goes_on_from_the_last() {
    let bench = Bench::new();
    for (runs, trigger) in (1..).zip([Trigger::AvailableNow, Trigger::Once, Trigger::AvailableNow]) {
        bench.push("ann");
        let running = bench.pipeline(COUNT_BY_KEY, |flow| flow.trigger(trigger)).start().await.unwrap();
        running.await_termination().await.unwrap();
        assert_eq!(bench.count_of("ann"), runs);
        assert_eq!(running.flows()[0].last_progress().unwrap().num_input_rows, 1);
    }
}
