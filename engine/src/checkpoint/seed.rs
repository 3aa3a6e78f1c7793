//! Gives a cluster's task its first checkpoint: its own piece of the one from which the cluster was founded.

use uuid::Uuid;

use super::files::Files;
use super::folder::Folder;
use super::manifest::{Checkpoint, Manifest, SavedOperator};
use super::merging::merge_for_writing;
use super::{Claim, Location, Store, TaskPlace};
use crate::cluster::Share;
use crate::{Error, ErrorKind, Positions, Result, Stage};

pub struct Seed {
    pub place: TaskPlace,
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

    /// Leaves a checkpoint that the task has as it is, and fails if the task has lost one. Blocks.
    pub fn plant(&self) -> Result<()> {
        let TaskPlace { root, cluster, location, id } = &self.place;
        let founding = root.newest()?.filter(|manifest| manifest.flow_id == *cluster);
        let (Some(founding), Some(files)) = (founding, root.look()?) else {
            return Err(Error::external(format!("the cluster's checkpoint in {root} was discarded"))
                .with_help("start this copy again"));
        };
        let is_new = self.place.newest()?.is_none();
        if let Location::Folder(path) = location {
            Folder::share(path)?;
        }
        if is_new {
            self.copy_piece(&files, &founding.committed)?;
        }
        files.note_started(*id)
    }

    fn copy_piece(&self, files: &Files, whole: &Checkpoint) -> Result<()> {
        let mut store = Store::open(&self.place.location, Uuid::new_v4())?;
        let claimed = store.claim(Claim::Start, |saved| match saved.flow_id == self.place.id {
            true => Err(Error::checkpoint("another copy has just started it")),
            false => Ok(()),
        })?;
        let mut committed = self.without_state(whole);
        for (name, operator) in &mut committed.operators {
            let keys = merge_for_writing(files, &whole.operators[name].files, self.share, false)?;
            if !keys.is_empty() {
                store.add_delta(operator, &keys)?;
            }
        }
        store.write_manifest(&Manifest { flow_id: self.place.id, committed, pending: None, ..claimed })?;
        store.tidy(None);
        Ok(())
    }

    fn without_state(&self, whole: &Checkpoint) -> Checkpoint {
        let of_share = |(source, positions): (&String, &Positions)| {
            let ours = positions.partitions().filter(|&(_, number, _)| self.share.has_partition(number));
            self.stage.sources().any(|(name, _)| name == source).then(|| (source.clone(), ours.collect()))
        };
        let operators = self.stage.states().filter_map(|(_, identity)| {
            let (name, saved) = whole.operators.get_key_value(&identity.name)?;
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
}
