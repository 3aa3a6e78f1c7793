//! Gathers an epoch's rows and commits them.

use fail::fail_point;
use swiftwater_engine::{Batch, Error, Marker, Result};

use super::claim::Claim;
use crate::delta::merge::{Changes, Merger};
use crate::delta::{Commit, DataFiles, Outcome, Table};
use crate::files::epochs::Target;

const OPERATION: &str = "STREAMING UPDATE";

pub(super) struct TableWriter {
    table: Table,
    claim: Claim,
    rows: Rows,
}

enum Rows {
    Appended(DataFiles),
    /// Those since the last deleted row, which are to be the whole table.
    Replacing(DataFiles),
    Keyed(Merger, Changes),
}

impl TableWriter {
    pub fn new(table: Table, claim: Claim, key: Option<Vec<String>>, replaces: bool) -> Self {
        let rows = match key {
            None if replaces => Rows::Replacing(DataFiles::new(&table)),
            None => Rows::Appended(DataFiles::new(&table)),
            Some(key) => Rows::Keyed(Merger::new(key, Vec::new()), Changes::default()),
        };
        Self { table, claim, rows }
    }
}

impl Target for TableWriter {
    fn write(&mut self, batch: Batch) -> Result<()> {
        match &mut self.rows {
            Rows::Appended(files) => files.write(&batch.rows),
            Rows::Replacing(files) => {
                let start = batch.tags.iter().rposition(|tag| tag.deleted).map_or(0, |last| last + 1);
                if start > 0 {
                    *files = DataFiles::new(&self.table);
                }
                files.write(&batch.rows.slice(start, batch.len() - start))
            }
            Rows::Keyed(merger, changes) => {
                changes.push(batch.rows, batch.tags.iter().map(|tag| tag.deleted));
                changes.drop_replaced(&merger.key)
            }
        }
    }

    fn commit(&mut self, marker: Option<Marker>) -> Result<()> {
        let Self { table, claim, rows } = self;
        let bare = |table: &Table| {
            let marks = marker.map(|marker| claim.marks(table, marker)).transpose()?.unwrap_or_default();
            fail_point!("delta.before_commit");
            Ok(Commit { marks, ..Commit::new(OPERATION) })
        };
        match rows {
            Rows::Keyed(merger, changes) => drop(merger.commit(table, std::mem::take(changes), bare)?),
            Rows::Replacing(files) => {
                let added = files.finish()?;
                loop {
                    let (added, removed) = (added.clone(), table.files());
                    let commit = Commit { added, removed, reads_table: true, ..bare(table)? };
                    if table.commit(&commit)? != Outcome::Conflict {
                        break;
                    }
                }
            }
            Rows::Appended(files) => {
                let mut commit = Commit { added: files.finish()?, ..bare(table)? };
                while table.commit(&commit)? == Outcome::Conflict {
                    commit.marks = bare(table)?.marks;
                    if !files.still_fit(table) {
                        return Err(table.within(Error::unavailable("its columns changed while rows were written")));
                    }
                }
            }
        }
        fail_point!("delta.committed");
        Ok(())
    }
}
