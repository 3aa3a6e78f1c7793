//! Sinks that keep their rows for a while: by design, or because their system has gone.

use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use swiftwater::Result;
use swiftwater::engine::{FlowContext, Parcel, Sink, SinkInput, SinkPlan, SinkQueue, Work, Writer};
use swiftwater::prelude::*;
use swiftwater::progress::{Cause, Health};
use swiftwater_tests::{Folder, eventually_eq};

use super::{get, listening, numbers, status};

/// Takes rows into an endless buffer, and acknowledges them only when the flow ends.
#[derive(Clone, Default)]
struct Outage {
    is_reported: bool,
    flow: Option<FlowContext>,
}

#[async_trait]
impl Sink for Outage {
    async fn plan(&self, _: &SinkInput) -> Result<Box<dyn SinkPlan>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl SinkPlan for Outage {
    fn describe(&self) -> String {
        "outage".to_owned()
    }

    async fn open(&self, flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Writer>>> {
        Ok((0..count).map(|_| Box::new(Self { flow: Some(flow.clone()), ..self.clone() }) as _).collect())
    }
}

#[async_trait(?Send)]
impl Writer for Outage {
    async fn run(self: Box<Self>, mut queue: SinkQueue) -> Result<Infallible> {
        let (flow, mut buffer) = (self.flow.unwrap(), Vec::new());
        let _trouble = self.is_reported.then(|| flow.report_trouble("no answer"));
        loop {
            match queue.next().await {
                Work::Rows(parcel) => buffer.push(parcel),
                _ => buffer.drain(..).for_each(Parcel::confirm),
            }
        }
    }
}

/// Its first checkpoint is an hour away.
async fn during(outage: Outage, report_every: Duration) -> Running {
    let mut pipeline = listening(Rate::new().rows_per_second(100));
    pipeline.report_every(report_every).create_sink("out", outage).unwrap();
    let values = pipeline.sql("SELECT value FROM numbers").unwrap();
    pipeline.append_flow("copy", "out", values).trigger(Trigger::real_time("1 hour").unwrap());
    pipeline.start().await.unwrap()
}

#[tokio::test]
async fn a_flow_is_stalled_while_its_sink_is_in_trouble_and_only_buffers() {
    let running = during(Outage { is_reported: true, ..Outage::default() }, Duration::from_millis(200)).await;
    let flow = &running.flows()[0];
    let while_reading = async || flow.last_progress().filter(|p| p.rows.read > 0).map(|p| p.diagnosis.health);
    eventually_eq(Some(Health::Stalled), while_reading).await;
    eventually_eq(503, async || status(get(&running, "/readyz")).await).await;
    running.stop().await.unwrap();
}

#[tokio::test]
async fn a_sink_that_only_buffers_is_the_bottleneck_though_it_says_nothing() {
    let running = during(Outage::default(), Duration::from_secs(1)).await;
    eventually_eq(true, async || running.flows()[0].diagnosis().sentence.contains("(outage), which takes over")).await;
    assert_eq!(running.flows()[0].diagnosis().cause, Cause::SlowSink);
    running.stop().await.unwrap();
}

#[tokio::test]
async fn files_that_wait_for_their_epoch_are_no_slow_sink() {
    let (folder, mut pipeline) = (Folder::new("epochs"), listening(numbers([1])));
    pipeline.create_sink("out", Json::new(folder.path()).option("delivery", "at_least_once")).unwrap();
    let rows = pipeline.sql("SELECT n FROM numbers").unwrap();
    pipeline.append_flow("copy", "out", rows).trigger(Trigger::real_time("2s").unwrap());
    let running = pipeline.start().await.unwrap();
    let report = || running.flows()[0].recent_progress().into_iter().find(|report| report.rows.written == 1);
    eventually_eq(true, async || report().is_some()).await;
    let sentence = report().unwrap().diagnosis.sentence;
    assert!(!sentence.contains("to acknowledge a row"), "{sentence}");
    running.stop().await.unwrap();
}
