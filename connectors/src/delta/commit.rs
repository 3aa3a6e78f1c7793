//! Changes a table in one atomic step: the creation of the log's next file.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use bytes::Bytes;
use delta_kernel::schema::StructType;
use serde_json::{Map, Value, json};
use swiftwater_engine::time::now_micros;
use swiftwater_engine::{Error, Result};
use uuid::Uuid;

use super::actions::{Action, DataFile, commit_name, parse_lines};
use super::{Table, schema};
use crate::formats::type_name;

#[derive(Clone, Debug)]
pub struct Commit {
    /// What the table's history calls it, such as `WRITE`.
    pub operation: &'static str,
    pub added: Vec<DataFile>,
    pub removed: Vec<Arc<DataFile>>,
    /// An application's id and version. The commit is left out if the table has that version or a later one.
    pub transaction: Option<(String, i64)>,
    /// More numbers to keep under application ids, which may fall as well as rise.
    pub marks: Vec<(String, i64)>,
    /// The table gains those of these columns that it lacks. See [`Table::schema_with`].
    pub schema: Option<SchemaRef>,
    /// `schema` replaces the columns instead. Every file must be replaced with it.
    pub retypes: bool,
    /// Table properties to set.
    pub properties: BTreeMap<String, String>,
    /// Shown in the table's history, for as long as the log keeps the commit.
    pub metadata: Map<String, Value>,
    /// False if the same rows only move to other files. Streams then pass over the commit.
    pub changes_data: bool,
    /// It was worked out from the table's rows, so it conflicts with any change to them.
    pub reads_table: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the commit may not have been made"]
pub enum Outcome {
    Committed,
    /// The table already has the commit's `transaction`. Nothing was changed.
    Repeated,
    /// Another writer has used one of its application ids, or changed the columns, properties or files on which it
    /// rests. Nothing was changed, and the [`Table`] now shows that writer's work.
    Conflict,
}

impl Commit {
    pub fn new(operation: &'static str) -> Self {
        Self {
            operation,
            added: Vec::new(),
            removed: Vec::new(),
            transaction: None,
            marks: Vec::new(),
            schema: None,
            retypes: false,
            properties: BTreeMap::new(),
            metadata: Map::new(),
            changes_data: true,
            reads_table: false,
        }
    }

    pub(super) fn info(&self) -> Value {
        let mut info = json!({
            "timestamp": now_micros() / 1000,
            "operation": self.operation,
            "operationParameters": {},
            "isBlindAppend": self.removed.is_empty() && !self.reads_table,
            "engineInfo": concat!("Swiftwater/", env!("CARGO_PKG_VERSION")),
            "txnId": Uuid::new_v4(),
        });
        self.metadata.iter().for_each(|(name, value)| info[name] = value.clone());
        json!({"commitInfo": info})
    }

    fn transactions(&self) -> impl Iterator<Item = &(String, i64)> {
        self.transaction.iter().chain(&self.marks)
    }

    fn conflicts_with(&self, other: &Action, removed: &HashSet<&str>) -> bool {
        let changes_rows = other.add.as_ref().is_some_and(|file| file.data_change)
            || other.remove.as_ref().is_some_and(|removal| removal.data_change);
        other.meta_data.is_some()
            || other.protocol.is_some()
            || (self.reads_table && changes_rows)
            || other.remove.as_ref().is_some_and(|removal| removed.contains(&*removal.path))
            || other.txn.as_ref().is_some_and(|txn| self.transactions().any(|(id, _)| *id == txn.app_id))
    }
}

impl Table {
    /// Commits on top of what others have committed meanwhile, unless that conflicts. Starts upkeep when it is due.
    ///
    /// After an error the commit may or may not have been made: [refresh](Table::refresh) and look for its
    /// `transaction`, or just commit it again if it has one.
    pub fn commit(&mut self, commit: &Commit) -> Result<Outcome> {
        let outcome = self.commit_only(commit)?;
        // Merging small files would undo the order by key that a merge keeps them in.
        self.keep_up(!commit.added.is_empty() && !commit.reads_table);
        Ok(outcome)
    }

    pub(super) fn commit_only(&mut self, commit: &Commit) -> Result<Outcome> {
        let lines = self.spell(commit).map_err(|error| self.within(error))?;
        let removed = commit.removed.iter().map(|file| &*file.path).collect();
        loop {
            let mut conflicts = false;
            let saw_all = self.catch_up(|action| conflicts |= commit.conflicts_with(action, &removed))?;
            if self.has_applied(commit) {
                return Ok(Outcome::Repeated);
            }
            if conflicts || !saw_all || removed.iter().any(|path| !self.files.contains_key(*path)) {
                return Ok(Outcome::Conflict);
            }
            if self.place.create(&commit_name(self.version() + 1), lines.clone())? {
                self.apply(parse_lines(&lines)?)?;
                return Ok(Outcome::Committed);
            }
        }
    }

    pub(super) fn has_applied(&self, commit: &Commit) -> bool {
        commit.transaction.as_ref().is_some_and(|(id, version)| self.txn_version(id) >= Some(*version))
    }

    /// The table's columns, followed by those of `wanted` that it lacks. Refuses a column whose type it cannot hold.
    pub fn schema_with(&self, wanted: &Schema) -> Result<SchemaRef> {
        schema::to_arrow(&self.widen(wanted).map_err(|error| self.within(error))?)
    }

    fn widen(&self, wanted: &Schema) -> Result<StructType> {
        let mut fields: Vec<_> = self.configuration.logical_schema().fields().cloned().collect();
        let present = self.schema();
        for field in wanted.fields() {
            match schema::find(&present, field.name()).map(|index| present.field(index)) {
                None => fields.push(schema::to_delta(field)?),
                Some(column) if schema::holds(column, field)? => {}
                Some(column) => return Err(mismatch(column, field)),
            }
        }
        StructType::try_new(fields).map_err(Error::invalid)
    }

    fn spell(&self, commit: &Commit) -> Result<Bytes> {
        schema::check_writable(&self.configuration)?;
        if commit.changes_data {
            self.check_still_kept(&commit.added)?;
            if !commit.removed.is_empty() {
                self.check_rows_can_change()?;
            }
        }
        let (now, mut lines) = (now_micros() / 1000, String::new());
        let mut push = |line: Value| writeln!(lines, "{line}").expect("a string takes any text");
        push(commit.info());
        self.redefinition(commit)?.into_iter().for_each(&mut push);
        for (id, version) in commit.transactions() {
            push(json!({"txn": {"appId": id, "version": version, "lastUpdated": now}}));
        }
        for file in &commit.removed {
            let mut removal = json!({
                "path": file.path,
                "deletionTimestamp": now,
                "dataChange": commit.changes_data,
                "extendedFileMetadata": true,
                "partitionValues": file.partition_values,
                "size": file.size,
            });
            file.deletion_vector.iter().for_each(|vector| removal["deletionVector"] = json!(vector));
            push(json!({"remove": removal}));
        }
        for file in &commit.added {
            push(json!({"add": DataFile { data_change: commit.changes_data, ..file.clone() }}));
        }
        Ok(lines.into())
    }

    pub(super) fn check_rows_can_change(&self) -> Result<()> {
        let is_set = |name: &&str| self.property(name).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        match ["delta.appendOnly", "delta.enableChangeDataFeed"].into_iter().find(is_set) {
            Some(name) => Err(Error::invalid(format!("it has `{name}` set, so rows can only be added from here"))),
            None => Ok(()),
        }
    }

    /// The actions that change the columns, the properties and the protocol.
    fn redefinition(&self, commit: &Commit) -> Result<Vec<Value>> {
        if commit.schema.is_none() && commit.properties.is_empty() {
            return Ok(Vec::new());
        }
        let (before, mut lines) = (json!(self.configuration.metadata()), Vec::new());
        let mut metadata = before.clone();
        commit.properties.iter().for_each(|(name, value)| metadata["configuration"][name] = json!(value));
        if let Some(wanted) = &commit.schema
            && let schema = if commit.retypes { schema::to_delta_schema(wanted)? } else { self.widen(wanted)? }
            && (commit.retypes || schema.fields().len() > self.schema().fields().len())
        {
            metadata["schemaString"] = json!(schema).to_string().into();
            let protocol = schema::protocol_for(&schema, Some(self.configuration.protocol()));
            lines.extend(protocol.map(|protocol| json!({"protocol": protocol})));
        }
        lines.extend((metadata != before).then(|| json!({"metaData": metadata})));
        Ok(lines)
    }
}

fn mismatch(column: &Field, field: &Field) -> Error {
    let (has, got) = (type_name(column.data_type()), type_name(field.data_type()));
    Error::invalid(format!("column `{}` is {has}, which cannot hold {got}", column.name()))
        .with_help("cast it in the query, or write to a new table")
}
