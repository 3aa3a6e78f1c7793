//! What the Delta kernel finds in a table's log.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;

use delta_kernel::actions::get_commit_schema;
use delta_kernel::engine::to_json_bytes;
use delta_kernel::{Engine, FilteredEngineData, Snapshot, SnapshotRef};
use delta_kernel_engine::DefaultEngineBuilder;
use delta_kernel_engine::executor::tokio::TokioMultiThreadExecutor;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use swiftwater_engine::{Error, Result};
use tracing::subscriber::NoSubscriber;

use super::actions::{Action, DataFile, LOG, PartitionValues, commit_name, parse_lines};
use super::place::{Place, RUNTIME, of_store};

const BATCH_ROWS: NonZero<usize> = NonZero::new(8192).unwrap();

pub(super) fn engine(place: &Place) -> Arc<dyn Engine> {
    let executor = Arc::new(TokioMultiThreadExecutor::new(RUNTIME.handle().clone()));
    Arc::new(DefaultEngineBuilder::new(place.store()).with_task_executor(executor).with_batch_size(BATCH_ROWS).build())
}

/// Shows none of a store's own words, which may hold a secret.
pub(super) fn failure(error: delta_kernel::Error) -> Error {
    if let delta_kernel::Error::Backtraced { source, .. } = error {
        return failure(*source);
    }
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let in_store = match &error {
        delta_kernel::Error::ObjectStore(cause) => Some(cause),
        _ => causes.find_map(|cause| cause.downcast_ref()),
    };
    match in_store {
        Some(object_store::Error::NotFound { .. }) => Error::external("a file is missing: it may have been vacuumed"),
        Some(cause) => of_store(cause),
        None => Error::external(error),
    }
}

/// The kernel logs its errors as well as returning them, with a store's own words in them.
pub(super) fn quietly<T>(call: impl FnOnce() -> T) -> T {
    tracing::subscriber::with_default(NoSubscriber::default(), call)
}

pub(super) fn has_table(place: &Place) -> Result<bool> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let path = decode(place.url().path());
    // The kernel decodes a listed name once too often, and would look in another folder.
    if decode(&path) != path {
        let problem = format!("{place}: the path of a Delta table cannot hold `%` and two hexadecimal digits");
        return Err(Error::invalid(problem).for_option("path"));
    }
    let is_entry = |name: &str| name.starts_with(|first: char| first.is_ascii_digit());
    // A log may be long, so it is listed last.
    Ok(place.inspect(&commit_name(0))?.is_some()
        || place.inspect(&format!("{LOG}/_last_checkpoint"))?.is_some()
        || place.join(LOG).files()?.iter().filter_map(|file| file.location.filename()).any(is_entry))
}

/// The newest version, if none is given.
pub(super) fn snapshot(place: &Place, engine: &dyn Engine, version: Option<u64>) -> Result<SnapshotRef> {
    let builder = Snapshot::builder_for(place.url());
    let builder = version.into_iter().fold(builder, |builder, version| builder.at_version(version));
    quietly(|| builder.build(engine)).map_err(failure)
}

pub(super) fn files(snapshot: &SnapshotRef, engine: &dyn Engine) -> Result<Vec<DataFile>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Row {
        #[serde(flatten)]
        file: DataFile,
        file_constant_values: Constants,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Constants {
        #[serde(default)]
        partition_values: PartitionValues,
    }
    let scan = snapshot.clone().scan_builder().build().map_err(failure)?;
    let mut files = Vec::new();
    for found in scan.scan_metadata(engine).map_err(failure)? {
        for Row { file, file_constant_values } in rows(found.map_err(failure)?.scan_files)? {
            files.push(DataFile { partition_values: file_constant_values.partition_values, ..file });
        }
    }
    Ok(files)
}

/// The last version that each application has recorded.
pub(super) fn transactions(snapshot: &Snapshot, engine: &dyn Engine) -> Result<HashMap<String, i64>> {
    let schema = get_commit_schema().project(&["txn"]).map_err(failure)?;
    let mut versions = HashMap::new();
    // The newest come first.
    for batch in snapshot.log_segment().read_actions(engine, schema).map_err(failure)? {
        let actions = rows::<Action>(FilteredEngineData::with_all_rows_selected(batch.map_err(failure)?.actions))?;
        for transaction in actions.into_iter().filter_map(|action| action.txn) {
            versions.entry(transaction.app_id).or_insert(transaction.version);
        }
    }
    Ok(versions)
}

fn rows<T: DeserializeOwned>(data: FilteredEngineData) -> Result<Vec<T>> {
    parse_lines(&to_json_bytes(std::iter::once(Ok(data))).map_err(failure)?)
}
