//! Decides from which checkpoint a flow goes on, and whether it can.

use std::collections::BTreeMap;

use fail::fail_point;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::START_AGAIN;
use super::manifest::{Checkpoint, Manifest, SavedOperator};
use crate::{Delivery, Error, FlowContext, Marker, Result, SinkPlan, Stage};

/// Fences the sink's last writer and asks it whether the pending epoch was committed.
///
/// A sink may be away for long, and a newer owner may come meanwhile. So `still_owner` is asked at the last moment.
pub async fn settle_with_sink<'a>(
    manifest: Manifest,
    sink: &dyn SinkPlan,
    flow: &FlowContext,
    still_owner: &(dyn Fn() -> BoxFuture<'a, Result<()>> + Sync),
) -> Result<Checkpoint> {
    if sink.terms().delivery == Delivery::AtLeastOnce {
        return Ok(Checkpoint { follows_sink: false, ..manifest.committed });
    }
    let may_be_gone = sink.terms().markers_expire && manifest.pending.is_none();
    let choose = |marker: Option<Marker>| match marker {
        None if may_be_gone => Ok(&manifest.committed),
        marker => matching(&manifest, marker),
    };
    let accept = |marker| async move { still_owner().await.and(choose(marker).map(drop)) }.boxed();
    let marker = sink.take_over(flow, &accept).await?;
    Ok(Checkpoint { marker, follows_sink: true, ..choose(marker)?.clone() })
}

fn matching(manifest: &Manifest, found: Option<Marker>) -> Result<&Checkpoint> {
    let Manifest { committed, pending, flow_id, .. } = manifest;
    fail_point!("broken.pending_never_counts", |_| Ok(committed));
    fail_point!("broken.pending_always_counts", |_| Ok(pending.as_ref().unwrap_or(committed)));
    if let Some(pending) = pending.as_ref().filter(|pending| pending.marker == found) {
        return Ok(pending);
    }
    if committed.marker == found || !committed.follows_sink {
        return Ok(committed);
    }
    let cause = match found {
        Some(found) if found.flow_id != *flow_id => {
            "another flow has written there, or this flow's checkpoint was lost"
        }
        Some(found) if found.epoch >= committed.epochs => "the checkpoint is an older copy",
        _ => "the target was restored or replaced, and may lack rows",
    };
    let spell = |marker: Option<Marker>| marker.map_or("nothing".to_owned(), |marker| marker.to_string());
    Err(Error::checkpoint(format!(
        "the sink has committed {}, but the checkpoint expects {}: {cause}",
        spell(found),
        spell(committed.marker)
    ))
    .with_help(format!(
        "to go on from the checkpoint anyway, run once with `delivery = \"at_least_once\"`; or {START_AGAIN}"
    )))
}

/// Refuses another pipeline's checkpoint, and a changed flow that the saved positions or state cannot serve.
///
/// A pending checkpoint has to fit as well, since only the sink can tell whether it counts.
pub fn check_fit(manifest: &Manifest, pipeline: &str, flow: &Stage) -> Result<()> {
    let planned = planned_operators(flow);
    manifest.checkpoints().try_for_each(|checkpoint| {
        let owner = &checkpoint.pipeline;
        if !owner.is_empty() && owner != pipeline {
            let help =
                format!("give each pipeline its own `storage`; if this one was renamed, name it `{owner}` again");
            let stranger = format!("the checkpoint belongs to pipeline `{owner}`, and this is `{pipeline}`");
            return Err(Error::checkpoint(stranger).with_help(help));
        }
        if checkpoint.cluster.is_some() {
            return Err(Error::checkpoint("the checkpoint has been taken into a cluster")
                .with_help(format!("add `--cluster`, even for one copy; or stop all copies and {START_AGAIN}")));
        }
        let change = state_change(&checkpoint.operators, &planned).filter(|_| checkpoint.epochs > 0);
        change.or_else(|| source_change(checkpoint, flow)).map(refusal).map_or(Ok(()), Err)
    })
}

/// Makes a checkpoint that fits the flow's own. One that covers no epoch yet takes the flow's operators.
pub fn adopt(checkpoint: Checkpoint, pipeline: &str, flow: &Stage) -> Checkpoint {
    let operators = if checkpoint.epochs == 0 { planned_operators(flow) } else { checkpoint.operators };
    Checkpoint { pipeline: pipeline.to_owned(), operators, ..checkpoint }
}

fn planned_operators(flow: &Stage) -> BTreeMap<String, SavedOperator> {
    flow.states().map(|(_, identity)| (identity.name, SavedOperator::new(identity.schema))).collect()
}

fn refusal(change: String) -> Error {
    Error::checkpoint(format!("the checkpoint does not fit this flow: {change}"))
        .with_help(format!("undo the change, or {START_AGAIN}"))
}

fn state_change(saved: &BTreeMap<String, SavedOperator>, planned: &BTreeMap<String, SavedOperator>) -> Option<String> {
    saved.keys().chain(planned.keys()).find_map(|name| match (saved.get(name), planned.get(name)) {
        (Some(saved), Some(planned)) if saved.schema == planned.schema => None,
        (Some(saved), Some(planned)) => Some(format!("{name} was `{}` and is now `{}`", saved.schema, planned.schema)),
        (Some(saved), None) => Some(format!("{name} (`{}`) is gone, and its state would be lost", saved.schema)),
        (None, _) => Some(format!("{name} is new, and has not seen the rows that were already read")),
    })
}

/// A source may be added or taken away. Both at once look like a new name, which would lose its positions.
fn source_change(checkpoint: &Checkpoint, flow: &Stage) -> Option<String> {
    let (new, _) = flow.sources().find(|(name, _)| !checkpoint.sources.contains_key(*name))?;
    let gone = checkpoint.sources.keys().find(|saved| flow.sources().all(|(name, _)| name != *saved))?;
    Some(format!("it has positions for source `{gone}`, and none for `{new}`"))
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    #[test]
    fn the_sinks_marker_chooses_the_checkpoint() {
        let (flow_id, run_id) = (Uuid::new_v4(), Uuid::new_v4());
        let marker = |epoch| Some(Marker { flow_id, run_id, generation: 1, epoch });
        let after =
            |epoch| Checkpoint { epochs: epoch + 1, marker: marker(epoch), follows_sink: true, ..Default::default() };
        let manifest = Manifest { flow_id, committed: after(4), pending: Some(after(5)), ..Manifest::fresh(true) };
        let refusal = |found| matching(&manifest, found).unwrap_err().to_string();

        assert_eq!(matching(&manifest, marker(5)), Ok(&after(5)));
        assert_eq!(matching(&manifest, marker(4)), Ok(&after(4)));
        assert!(refusal(marker(3)).contains("restored"));
        assert!(refusal(None).contains("restored"));
        assert!(refusal(marker(6)).contains("older copy"));
        let other = Uuid::new_v4();
        assert!(refusal(marker(5).map(|ours| Marker { flow_id: other, ..ours })).contains("another flow"));
        assert!(refusal(marker(5).map(|ours| Marker { run_id: other, ..ours })).contains("older copy"));
    }
}
