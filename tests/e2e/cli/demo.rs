use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use swiftwater_tests::{Folder, Process, Signal, eventually, free_port, kafka};

use super::{assert_has, failure, swiftwater};

#[tokio::test]
async fn the_demo_says_that_its_broker_is_simulated_and_shows_latency() {
    let folder = Folder::new("demo");
    let mut demo = Process::spawn(&mut swiftwater(&folder, &["demo"]));
    demo.wait_for_output("latency p50").await;
    assert!(demo.stop(Signal::SIGINT).await.success(), "{}", demo.output());
    assert_has(&demo.stdout(), "simulated");
    assert_has(&demo.stdout(), "The dashboard is at http://127.0.0.1:");
}

#[tokio::test]
async fn the_demo_ends_by_itself_when_told_how_long_to_run() {
    let folder = Folder::new("demo");
    assert_has(&Process::run(&mut swiftwater(&folder, &["demo", "--seconds", "1"])).await, "swiftwater init");
}

#[tokio::test]
async fn on_a_real_broker_the_demo_uses_topics_of_its_own_and_deletes_them() {
    let (kafka, folder) = (kafka().await, Folder::new("demo"));
    let consumer: BaseConsumer = kafka.config().create().unwrap();
    let demo_topics = || {
        let metadata = consumer.fetch_metadata(None, Duration::from_secs(30)).unwrap();
        metadata.topics().iter().filter(|topic| topic.name().starts_with("swiftwater-demo-")).count()
    };
    let mut demo = Process::spawn(&mut swiftwater(&folder, &["demo", "--brokers", kafka.brokers()]));
    demo.wait_for_output("latency p50").await;
    assert_eq!(demo_topics(), 2);
    assert!(demo.stop(Signal::SIGTERM).await.success(), "{}", demo.output());
    assert!(!demo.stdout().contains("simulated"));
    eventually("the demo's topics are gone", async || demo_topics() == 0).await;
}

#[tokio::test]
async fn the_demo_names_a_broker_that_does_not_answer() {
    let (folder, address) = (Folder::new("demo"), format!("127.0.0.1:{}", free_port()));
    let error = failure(&mut swiftwater(&folder, &["demo", "--brokers", &address])).await;
    assert_has(&error, &format!("error: cannot create the demo's topics on {address}"));
}
