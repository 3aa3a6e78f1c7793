//! A table as of one version, which moves on a commit at a time.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use delta_kernel::Engine;
use delta_kernel::actions::Metadata;
use delta_kernel::schema::StructType;
use delta_kernel::table_configuration::TableConfiguration;
use delta_kernel::table_features::Operation;
use object_store::ObjectMeta;
use serde_json::json;
use swiftwater_engine::time::now_micros;
use swiftwater_engine::{Error, Result};

use super::actions::{Action, DataFile, LOG, commit_name, parse_lines};
use super::files::is_ours;
use super::kernel::{self, failure};
use super::upkeep::{self, Upkeep};
use super::{Commit, Place, schema};

/// How a new table is set up, beyond its columns.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub partition_by: Vec<String>,
    /// Table properties, which replace our defaults.
    pub properties: BTreeMap<String, String>,
}

/// Every call that reaches the table's files blocks. A clone moves on by itself.
#[derive(Clone)]
pub struct Table {
    pub(super) place: Place,
    pub(super) engine: Arc<dyn Engine>,
    pub(super) configuration: Arc<TableConfiguration>,
    pub(super) files: HashMap<String, Arc<DataFile>>,
    pub(super) transactions: HashMap<String, i64>,
    pub(super) upkeep: Upkeep,
    schema: SchemaRef,
    version: u64,
    /// The commit of `version`. If that changes, the log has been cleaned or replaced.
    anchor: Option<ObjectMeta>,
}

impl Table {
    /// The newest version, or `None` if there is no table.
    pub fn open(place: &Place) -> Result<Option<Self>> {
        kernel::has_table(place)?.then(|| Self::load(place, None)).transpose()
    }

    /// Opens the table, and makes it first if there is none. One that exists keeps its own columns and layout.
    pub fn create(place: &Place, schema: &Schema, layout: &Layout) -> Result<Self> {
        if !kernel::has_table(place)? {
            Self::check_vacant(place)?;
            let (schema, metadata) = Self::define(schema, layout).map_err(|error| within(place, error))?;
            let lines = [
                Commit::new("CREATE TABLE").info(),
                json!({"protocol": schema::protocol_for(&schema, None)}),
                json!({"metaData": metadata}),
            ];
            place.create(&commit_name(0), lines.map(|line| format!("{line}\n")).concat().into())?;
        }
        Self::load(place, None)
    }

    /// A new table would hide Parquet files that are already there, and its upkeep would delete them.
    pub(super) fn check_vacant(place: &Place) -> Result<()> {
        let has_parquet = place.files()?.iter().any(|file| file.location.extension() == Some("parquet"));
        // Another writer may have made the table just now.
        if has_parquet && !kernel::has_table(place)? {
            let error = Error::invalid(format!("{place} holds Parquet files, but no Delta table"));
            return Err(error.with_help("give the new table a folder of its own").for_option("path"));
        }
        Ok(())
    }

    /// Fails if the folder holds what `pipeline` did not write. A table that is damaged or half deleted passes.
    pub fn check_written_by(place: &Place, pipeline: &str) -> Result<()> {
        let files = place.files()?;
        let files = files.iter().filter_map(|file| file.location.filename());
        let others = files.filter(|name| !is_ours(name)).map(str::to_owned);
        if let Some(name) = others.chain(place.folders()?).find(|name| !name.starts_with(['_', '.'])) {
            return Err(Error::invalid(format!("{place} holds `{name}`, which is no part of the table"))
                .with_help("move that out of the folder"));
        }
        let Ok(Some(table)) = Self::open(place) else { return Ok(()) };
        let ours = app_prefix(pipeline);
        if table.files().is_empty() || table.transactions.keys().any(|app_id| app_id.starts_with(&ours)) {
            return Ok(());
        }
        Err(Error::invalid(format!("the rows in {place} were not written by pipeline `{pipeline}`"))
            .with_help("give each pipeline its own `storage`, or delete that folder if its rows are not needed"))
    }

    /// Deletes the table, and all else in its folder. The log goes first, so that no table is left that lacks files.
    pub fn delete(place: &Place) -> Result<()> {
        place.join(LOG).clear()?;
        place.clear()
    }

    /// The columns as a new table would store them.
    pub fn stored_columns(schema: &Schema) -> Result<SchemaRef> {
        schema::to_arrow(&Self::define(schema, &Layout::default())?.0)
    }

    /// Checks what a new table would be.
    pub(super) fn define(schema: &Schema, layout: &Layout) -> Result<(Arc<StructType>, Metadata)> {
        let stored = Arc::new(schema::to_delta_schema(schema)?);
        let partition = |name: &String| match schema::find(schema, name).map(|index| schema.field(index)) {
            Some(field) if !field.data_type().is_nested() && !field.data_type().is_binary() => Ok(field.name().clone()),
            Some(_) => Err(Error::invalid(format!("column `{name}` is not of a type to partition by"))),
            None => Err(Error::invalid(format!("there is no column `{name}` to partition by"))),
        };
        let partitions = layout.partition_by.iter().map(partition).collect::<Result<Vec<_>>>()?;
        if partitions.len() >= schema.fields().len() {
            return Err(Error::invalid("a table needs a column that it is not partitioned by"));
        }
        let defaults = upkeep::PROPERTIES.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let properties = defaults.into_iter().chain(layout.properties.clone()).collect();
        let metadata = Metadata::try_new(None, None, stored.clone(), partitions, now_micros() / 1000, properties);
        Ok((stored, metadata.map_err(Error::invalid)?))
    }

    /// The newest version, if none is given.
    pub(super) fn load(place: &Place, version: Option<u64>) -> Result<Self> {
        let load = || {
            let engine = kernel::engine(place);
            let snapshot = kernel::snapshot(place, &*engine, version)?;
            let configuration = Arc::new(snapshot.table_configuration().clone());
            check_readable(&configuration)?;
            let files = kernel::files(&snapshot, &*engine)?.into_iter();
            Ok(Self {
                place: place.clone(),
                schema: schema::to_arrow(&snapshot.schema())?,
                version: snapshot.version(),
                anchor: place.inspect(&commit_name(snapshot.version()))?,
                files: files.map(|file| (file.path.clone(), Arc::new(file))).collect(),
                transactions: kernel::transactions(&snapshot, &*engine)?,
                upkeep: Upkeep::since(snapshot.log_segment().checkpoint_version.unwrap_or(0)),
                configuration,
                engine,
            })
        };
        kernel::quietly(load).map_err(|error| within(place, error))
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Differs from that of an earlier table in the same place.
    pub fn id(&self) -> &str {
        self.configuration.metadata().id()
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.configuration.metadata().configuration().get(name).map(String::as_str)
    }

    /// The last version that the application recorded in a [`Commit`].
    pub fn txn_version(&self, app_id: &str) -> Option<i64> {
        self.transactions.get(app_id).copied()
    }

    /// The files that hold the table's rows, oldest first.
    pub fn files(&self) -> Vec<Arc<DataFile>> {
        let mut files: Vec<_> = self.files.values().cloned().collect();
        files.sort_unstable_by(|a, b| (a.modification_time, &a.path).cmp(&(b.modification_time, &b.path)));
        files
    }

    /// Moves to the newest version.
    pub fn refresh(&mut self) -> Result<()> {
        self.catch_up(|_| ()).map(drop)
    }

    /// Moves to the newest version and shows each action on the way. False if some of them are gone from the log.
    pub(super) fn catch_up(&mut self, mut watch: impl FnMut(&Action)) -> Result<bool> {
        if self.is_anchored()? {
            while let Some(actions) = self.next_commit()? {
                actions.iter().for_each(&mut watch);
                self.apply(actions)?;
            }
            return Ok(true);
        }
        match Self::open(&self.place)? {
            Some(table) if table.id() == self.id() => *self = table,
            _ => return Err(self.within(Error::external("it was deleted or replaced while in use"))),
        }
        Ok(false)
    }

    pub(super) fn is_anchored(&self) -> Result<bool> {
        Ok(self.place.inspect(&commit_name(self.version))? == self.anchor)
    }

    pub(super) fn next_commit(&self) -> Result<Option<Vec<Action>>> {
        let lines = self.place.read(&commit_name(self.version + 1))?;
        lines.map(|lines| parse_lines(&lines).map_err(|error| self.within(error))).transpose()
    }

    /// Moves on by the commit of the next version. After an error, nothing has changed.
    pub(super) fn apply(&mut self, actions: Vec<Action>) -> Result<()> {
        let anchor = self.place.inspect(&commit_name(self.version + 1))?;
        self.reconfigure(&actions).map_err(|error| self.within(error))?;
        for Action { add, remove, txn, .. } in actions {
            if let Some(file) = add {
                self.files.insert(file.path.clone(), Arc::new(file));
            }
            // A commit may remove a file and add it with another deletion vector, in either order.
            if let Some(removal) = remove
                && self.files.get(&removal.path).is_some_and(|file| file.deletion_vector == removal.deletion_vector)
            {
                self.files.remove(&removal.path);
            }
            self.transactions.extend(txn.map(|txn| (txn.app_id, txn.version)));
        }
        (self.version, self.anchor) = (self.version + 1, anchor);
        Ok(())
    }

    fn reconfigure(&mut self, actions: &[Action]) -> Result<()> {
        let metadata = actions.iter().find_map(|action| action.meta_data.as_ref());
        let protocol = actions.iter().find_map(|action| action.protocol.as_ref());
        if metadata.is_some() || protocol.is_some() {
            let metadata = metadata.unwrap_or(self.configuration.metadata()).clone();
            let protocol = protocol.unwrap_or(self.configuration.protocol()).clone();
            let next = TableConfiguration::try_new(metadata, protocol, self.place.url().clone(), self.version + 1);
            let next = next.map_err(failure)?;
            check_readable(&next)?;
            (self.schema, self.configuration) = (schema::to_arrow(&next.logical_schema())?, Arc::new(next));
        }
        Ok(())
    }

    pub(super) fn within(&self, error: Error) -> Error {
        within(&self.place, error)
    }
}

/// How the application transactions of a pipeline's flows start.
pub(super) fn app_prefix(pipeline: &str) -> String {
    format!("swiftwater/{pipeline}/")
}

pub(super) fn within(place: &Place, error: Error) -> Error {
    error.context(format!("Delta table {place}"))
}

fn check_readable(table: &TableConfiguration) -> Result<()> {
    let checked = table.ensure_operation_supported(Operation::Scan);
    checked.map_err(|cause| Error::invalid(format!("it cannot be read from here: {cause}")))
}
