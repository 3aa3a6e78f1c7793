//! Makes a flow wait for those that write what it reads.
//!
//! All flows start at once, so that one handle can watch and stop them. One that reads only what is there first asks
//! its sources how much that is, and the answer is held back until its feeders are done.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use swiftwater_engine::progress::Listener;
use swiftwater_engine::{
    Dataflow, Error, FlowContext, FlowHandle, OpenSource, Positions, ReadLimits, ReadRequest, Result, Source, Tracker,
    Trigger,
};

use crate::pipeline::Pipeline;

pub struct Launch {
    pub dataflow: Dataflow,
    /// Its feeders and theirs by name, and whether each ends by itself.
    after: BTreeMap<String, bool>,
    /// It loads one of their tables as it starts.
    looks_up: bool,
}

impl Pipeline {
    /// `dataflows` has one for each flow. They come back with each after its feeders.
    pub(in crate::pipeline) fn take_turns(&self, dataflows: Vec<Dataflow>) -> Result<Vec<Launch>> {
        let (order, feeders) = (self.flow_order()?, self.feeders()?);
        let mut launches: Vec<_> = dataflows.into_iter().map(Launch::from).collect();
        for &flow in &order {
            for &feeder in &feeders[flow] {
                let Launch { dataflow, after, .. } = &launches[feeder];
                let earlier = after.clone().into_iter().chain([(dataflow.name.clone(), ends_by_itself(dataflow))]);
                launches[flow].after.extend(earlier);
            }
            launches[flow].looks_up = self.readings(&self.flows[flow])?.iter().any(|reading| reading.is_lookup);
        }
        let mut launches: BTreeMap<_, _> = launches.into_iter().enumerate().collect();
        Ok(order.iter().filter_map(|flow| launches.remove(flow)).collect())
    }
}

impl From<Dataflow> for Launch {
    fn from(dataflow: Dataflow) -> Self {
        Self { dataflow, after: BTreeMap::new(), looks_up: false }
    }
}

impl Launch {
    /// `started` has its feeders, each after its own.
    pub async fn start(self, started: &[FlowHandle], listeners: Vec<Arc<dyn Listener>>) -> Result<FlowHandle> {
        let Self { mut dataflow, after, looks_up } = self;
        let turn = wait_for(started.iter().filter_map(|flow| Some((flow.clone(), *after.get(flow.name())?))).collect());
        if looks_up {
            turn.await.map_err(|error| error.context(format!("flow `{}`", dataflow.name)))?;
        } else if ends_by_itself(&dataflow) && !after.is_empty() {
            let turn = turn.boxed().shared();
            for (_, source) in dataflow.stage.sources_mut() {
                *source = Arc::new(Held(source.clone(), turn.clone()));
            }
        }
        dataflow.start(listeners).await
    }
}

fn ends_by_itself(flow: &Dataflow) -> bool {
    matches!(flow.trigger, Trigger::AvailableNow | Trigger::Once)
}

async fn wait_for(feeders: Vec<(FlowHandle, bool)>) -> Result<()> {
    for (feeder, ends) in feeders {
        let outcome = if ends { feeder.await_termination().await } else { feeder.process_all_available().await };
        outcome.map_err(|_| Error::external(format!("not run, since flow `{}` failed", feeder.name())))?;
    }
    Ok(())
}

type Turn = Shared<BoxFuture<'static, Result<()>>>;

struct Held<T: ?Sized>(Arc<T>, Turn);

#[async_trait]
impl Source for Held<dyn Source> {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn limits(&self) -> ReadLimits {
        self.0.limits()
    }

    async fn open(&self, flow: &FlowContext, request: ReadRequest) -> Result<OpenSource> {
        let open = self.0.open(flow, request).await?;
        Ok(OpenSource { tracker: Arc::new(Held(open.tracker, self.1.clone())), ..open })
    }
}

#[async_trait]
impl Tracker for Held<dyn Tracker> {
    async fn latest(&self) -> Result<Positions> {
        self.1.clone().await?;
        self.0.latest().await
    }

    async fn committed(&self, positions: &Positions) -> Result<()> {
        self.0.committed(positions).await
    }
}
