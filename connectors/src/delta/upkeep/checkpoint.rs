//! A checkpoint holds all that the log says up to a version, so that readers can start there.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use delta_kernel::checkpoint::LastCheckpointHintStats;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use swiftwater_engine::{Error, Result};

use crate::delta::Table;
use crate::delta::actions::LOG;
use crate::delta::files::parquet_writer;
use crate::delta::kernel::{self, failure};

#[derive(Default)]
pub(super) struct Checkpoint {
    pub actions: u64,
    /// The table's files, and those that it lost within the retention.
    pub paths: HashSet<String>,
}

impl Table {
    /// The kernel would write the file too, but not durably.
    pub(super) fn write_checkpoint(&self) -> Result<Checkpoint> {
        let engine = &*self.engine;
        let snapshot = kernel::snapshot(&self.place, engine, None)?;
        let name = format!("{LOG}/{:020}.checkpoint.parquet", snapshot.version());
        let writer = snapshot.create_checkpoint_writer(engine).map_err(failure)?;
        let batches = writer.checkpoint_data(engine).map_err(failure)?;
        let (state, mut checkpoint, mut file) = (batches.state(), Checkpoint::default(), None);
        for batch in batches {
            let actions = batch.and_then(|batch| batch.apply_selection_vector()).try_into_record_batch();
            let actions = actions.map_err(failure)?;
            checkpoint.note(&actions);
            let file = match &mut file {
                Some(file) => file,
                None => file.insert(parquet_writer(actions.schema())?),
            };
            file.write(&actions).map_err(Error::internal)?;
        }
        let bytes = file.expect("a table has a protocol").into_inner().map_err(Error::internal)?;
        let state = Arc::into_inner(state).expect("the batches are gone");
        let hint = LastCheckpointHintStats::from_reconciliation_state(state, bytes.len() as u64, 0).map_err(failure)?;
        if self.place.create(&name, bytes.into())? {
            writer.finalize(engine, &hint).map_err(failure)?;
        }
        Ok(checkpoint)
    }
}

impl Checkpoint {
    fn note(&mut self, actions: &RecordBatch) {
        self.actions += actions.num_rows() as u64;
        for kind in ["add", "remove"] {
            let files = actions[kind].as_struct();
            let paths = files["path"].as_string::<i32>();
            let present = (0..files.len()).filter(|&row| files.is_valid(row));
            self.paths.extend(present.map(|row| paths.value(row).to_owned()));
        }
    }
}
