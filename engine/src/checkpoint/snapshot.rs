//! Reads a checkpoint that a running flow may own, with no lock and no write.
//!
//! The owner may remove a file at any moment, once a newer manifest no longer names it. So a failed read starts again
//! from the newest manifest. Files never change, so those already read are kept, and each attempt is shorter.

use std::collections::{BTreeMap, HashMap};

use uuid::Uuid;

use super::files::Files;
use super::manifest::SavedOperator;
use super::{Checkpoint, Layout, Location, TaskPlace};
use crate::cluster::shuffle::is_shuffle;
use crate::flow::blocking;
use crate::state::{Delta, KEY_GROUPS, StateTable};
use crate::{Error, FlowContext, OperatorPlan, Positions, Result, Stage};

const MOST_ATTEMPTS: usize = 100;

/// A flow's last committed checkpoint, in memory.
#[derive(Default)]
pub struct Snapshot {
    /// How many epochs it covers.
    pub epochs: u64,
    pub sources: BTreeMap<String, Positions>,
    /// For each source with event time, its partitions' watermarks.
    pub watermarks: BTreeMap<String, Positions>,
    pub operators: Vec<OperatorSnapshot>,
}

pub struct OperatorSnapshot {
    pub name: String,
    /// The schema of its [identity](crate::StateIdentity).
    pub holds: String,
    pub watermark: i64,
    /// The size of its files.
    pub bytes: u64,
    keys: Delta,
}

impl Snapshot {
    /// `None` if no flow has started there.
    pub async fn read(location: Location) -> Result<Option<Self>> {
        blocking(move || {
            let mut files = HashMap::new();
            let checkpoint = match location.newest()?.as_ref().map(|saved| (saved.flow_id, &saved.committed.cluster)) {
                Some((id, Some(layout))) => Some(read_tasks(&location, id, layout, &mut files)?),
                _ => read_checkpoint(&location, &mut files)?,
            };
            Ok(checkpoint.map(|checkpoint| Self::assemble(checkpoint, files)))
        })
        .await
    }

    fn assemble(checkpoint: Checkpoint, mut files: HashMap<String, Delta>) -> Self {
        let Checkpoint { epochs, sources, watermarks, operators, .. } = checkpoint;
        let operator = |(name, saved): (String, SavedOperator)| {
            let deltas: Vec<_> = saved.files.iter().filter_map(|file| files.remove(&file.name)).collect();
            let (keys, bytes) = (Delta::merge(&deltas, false), saved.files.iter().map(|file| file.bytes).sum());
            OperatorSnapshot { name, holds: saved.schema, watermark: saved.watermark, bytes, keys }
        };
        Self { epochs, sources, watermarks, operators: operators.into_iter().map(operator).collect() }
    }
}

/// The checkpoints of a cluster's tasks as one. No two of them have a key in common.
fn read_tasks(root: &Location, id: Uuid, layout: &Layout, files: &mut HashMap<String, Delta>) -> Result<Checkpoint> {
    let mut whole = Checkpoint::default();
    for (part, share) in (1..=layout.parts()).flat_map(|part| (0..layout.shares).map(move |share| (part, share))) {
        let place = TaskPlace::new(root, id, part, share);
        let task = place.newest()?.map_or(Ok(None), |_| read_checkpoint(&place.location, files))?;
        let task = task.ok_or_else(|| Error::checkpoint(format!("its task {part}-{share} has yet to start")))?;
        whole.epochs = whole.epochs.max(task.epochs);
        for (all, own) in [(&mut whole.sources, task.sources), (&mut whole.watermarks, task.watermarks)] {
            for (source, positions) in own.into_iter().filter(|(source, _)| !is_shuffle(source)) {
                all.entry(source).or_default().extend(positions.iter());
            }
        }
        for (name, own) in task.operators {
            let all = whole.operators.entry(name).or_insert(SavedOperator { files: Vec::new(), ..own });
            all.watermark = all.watermark.min(own.watermark);
            all.files.extend(own.files);
        }
    }
    Ok(whole)
}

/// Adds every file of the newest checkpoint to `files`.
fn read_checkpoint(location: &Location, files: &mut HashMap<String, Delta>) -> Result<Option<Checkpoint>> {
    let Some(folder) = location.look()? else { return Ok(None) };
    let mut outcome = read_files(&folder, files);
    for _ in 1..MOST_ATTEMPTS {
        let Err(error) = outcome else { break };
        outcome = read_files(&folder, files);
        // An error names its file, so the same one twice is not the owner's doing.
        if outcome.as_ref().err() == Some(&error) {
            break;
        }
    }
    outcome
}

fn read_files(folder: &Files, files: &mut HashMap<String, Delta>) -> Result<Option<Checkpoint>> {
    let Some(manifest) = folder.read_newest()?.1? else { return Ok(None) };
    for file in manifest.committed.operators.values().flat_map(|operator| &operator.files) {
        if !files.contains_key(&file.name) {
            files.insert(file.name.clone(), folder.read_delta(file)?);
        }
    }
    Ok(Some(manifest.committed))
}

impl OperatorSnapshot {
    pub fn key_count(&self) -> usize {
        self.entries().count()
    }

    /// Restores the operator that `stage` has under this name, and has it show its state. No time passes for it.
    pub async fn into_tables(self, stage: &Stage, mut flow: FlowContext) -> Result<Vec<StateTable>> {
        // Otherwise a handler would load its initial state.
        flow.is_resumed = true;
        let mut operators = self.plan_in(stage)?.open(&flow, 1).await?;
        blocking(move || {
            let Some(operator) = operators.first_mut() else { return Ok(Vec::new()) };
            if let Some(state) = operator.state() {
                self.entries().try_for_each(|(key, value)| state.restore(key, value.unwrap_or_default()))?;
            }
            operator.tables()
        })
        .await
    }

    fn plan_in<'a>(&self, stage: &'a Stage) -> Result<&'a dyn OperatorPlan> {
        let change = match stage.states().find(|(_, identity)| identity.name == self.name) {
            Some((plan, identity)) if identity.schema == self.holds => return Ok(plan),
            Some((_, identity)) => format!("the flow has changed it to `{}`", identity.schema),
            None => "the flow no longer has it".to_owned(),
        };
        Err(Error::checkpoint(change).with_help("read it with the pipeline as it was"))
    }

    fn entries(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        (0..KEY_GROUPS).flat_map(|group| self.keys.changes(group))
    }
}
