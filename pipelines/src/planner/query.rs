//! A planned query, and how it meets its sink.

use std::time::Duration;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use swiftwater_engine::{Error, Result, Routing, RowKind, SinkInput, SinkTerms, Stage};
use swiftwater_operators::from_datafusion;

use super::lower::{Lowering, Verdict};
use super::providers::{name_sources_apart, reads_stream};
use super::replay::Replay;
use super::rewrite::unfreeze_clock;
use super::stream::{Deletes, Stream};

/// Which rows a flow writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputMode {
    /// Every new or changed row of the result.
    #[default]
    Update,
    /// Only rows that will never change.
    Append,
}

/// The settings of a flow that bear on its query.
#[derive(Clone, Copy, Debug)]
pub struct FlowTerms {
    pub mode: OutputMode,
    pub state_ttl: Option<Duration>,
}

pub struct Query {
    terms: FlowTerms,
    session: SessionState,
    plan: LogicalPlan,
    verdicts: Vec<Verdict>,
    /// As it runs for a sink with no key.
    stream: Stream,
    replay: Replay,
}

/// Refuses whatever would be wrong on a stream. Reads no rows. The last columns of `plan` hold the `verdicts`.
pub async fn plan_query(
    session: &SessionState,
    plan: LogicalPlan,
    terms: FlowTerms,
    verdicts: Vec<Verdict>,
) -> Result<Query> {
    if !reads_stream(&plan) {
        return Err(Error::invalid("the query reads no stream").with_help("a flow needs a source in its FROM clause"));
    }
    let analyzed = session.analyzer().execute_and_check(plan, session.config_options(), |_, _| {});
    let plan = analyzed.and_then(name_sources_apart).and_then(unfreeze_clock).map_err(from_datafusion)?;
    let (stream, replay) = lower(session, &plan, terms, &verdicts, Deletes::Nothing)?;
    if terms.mode == OutputMode::Append && stream.updates.is_some() {
        return Err(Error::invalid("an aggregate cannot run in append mode, because its rows keep changing")
            .with_help("use update mode, or group by a window of event time")
            .for_option("outputMode"));
    }
    Ok(Query { terms, session: session.clone(), plan, verdicts, stream, replay })
}

fn lower(
    session: &SessionState,
    plan: &LogicalPlan,
    terms: FlowTerms,
    verdicts: &[Verdict],
    deletes: Deletes,
) -> Result<(Stream, Replay)> {
    let mut lowering = Lowering::new(session, terms, deletes);
    let stream = lowering.optimize_and_lower(plan.clone())?;
    let stream = lowering.expect(stream, plan.schema(), verdicts)?;
    let problem = match terms.state_ttl {
        Some(Duration::ZERO) => "must be longer than zero",
        Some(_) if !lowering.has_used_state_ttl => "would have no effect, since it is for aggregates with no window",
        _ => return Ok((stream, lowering.replay)),
    };
    Err(Error::invalid(format!("`stateTtl` {problem}")).for_option("stateTtl"))
}

impl Query {
    pub fn sink_input(&self) -> SinkInput {
        let kind = match &self.stream.updates {
            None => RowKind::Appends,
            Some(updates) => RowKind::Updates { key: updates.key.clone().filter(|_| !updates.fans_out) },
        };
        SinkInput { schema: self.stream.schema.clone(), kind }
    }

    /// One sentence on whether a replay ends at the same table.
    pub fn replay_verdict(&self, terms: &SinkTerms) -> String {
        self.replay.verdict(&self.stream, terms)
    }

    /// The last stage, and how its rows reach the sink.
    pub fn into_stage(self, terms: &SinkTerms) -> Result<(Stage, Routing)> {
        let Some(key) = &terms.key else { return Ok((self.stream.stage, Routing::Forward)) };
        let stream = if self.stream.updates.is_some() { self.with_deletes(key)? } else { self.stream };
        let in_place = stream.partitioned_by.is_some_and(|columns| columns.iter().all(|column| key.contains(column)));
        Ok((stream.stage, if in_place { Routing::Forward } else { Routing::ByKey(key.clone()) }))
    }

    /// The query as it runs for a sink with this key, where rows that leave the result are deleted.
    fn with_deletes(&self, key: &[usize]) -> Result<Stream> {
        let names_matches = key.iter().any(|&column| self.stream.habit(column).per_match);
        let (stream, _) = lower(
            &self.session,
            &self.plan,
            self.terms,
            &self.verdicts,
            if names_matches { Deletes::Matches } else { Deletes::Groups },
        )?;
        let fans_out = stream.updates.as_ref().is_some_and(|updates| updates.fans_out);
        if let Some(&column) = key.iter().find(|&&column| fans_out && !stream.habit(column).steady) {
            let name = stream.schema.field(column).name();
            return Err(Error::invalid(format!(
                "the sink's key holds `{name}`, which can change within a group, so joined rows that leave the \
                 result could not be deleted"
            ))
            .with_help("key the sink by the grouping columns"));
        }
        Ok(stream)
    }
}
