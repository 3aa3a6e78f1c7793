//! From a flow's definition to the dataflow that the engine runs.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::join_all;
use swiftwater_engine::state::default_state_memory;
use swiftwater_engine::time::Clock;
use swiftwater_engine::{Dataflow, Delivery, Error, Result, RowKind, SinkInput, SinkPlan, Trigger, dead_letter_schema};

use super::{CHECKPOINT_LOCATION, Flow, Pipeline, RunOptions, Target, all, both};
use crate::frame::check_actor_count;
use crate::planner::{FlowTerms, Query, plan_query};
use crate::stack::{on_large_stack, poll_on_large_stack};
use crate::unknown::unknown_name;

pub(super) struct Planned {
    pub dataflow: Dataflow,
    pub replay_verdict: String,
}

impl Pipeline {
    /// Plans every flow, and opens no source.
    pub(crate) async fn dataflows(&self, options: RunOptions) -> Result<Vec<Dataflow>> {
        let planned = self.for_every_flow(|flow| self.plan(flow, options)).await?;
        let mut dataflows: Vec<_> = planned.into_iter().map(|planned| planned.dataflow).collect();
        let stateful = dataflows.iter().filter(|dataflow| dataflow.stage.stateful_steps() > 0).count().max(1);
        for (dataflow, _) in dataflows.iter_mut().zip(&self.flows).filter(|(_, flow)| flow.state_memory.is_none()) {
            dataflow.state_memory /= stateful as u64;
        }
        Ok(dataflows)
    }

    pub(super) async fn for_every_flow<'a, T, Work>(&'a self, work: impl Fn(&'a Flow) -> Work) -> Result<Vec<T>>
    where
        Work: Future<Output = Result<T>>,
    {
        if self.flows.is_empty() && self.jobs.is_empty() {
            return Err(Error::invalid(format!("pipeline `{}` has no flows", self.name)));
        }
        all(join_all(self.flows.iter().map(work)).await)
    }

    pub(super) async fn plan(&self, flow: &Flow, options: RunOptions) -> Result<Planned> {
        let settings = both(self.checkpoint_folder(flow), check_actor_count("parallelism", flow.parallelism));
        let (output, dead_letters) = tokio::join!(self.plan_output(flow, options), self.plan_dead_letters(flow));
        let assemble = || {
            let ((storage, parallelism), ((query, sink), dead_letters)) = both(settings, both(output, dead_letters))?;
            let terms = sink.terms();
            if terms.delivery == Delivery::ExactlyOnce && storage.is_none() {
                return Err(Error::invalid(format!(
                    "sink `{}` delivers exactly once, which needs `storage`",
                    flow.target
                ))
                .with_help("give the pipeline a `storage` folder, or set the sink's `delivery` to `at_least_once`"));
            }
            let replay_verdict = query.replay_verdict(&terms);
            let (stage, routing) = on_large_stack(|| query.into_stage(&terms))?;
            let (trigger, interval) = flow.schedule(options);
            let dataflow = Dataflow {
                pipeline: self.name.clone(),
                name: flow.name.clone(),
                stage,
                routing,
                sink,
                dead_letters,
                on_bad_row: flow.on_bad_row,
                trigger,
                interval,
                parallelism,
                state_memory: flow.state_memory.unwrap_or_else(default_state_memory),
                storage,
                full_refresh: options.full_refresh,
                report_interval: self.report_interval,
                clock: Clock::default(),
                task: None,
            };
            // Under the other triggers, an epoch ends with its batch.
            if matches!(trigger, Trigger::RealTime(_)) {
                dataflow.sink.check_interval(dataflow.checkpoint_interval())?;
            }
            Ok(Planned { dataflow, replay_verdict })
        };
        assemble().map_err(|error| flow.blame(error))
    }

    pub(super) async fn query(&self, flow: &Flow) -> Result<Query> {
        let (schema, mut names) = (flow.stream.schema(), HashSet::new());
        if let Some(twice) = schema.fields().iter().map(|field| field.name()).find(|&name| !names.insert(name)) {
            return Err(Error::invalid(format!("two of the columns to write are named `{twice}`"))
                .with_help("leave one out, or rename it with `AS`"));
        }
        let terms = FlowTerms { mode: flow.mode, state_ttl: flow.state_ttl };
        let (stream, verdicts) = flow.with_verdicts()?;
        let query = poll_on_large_stack(plan_query(self.session.state(), stream.output_plan()?, terms, verdicts)).await;
        query.map_err(|error| match error.option() {
            Some("outputMode") if self.tables.contains_key(&flow.target) => {
                error.with_help("make it a materialized view, or group by a window of event time").for_option("sql")
            }
            _ => error,
        })
    }

    async fn plan_output(&self, flow: &Flow, options: RunOptions) -> Result<(Query, Box<dyn SinkPlan>)> {
        let (query, target) = both(self.query(flow).await, self.target("target", &flow.target))?;
        let sink = match self.tables.get(&flow.target) {
            Some(table) => table.plan(&self.session, flow, query.sink_input(), options.full_refresh).await?,
            None => target.plan(&flow.target, query.sink_input()).await?,
        };
        Ok((query, sink))
    }

    async fn plan_dead_letters(&self, flow: &Flow) -> Result<Option<Box<dyn SinkPlan>>> {
        let Some(name) = &flow.dead_letter else { return Ok(None) };
        let target = self.target("deadLetter", name)?;
        let refuse = |why: &str| Err(Error::invalid(format!("sink `{name}` {why}")).for_option("deadLetter"));
        if *name == flow.target {
            return refuse("cannot take both the flow's rows and its dead letters");
        }
        if self.tables.contains_key(name) {
            return refuse("is one of the pipeline's tables, which take no dead letters");
        }
        if target.checkpoint_location.is_some() && self.flows.iter().all(|flow| flow.target != *name) {
            return refuse(&format!("only takes dead letters, so its `{CHECKPOINT_LOCATION}` would have no effect"));
        }
        target.plan(name, SinkInput { schema: dead_letter_schema(), kind: RowKind::DeadLetters }).await.map(Some)
    }

    fn target(&self, option: &str, name: &str) -> Result<&Target> {
        let known = self.sinks.keys().map(String::as_str);
        self.sinks.get(name).ok_or_else(|| unknown_name("sink", name, known).for_option(option))
    }
}

impl Target {
    async fn plan(&self, name: &str, input: SinkInput) -> Result<Box<dyn SinkPlan>> {
        self.sink.plan(&input).await.map_err(|error| error.context(format!("sink `{name}`")))
    }
}

impl Flow {
    /// The trigger and the checkpoint interval of this run.
    fn schedule(&self, options: RunOptions) -> (Trigger, Option<Duration>) {
        match self.trigger {
            Trigger::RealTime(interval) if options.available_now => (Trigger::AvailableNow, interval.or(self.interval)),
            Trigger::ProcessingTime(_) if options.available_now => (Trigger::AvailableNow, self.interval),
            trigger => (trigger, self.interval),
        }
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        error.context(format!("flow `{}`", self.name))
    }
}
