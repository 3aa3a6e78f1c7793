//! The dataflow of each task.

use futures::future::OptionFuture;

use super::shuffle::frames_schema;
use super::{ClusterFlow, ClusterTask};
use crate::{Dataflow, Error, Location, Result, Routing, RowKind, SinkInput, SinkPlan, Trigger, dead_letter_schema};

impl ClusterFlow {
    pub(super) async fn plan_task(&self, name: String, storage: Location, task: ClusterTask) -> Result<Dataflow> {
        let letters = SinkInput { schema: dead_letter_schema(), kind: RowKind::DeadLetters };
        let dead_letters = OptionFuture::from(self.sinks.dead_letters.as_ref().map(|sink| sink.plan(&letters)));
        let (sink, dead_letters) = tokio::join!(self.plan_sink(&task), dead_letters);
        let has_doubt = task.sending.as_ref().is_some_and(|sending| sending.doubt.is_some());
        let stage = self.parts[task.part - 1].stage.clone();
        // One copy may come to have every share.
        let memory_of_step =
            self.whole.state_memory / (self.whole.stage.stateful_steps().max(1) * task.share.count) as u64;
        let mut flow = Dataflow {
            pipeline: self.whole.pipeline.clone(),
            name,
            state_memory: memory_of_step * stage.stateful_steps() as u64,
            stage,
            routing: Routing::Forward,
            sink: sink?,
            dead_letters: dead_letters.transpose()?,
            storage: Some(storage),
            full_refresh: false,
            clock: self.whole.clock.clone(),
            task: Some(task),
            ..self.whole
        };
        if has_doubt {
            // Its rows wait for the epoch's end, which a long interval was never meant to mean.
            let chosen = flow.checkpoint_interval();
            (flow.trigger, flow.interval) = (Trigger::RealTime(None), None);
            flow.interval = Some(chosen.min(flow.checkpoint_interval()));
        }
        Ok(flow)
    }

    async fn plan_sink(&self, task: &ClusterTask) -> Result<Box<dyn SinkPlan>> {
        if let Some(sending) = &task.sending {
            let sink = self.bus.writer(&task.topics.shuffle(sending.shuffle.number), sending.delivery())?;
            return sink.plan(&SinkInput { schema: frames_schema(), kind: RowKind::Appends }).await;
        }
        let key_of = |sink: &dyn SinkPlan| sink.terms().key.map(std::collections::BTreeSet::from_iter);
        let sink = self.sinks.sink.plan(&self.sinks.input).await?;
        if key_of(&*sink) != key_of(&*self.whole.sink) {
            return Err(Error::external(format!("the key of {} has changed since this copy started", sink.describe())));
        }
        Ok(sink)
    }
}
