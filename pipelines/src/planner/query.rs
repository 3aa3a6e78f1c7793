//! A planned query, and how it meets its sink.

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use swiftwater_engine::{Error, Result, Routing, RowKind, SinkInput, SinkTerms, Stage};
use swiftwater_operators::{Unwanted, from_datafusion};

use super::lower::Lowering;
use super::providers::reads_stream;
use super::replay::Replay;
use super::rewrite::unfreeze_clock;
use super::stream::{Stream, row_schema};

/// Which rows a flow writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputMode {
    /// Every new or changed row of the result.
    #[default]
    Update,
    /// Only rows that will never change.
    Append,
}

pub struct Query {
    session: SessionState,
    plan: LogicalPlan,
    /// As it runs for a sink with no key.
    stream: Stream,
    replay: Replay,
}

/// Refuses whatever would be wrong on a stream. Reads no rows.
pub async fn plan_query(session: &SessionState, plan: LogicalPlan, mode: OutputMode) -> Result<Query> {
    if !reads_stream(&plan) {
        return Err(Error::invalid("the query reads no stream").with_help("a flow needs a source in its FROM clause"));
    }
    let analyzed = session.analyzer().execute_and_check(plan, session.config_options(), |_, _| {});
    let plan = analyzed.and_then(unfreeze_clock).map_err(from_datafusion)?;
    let (stream, replay) = lower(session, &plan, Unwanted::Drop)?;
    if mode == OutputMode::Append && stream.updates.is_some() {
        return Err(Error::invalid("an aggregate cannot run in append mode, because its rows keep changing")
            .with_help("use update mode")
            .for_option("outputMode"));
    }
    Ok(Query { session: session.clone(), plan, stream, replay })
}

fn lower(session: &SessionState, plan: &LogicalPlan, unwanted_updates: Unwanted) -> Result<(Stream, Replay)> {
    let mut lowering = Lowering::new(session, unwanted_updates);
    let stream = lowering.optimize_and_lower(plan.clone())?.renamed(row_schema(plan.schema()));
    Ok((stream, lowering.replay))
}

impl Query {
    pub fn sink_input(&self) -> SinkInput {
        let kind = match &self.stream.updates {
            None => RowKind::Appends,
            Some(updates) => RowKind::Updates { key: updates.key.clone().filter(|_| !updates.fans_out) },
        };
        SinkInput { schema: self.stream.schema.clone(), kind }
    }

    /// One sentence on whether a replay ends at the same table. `None` for a sink with no key.
    pub fn replay_verdict(&self, terms: &SinkTerms) -> Option<String> {
        self.replay.verdict(&self.stream, terms)
    }

    /// The last stage, and how its rows reach the sink.
    pub fn into_stage(self, terms: &SinkTerms) -> Result<(Stage, Routing)> {
        let Some(key) = &terms.key else { return Ok((self.stream.stage, Routing::Forward)) };
        let stream = match &self.stream.updates {
            None => self.stream,
            Some(updates) => {
                let (stream, _) = lower(&self.session, &self.plan, Unwanted::Delete)?;
                let changing = key.iter().find(|&&column| !updates.steady[column]);
                if let Some(&column) = changing.filter(|_| updates.fans_out) {
                    let name = stream.schema.field(column).name();
                    return Err(Error::invalid(format!(
                        "the sink's key holds `{name}`, which can change within a group, so joined rows that \
                         leave the result could not be deleted"
                    ))
                    .with_help("key the sink by the grouping columns"));
                }
                stream
            }
        };
        let in_place = stream.partitioned_by.is_some_and(|columns| columns.iter().all(|column| key.contains(column)));
        Ok((stream.stage, if in_place { Routing::Forward } else { Routing::ByKey(key.clone()) }))
    }
}
