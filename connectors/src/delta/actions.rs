//! The lines of a commit, as the Delta protocol spells them.

use std::collections::BTreeMap;

use delta_kernel::actions::{Metadata, Protocol};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use swiftwater_engine::{Error, Result};

pub(super) const LOG: &str = "_delta_log";

pub(super) fn commit_name(version: u64) -> String {
    format!("{LOG}/{version:020}.json")
}

/// One field is set, or none for a kind of action that does not concern us.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Action {
    pub add: Option<DataFile>,
    pub remove: Option<Removal>,
    pub txn: Option<Transaction>,
    pub meta_data: Option<Metadata>,
    pub protocol: Option<Protocol>,
}

pub(super) type PartitionValues = BTreeMap<String, Option<String>>;

/// A Parquet file of a table's rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataFile {
    /// A URL, usually relative to the table.
    pub(super) path: String,
    #[serde(default)]
    pub(super) partition_values: PartitionValues,
    pub(super) size: u64,
    pub(super) modification_time: i64,
    #[serde(default)]
    pub(super) data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) deletion_vector: Option<DeletionVector>,
}

/// Names the rows of a file that no longer count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DeletionVector {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i32>,
    pub size_in_bytes: i32,
    pub cardinality: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Removal {
    pub path: String,
    pub data_change: bool,
    pub deletion_vector: Option<DeletionVector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Transaction {
    pub app_id: String,
    pub version: i64,
}

pub(super) fn parse_lines<T: DeserializeOwned>(lines: &[u8]) -> Result<Vec<T>> {
    let parsed = serde_json::Deserializer::from_slice(lines).into_iter().collect::<Result<_, _>>();
    parsed.map_err(|cause| Error::external(format!("the log is damaged: {cause}")))
}
