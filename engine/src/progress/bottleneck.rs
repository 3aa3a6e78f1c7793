//! Finds the stage that sets a flow's pace.
//!
//! Backpressure spreads towards the sources, so the culprit is the last stage that others wait for. When nobody waits,
//! the actors either use up the threads that they share, or are not given rows quickly enough.

use super::words::{clip, percent};
use super::{Cause, Progress, StageKind, StageProgress};

const SATURATED: f64 = 0.95;
const MOSTLY: f64 = 0.5;
/// Fewer rows than this may fall to one actor by chance.
const ROWS_TO_JUDGE_SKEW: u64 = 100;
const LONGEST_NAME: usize = 120;

pub struct Bottleneck {
    pub stage: usize,
    pub cause: Cause,
    /// A sentence without its end.
    pub words: String,
}

/// A flow that is not behind has a bottleneck only in a stage that is never free.
pub fn find(report: &Progress, is_behind: bool) -> Option<Bottleneck> {
    let stages = &report.stages;
    let is_awaited = |stage: &StageProgress| stage.inputs.iter().any(|&input| stages[input].backpressure() >= MOSTLY);
    if let Some(index) = stages.iter().rposition(|stage| stage.load() >= SATURATED || is_behind && is_awaited(stage)) {
        return Some(blame(index, &stages[index]));
    }
    if !is_behind {
        return None;
    }
    if stages.iter().map(StageProgress::load).sum::<f64>() >= MOSTLY {
        let (index, busiest) = stages.iter().enumerate().max_by(|(_, a), (_, b)| a.load().total_cmp(&b.load()))?;
        return Some(blame(index, busiest));
    }
    let source = report.sources.iter().max_by_key(|source| source.lag())?;
    let stage = stages.iter().position(|stage| stage.kind == StageKind::Source && stage.name == source.name)?;
    let words =
        format!("Source `{}` is the bottleneck: it delivers rows slowly to a flow with time to spare", source.name);
    Some(Bottleneck { stage, cause: Cause::Source, words })
}

fn blame(index: usize, stage: &StageProgress) -> Bottleneck {
    let name = clip(&stage.name, LONGEST_NAME);
    let outside_steps = stage.load() - stage.steps.iter().map(|step| step.load).sum::<f64>();
    let busiest_step = stage.steps.iter().max_by(|a, b| a.load.total_cmp(&b.load));
    let (cause, culprit) = match (stage.kind, busiest_step) {
        (StageKind::Sink, _) => (Cause::SlowSink, format!("the sink ({name})")),
        (StageKind::DeadLetters, _) => (Cause::SlowSink, format!("the dead-letter sink ({name})")),
        (kind, Some(step)) if kind == StageKind::Shuffle || step.load > outside_steps => {
            (Cause::BusyOperator, format!("the step `{}`", clip(&step.description, LONGEST_NAME)))
        }
        (StageKind::Source, _) => (Cause::Source, format!("reading source `{name}`")),
        (StageKind::Shuffle, _) => (Cause::BusyOperator, format!("the shuffle in {name}")),
    };
    let (cause, words) = match hot_share(stage).map(percent) {
        Some(share) => {
            let actors = stage.actors.len();
            (Cause::HotKey, format!("a hot key: one of the {actors} actors of {culprit} gets {share} of the rows"))
        }
        None => (cause, format!("{culprit}, which is busy {} of the time", percent(stage.load()))),
    };
    Bottleneck { stage: index, cause, words: format!("The bottleneck is {words}") }
}

/// The share of the rows that one actor gets, if their keys give it far more than its due.
fn hot_share(stage: &StageProgress) -> Option<f64> {
    let rows = stage.actors.iter().map(|actor| actor.rows_in);
    let (total, actors) = (rows.clone().sum::<u64>(), stage.actors.len() as f64);
    let share = rows.max()? as f64 / total as f64;
    (stage.by_key && actors > 1.0 && total >= ROWS_TO_JUDGE_SKEW && share >= (2.0 / actors).min(0.8)).then_some(share)
}
