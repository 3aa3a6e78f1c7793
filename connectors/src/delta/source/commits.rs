//! Follows a table's log, and finds the files that hold new rows.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use swiftwater_engine::{Error, ReadRequest, Result};

use super::{DeltaSource, Start};
use crate::delta::actions::{Action, commit_name, parse_lines};
use crate::delta::{DataFile, Table, schema};
use crate::files::queue::{Entry, File, Finder, Notes, Piece};

const START_AGAIN: &str = "start again with `--full-refresh`";

/// Starts the name of the note that holds the table's id.
const TABLE: &str = "table ";
const NOTES: [&str; 3] = ["version", "all rows of the version", "files of the version"];

/// How far the log has been read.
#[derive(Clone, Copy)]
struct Cursor {
    version: u64,
    /// It counts all files of the version, and not only those that its commit added.
    all_rows: bool,
    /// How many of them have been read, or `ALL`.
    files: i64,
}

const ALL: i64 = i64::MAX;

impl Cursor {
    fn before(version: u64) -> Self {
        Self { version, all_rows: false, files: 0 }
    }

    fn after(version: u64) -> Self {
        Self { version, all_rows: false, files: ALL }
    }

    fn saved_in(notes: &Notes) -> Option<Self> {
        let [version, all_rows, files] = NOTES.map(|name| notes.get(name).copied());
        Some(Self { version: version? as u64, all_rows: all_rows? != 0, files: files? })
    }

    fn notes(self) -> Vec<(String, i64)> {
        NOTES.map(str::to_owned).into_iter().zip([self.version as i64, self.all_rows.into(), self.files]).collect()
    }
}

pub(super) struct Commits {
    source: DeltaSource,
    columns: SchemaRef,
    /// As of the last commit that was looked at. `None` until there is a table.
    table: Option<Table>,
    /// Found before anyone asked.
    found: Vec<Entry>,
    has_failed: bool,
}

impl Commits {
    /// Puts the starting point into `notes`, if they have none.
    pub fn open(source: DeltaSource, request: &ReadRequest, notes: &mut Notes) -> Result<Self> {
        let columns = Arc::new(source.schema.project(&request.columns)?);
        let mut commits = Self { source, columns, table: None, found: Vec::new(), has_failed: false };
        let (saved, newest) = (Cursor::saved_in(notes), Table::open(&commits.source.place)?);
        if saved.is_some() && !newest.as_ref().is_some_and(|table| notes.contains_key(&id_note(table).0)) {
            let problem = format!("{} no longer holds the Delta table that was being read", commits.source.place);
            return Err(Error::external(problem).with_help(format!("put that table back, or {START_AGAIN}")));
        }
        let Some(newest) = newest else { return Ok(commits) };
        let cursor = match saved {
            Some(cursor) => cursor,
            None => commits.starting_point(&newest, request.resume.is_some())?,
        };
        notes.extend(cursor.notes().into_iter().chain([id_note(&newest)]));
        commits.begin(&newest, cursor)?;
        Ok(commits)
    }

    /// All of a table is new if the stream has waited for it.
    fn starting_point(&self, newest: &Table, has_waited: bool) -> Result<Cursor> {
        let next = newest.version() + 1;
        let first = match self.source.start {
            Start::Latest if !has_waited => next,
            Start::AllRows | Start::Latest => return Ok(Cursor { all_rows: true, ..Cursor::before(newest.version()) }),
            Start::Version(version) => version,
            Start::Time(time) => newest.version_from(time)?,
        };
        Ok(if first == next { Cursor::after(newest.version()) } else { Cursor::before(first) })
    }

    /// Finds the rest of the cursor's own version.
    fn begin(&mut self, newest: &Table, cursor: Cursor) -> Result<()> {
        newest.check_has(&self.columns)?;
        let table = newest.at_version(cursor.version)?;
        let files = match cursor {
            Cursor { files: ALL, .. } => Ok(Vec::new()),
            Cursor { all_rows: true, .. } => Ok(table.files()),
            Cursor { version, .. } => {
                let lines = table.place.read(&commit_name(version))?.ok_or_else(|| expired(&table))?;
                self.new_files(version, &parse_lines(&lines)?)
            }
        };
        self.found = entries(&table, &self.columns, cursor, files.map_err(|error| table.within(error))?)?;
        self.table = Some(table);
        Ok(())
    }

    fn new_files(&self, version: u64, actions: &[Action]) -> Result<Vec<Arc<DataFile>>> {
        let added = actions.iter().filter_map(|action| action.add.as_ref()).filter(|file| file.data_change);
        let added: Vec<_> = added.cloned().map(Arc::new).collect();
        if !actions.iter().filter_map(|action| action.remove.as_ref()).any(|removal| removal.data_change) {
            return Ok(added);
        }
        if self.source.skip_change_commits || (self.source.ignore_deletes && added.is_empty()) {
            return Ok(Vec::new());
        }
        Err(Error::external(format!("version {version} updates or deletes rows, and a stream can only add them"))
            .with_help(format!("set `skipChangeCommits` to pass over such commits, or {START_AGAIN}")))
    }

    /// An outer error may pass. An inner one will not.
    fn follow(&self, table: &mut Table, actions: Vec<Action>) -> Result<Result<Vec<Entry>>> {
        let (version, before) = (table.version() + 1, table.schema());
        let files = self.new_files(version, &actions).map_err(|error| table.within(error));
        table.apply(actions)?;
        let mut known = self.columns.fields().iter().filter(|field| schema::find(&before, field.name()).is_some());
        let kept = known.try_for_each(|field| table.check_has(&arrow::datatypes::Schema::new([field.clone()])));
        Ok(kept.and(files).and_then(|files| entries(table, &self.columns, Cursor::before(version), files)))
    }

    fn follow_all(&mut self, table: &mut Table, found: &mut Vec<Entry>) -> Result<()> {
        if !table.is_anchored()? {
            return Err(expired(table));
        }
        while !self.has_failed
            && let Some(actions) = table.next_commit()?
        {
            // The rows before a failure are still to be read.
            let entries = self.follow(table, actions)?;
            self.has_failed = entries.is_err();
            found.extend(entries.unwrap_or_else(|error| vec![Entry::Failure(error)]));
        }
        Ok(())
    }
}

impl Finder for Commits {
    fn find(&mut self, found: &mut Vec<Entry>) -> Result<()> {
        if self.table.is_none()
            && let Some(newest) = Table::open(&self.source.place)?
        {
            let cursor = self.starting_point(&newest, true)?;
            self.begin(&newest, cursor)?;
            found.push(note(cursor.notes().into_iter().chain([id_note(&newest)])));
        }
        found.append(&mut self.found);
        let Some(mut table) = self.table.take() else { return Ok(()) };
        let outcome = self.follow_all(&mut table, found);
        self.table = Some(table);
        outcome
    }
}

/// The files of a version from the cursor on, and then the note that all have been read.
fn entries(table: &Table, columns: &SchemaRef, cursor: Cursor, files: Vec<Arc<DataFile>>) -> Result<Vec<Entry>> {
    let scan = Arc::new(table.scan_of(columns.clone())?);
    let entry = |(number, file): (i64, Arc<DataFile>)| {
        let scan = scan.clone();
        Entry::File(File {
            bytes: file.size,
            written_at: file.modification_time.saturating_mul(1000),
            begun: Cursor { files: number, ..cursor }.notes(),
            done: Cursor { files: number + 1, ..cursor }.notes(),
            read: Box::new(move || Box::new(scan.read(&file).map(|rows| rows.map(Piece::Rows)))),
        })
    };
    let unread = (0..).zip(files).filter(|(number, _)| *number >= cursor.files);
    Ok(unread.map(entry).chain([note(Cursor::after(cursor.version).notes())]).collect())
}

fn note(notes: impl IntoIterator<Item = (String, i64)>) -> Entry {
    Entry::Note(notes.into_iter().map(|(name, value)| (name, Some(value))).collect())
}

fn id_note(table: &Table) -> (String, i64) {
    (format!("{TABLE}{}", table.id()), 1)
}

fn expired(table: &Table) -> Error {
    let problem = format!("version {} has expired from its log, or the table was replaced", table.version());
    table.within(Error::external(problem).with_help(START_AGAIN))
}
