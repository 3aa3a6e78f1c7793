//! Gives a cluster's task its first checkpoint: its own piece of the one from which the cluster was founded.

use uuid::Uuid;

use super::files::Files;
use super::folder::Folder;
use super::manifest::{Checkpoint, Manifest, SavedOperator, StateFile};
use super::{Claim, Location, Store};
use crate::cluster::Share;
use crate::state::{Delta, Index, KEY_GROUPS};
use crate::{Error, ErrorKind, Positions, Result, Stage};

/// More of a file than this waits on local disk while the rest is read.
const MOST_IN_MEMORY: usize = 16 << 20;

pub struct Seed {
    /// The flow's own checkpoint, and its id.
    pub root: Location,
    pub cluster: Uuid,
    /// The task's, likewise. One that has another id is of an earlier cluster, and is replaced.
    pub place: Location,
    pub id: Uuid,
    pub share: Share,
    pub stage: Stage,
}

impl Seed {
    /// For a full refresh. Planting refuses a damaged manifest, since it cannot tell whose it was. Blocks.
    pub fn discard_if_damaged(place: &Location) -> Result<()> {
        match place.newest() {
            Err(error) if error.kind() == ErrorKind::Checkpoint => {
                Store::open(place, Uuid::new_v4())?.claim(Claim::FullRefresh, |_| Ok(())).map(drop)
            }
            outcome => outcome.map(drop),
        }
    }

    /// Does nothing if the task has its checkpoint. Blocks.
    pub fn plant(&self) -> Result<()> {
        if let Location::Folder(path) = &self.place {
            Folder::share(path)?;
        }
        if self.place.newest()?.is_some_and(|manifest| manifest.flow_id == self.id) {
            return Ok(());
        }
        let founding = self.root.newest()?.filter(|manifest| manifest.flow_id == self.cluster);
        let (Some(Manifest { committed: whole, .. }), Some(files)) = (founding, self.root.look()?) else {
            return Err(Error::external(format!("the cluster's checkpoint in {} was discarded", self.root))
                .with_help("start this copy again"));
        };
        let mut store = Store::open(&self.place, Uuid::new_v4())?;
        let claimed = store.claim(Claim::Start, |saved| match saved.flow_id == self.id {
            true => Err(Error::checkpoint("another copy has just started it")),
            false => Ok(()),
        })?;
        let mut committed = self.without_state(&whole);
        for (name, operator) in &mut committed.operators {
            for file in &whole.operators[name].files {
                store.add_delta(operator, &self.read_share(&files, file)?)?;
            }
        }
        store.write_manifest(&Manifest { flow_id: self.id, committed, pending: None, ..claimed })?;
        store.tidy(None);
        Ok(())
    }

    fn without_state(&self, whole: &Checkpoint) -> Checkpoint {
        let of_share = |(source, positions): (&String, &Positions)| {
            let ours = positions.partitions().filter(|&(_, number, _)| self.share.has_partition(number));
            self.stage.sources().any(|(name, _)| name == source).then(|| (source.clone(), ours.collect()))
        };
        let states = self.stage.flatten().into_iter().flat_map(|stage| &stage.operators);
        let operators = states.filter_map(|step| {
            let (name, saved) = whole.operators.get_key_value(&step.state_identity()?.name)?;
            Some((name.clone(), SavedOperator { files: Vec::new(), ..saved.clone() }))
        });
        Checkpoint {
            pipeline: whole.pipeline.clone(),
            epochs: whole.epochs,
            sources: whole.sources.iter().filter_map(of_share).collect(),
            watermarks: whole.watermarks.iter().filter_map(of_share).collect(),
            operators: operators.collect(),
            // A marker of the task's name is a sign of a lost checkpoint only if the flow seems never to have run.
            follows_sink: whole.follows_sink && whole.epochs == 0,
            ..Checkpoint::default()
        }
    }

    fn read_share(&self, files: &Files, file: &StateFile) -> Result<Delta> {
        let index = files.read_with(&file.name, Some(0..Index::SIZE), |head| Index::read(head, file.bytes))?;
        let mut delta = Delta::default();
        for group in (0..KEY_GROUPS).filter(|&group| self.share.has_group(group)) {
            let range = index.range_of(group..group + 1);
            if !range.is_empty() {
                delta
                    .absorb(files.read_with(&file.name, Some(range), |bytes| index.delta_of(group..group + 1, bytes))?);
                delta.overflow_beyond(MOST_IN_MEMORY)?;
            }
        }
        Ok(delta)
    }
}
