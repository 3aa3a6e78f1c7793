//! Finds the files that a merge must rewrite, and commits the outcome.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use swiftwater_engine::{Error, Result};

use super::changes::{Changes, Keys, Sorted, positions};
use super::leaves::KeyRange;
use super::rewrite::Rewrite;
use crate::delta::{Commit, DataFile, Outcome, Table, schema};
use crate::formats::type_name;

const MOST_TRIES: usize = 20;
/// Files are read and written side by side, since most of that time is a wait for the disk or the store.
const THREADS: usize = 8;

pub(in crate::delta) struct Merger {
    pub key: Vec<String>,
    adding: Vec<String>,
    /// By path, for the files of a table with these columns. `None` for a file that may hold any key.
    ranges: (SchemaRef, HashMap<String, Option<KeyRange>>),
}

impl Merger {
    pub fn new(key: Vec<String>, adding: Vec<String>) -> Self {
        Self { key, adding, ranges: (Arc::new(Schema::empty()), HashMap::new()) }
    }

    pub fn check(&self, columns: &Schema) -> Result<()> {
        let key = positions(columns, &self.key)?;
        for column in positions(columns, &self.adding)? {
            let (name, kind) = (columns.field(column).name(), columns.field(column).data_type());
            if key.contains(&column) {
                return Err(Error::invalid(format!("column `{name}` is part of the key, so it cannot be added to")));
            } else if !kind.is_numeric() {
                return Err(Error::invalid(format!(
                    "column `{name}` is {}, so it cannot be added to",
                    type_name(kind)
                )));
            }
        }
        Ok(())
    }

    /// `bare` gives the commit without its files. A merge that conflicts is worked out again.
    pub fn commit(
        &mut self,
        table: &mut Table,
        changes: Changes,
        bare: impl Fn(&Table) -> Result<Commit>,
    ) -> Result<Outcome> {
        for _ in 0..MOST_TRIES {
            table.refresh()?;
            let mut commit = Commit { reads_table: true, ..bare(table)? };
            if table.has_applied(&commit) {
                return Ok(Outcome::Repeated);
            }
            self.work_out(table, &changes, &mut commit)?;
            let outcome = table.commit(&commit)?;
            if outcome != Outcome::Committed {
                table.place.remove(commit.added.iter().map(|file| &file.path))?;
            }
            if outcome != Outcome::Conflict {
                return Ok(outcome);
            }
        }
        Err(table.within(Error::unavailable(format!("other writers changed it during each of {MOST_TRIES} merges"))))
    }

    fn work_out(&mut self, table: &Table, changes: &Changes, commit: &mut Commit) -> Result<()> {
        let Some(given) = changes.schema() else { return Ok(()) };
        let (present, widened) = (schema::all_nullable(&table.schema()), table.schema_with(&given)?);
        if let Some(extra) = widened.fields().get(present.fields().len()) {
            return Err(table.within(Error::invalid(format!("it has no column `{}`", extra.name()))));
        }
        self.check(&given)?;
        let names: Vec<_> = given.fields().iter().map(|field| field.name().clone()).collect();
        let keys = Keys::new(&present, &self.key)?;
        let changes = changes.sort(&Arc::new(present.project(&positions(&present, &names)?)?), &keys)?;
        let files = table.files();
        self.learn_ranges(table, &files, &keys);
        let work = self.assign(table, &files, &keys, &changes)?;

        let adding = positions(&present, &self.adding)?;
        let rewrite = Rewrite { table, scan: table.scan_of(present)?, keys: &keys, changes: &changes, adding };
        let written = in_parallel(&work, |(file, inserts)| rewrite.run(file.map(|file| &*files[file]), inserts))?;
        commit.removed = work.iter().filter_map(|(file, _)| Some(files[(*file)?].clone())).collect();
        for (file, range) in written.into_iter().flatten() {
            self.ranges.1.insert(file.path.clone(), range);
            commit.added.push(file);
        }
        Ok(())
    }

    fn learn_ranges(&mut self, table: &Table, files: &[Arc<DataFile>], keys: &Keys) {
        let (columns, ranges) = &mut self.ranges;
        // Keys of two converters do compare, as long as their columns are the same.
        ranges.retain(|path, _| *columns == keys.columns && table.files.contains_key(path));
        *columns = keys.columns.clone();
        for file in files {
            if !ranges.contains_key(&file.path) {
                ranges.insert(file.path.clone(), KeyRange::from_statistics(file, keys));
            }
        }
    }

    /// The files to rewrite, each with the new keys that it takes in. Those that no file takes are under `None`.
    fn assign(
        &mut self,
        table: &Table,
        files: &[Arc<DataFile>],
        keys: &Keys,
        changes: &Sorted,
    ) -> Result<Vec<(Option<usize>, Vec<usize>)>> {
        let (ranges, scan) = (&mut self.ranges.1, table.scan_of(keys.columns.clone())?);
        let may_hold = |file: &usize| ranges[&files[*file].path].as_ref().is_none_or(|range| range.holds_any(changes));
        let candidates: Vec<_> = (0..files.len()).filter(may_hold).collect();
        let searched = in_parallel(&candidates, |&file| {
            let held = scan.read(&files[file]).map(|rows| keys.of(&rows?)).collect::<Result<Vec<_>>>()?;
            let found: Vec<_> = held.iter().flatten().filter_map(|key| changes.find(key)).collect();
            Ok((KeyRange::of(&held), found))
        })?;
        let (mut work, mut is_new) = (BTreeMap::<_, Vec<_>>::new(), vec![true; changes.len()]);
        for (file, (range, found)) in candidates.into_iter().zip(searched) {
            ranges.insert(files[file].path.clone(), range);
            if !found.is_empty() {
                work.entry(Some(file)).or_default();
            }
            found.into_iter().for_each(|key| is_new[key] = false);
        }
        let low = |(number, file): (usize, &Arc<DataFile>)| Some((ranges[&file.path].as_ref()?.low.row(), number));
        let mut leaves: Vec<_> = files.iter().enumerate().filter_map(low).collect();
        leaves.sort_unstable();
        for key in (0..changes.len()).filter(|&key| is_new[key] && !changes.living_rows(key).0.is_empty()) {
            let leaf = leaves.partition_point(|(low, _)| *low <= changes.key(key)).saturating_sub(1);
            work.entry(leaves.get(leaf).map(|(_, file)| *file)).or_default().push(key);
        }
        Ok(work.into_iter().collect())
    }
}

fn in_parallel<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(THREADS).max(1));
        let threads: Vec<_> = shares.map(|share| scope.spawn(|| share.iter().map(&work).collect::<Vec<_>>())).collect();
        let done = threads.into_iter().map(|thread| thread.join().map_err(Error::from_panic));
        done.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect()
    })
}
