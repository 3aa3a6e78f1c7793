//! What a checkpoint holds. The manifest is JSON: `{"format": 1, "crc32": <of the body's text>, "body": {...}}`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::time::NO_WATERMARK;
use crate::{Error, Marker, Positions, Result};

/// Covers the manifest, the state files, and the encoding and hashing of keys.
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub flow_id: Uuid,
    /// The owner that wrote it.
    pub run_id: Uuid,
    pub generation: u64,
    pub committed: Checkpoint,
    /// The next checkpoint, which counts only if the sink committed its marker.
    pub pending: Option<Checkpoint>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Empty until a flow has started.
    pub pipeline: String,
    /// How many epochs it covers.
    pub epochs: u64,
    pub sources: BTreeMap<String, Positions>,
    /// For each source with event time, its partitions' watermarks.
    pub watermarks: BTreeMap<String, Positions>,
    pub operators: BTreeMap<String, SavedOperator>,
    /// The last marker that the sink has committed as of this checkpoint.
    pub marker: Option<Marker>,
    /// Whether `marker` can be trusted. It cannot after a full refresh or a run without transactions.
    pub follows_sink: bool,
    /// Present once a cluster has been founded from it. Its tasks' checkpoints have then gone on from here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Layout>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub shares: usize,
    /// The plan's parts, in words that every copy must spell alike.
    pub shape: Vec<String>,
    /// What the bus knew each shuffle's topic by when it was created.
    #[serde(default)]
    pub topic_ids: BTreeMap<String, String>,
}

impl Layout {
    /// The shape has a line for each, between the flow's name and its subscriptions.
    pub fn parts(&self) -> usize {
        let lines = (1..).zip(self.shape.iter().skip(1));
        lines.take_while(|(number, line)| line.starts_with(&format!("part {number} reads "))).count()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedOperator {
    pub schema: String,
    pub watermark: i64,
    /// Oldest first.
    pub files: Vec<StateFile>,
}

impl SavedOperator {
    pub fn new(schema: String) -> Self {
        Self { schema, watermark: NO_WATERMARK, files: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateFile {
    pub name: String,
    pub bytes: u64,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    crc32: u32,
    #[serde(borrow)]
    body: &'a RawValue,
}

impl Manifest {
    pub fn fresh(follows_sink: bool) -> Self {
        let committed = Checkpoint { follows_sink, ..Checkpoint::default() };
        Self { flow_id: Uuid::new_v4(), run_id: Uuid::nil(), generation: 0, committed, pending: None }
    }

    pub(super) fn write_file(&self, out: &mut dyn std::io::Write) -> std::io::Result<()> {
        let body = serde_json::value::to_raw_value(self)?;
        let envelope = Envelope { format: FORMAT, crc32: crc32fast::hash(body.get().as_bytes()), body: &body };
        Ok(serde_json::to_writer(out, &envelope)?)
    }

    pub(super) fn from_file(file: &[u8]) -> Result<Self> {
        let Version { format } = serde_json::from_slice(file).map_err(Error::checkpoint)?;
        if format != FORMAT {
            return Err(Error::checkpoint(format!("it has format {format}, and this release reads format {FORMAT}"))
                .with_help("run the release that wrote it, or a later one"));
        }
        let envelope: Envelope = serde_json::from_slice(file).map_err(Error::checkpoint)?;
        if crc32fast::hash(envelope.body.get().as_bytes()) != envelope.crc32 {
            return Err(Error::checkpoint("its contents do not match their checksum"));
        }
        serde_json::from_str(envelope.body.get()).map_err(Error::checkpoint)
    }

    pub(super) fn checkpoints(&self) -> impl Iterator<Item = &Checkpoint> {
        std::iter::once(&self.committed).chain(&self.pending)
    }

    pub(super) fn state_files(&self) -> impl Iterator<Item = &StateFile> {
        self.checkpoints().flat_map(|checkpoint| checkpoint.operators.values()).flat_map(|operator| &operator.files)
    }
}
