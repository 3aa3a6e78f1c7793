//! A checkpoint's table of contents, as values, as JSON and as text.

use std::fmt;

use arrow::array::RecordBatch;
use arrow::datatypes::FieldRef;
use bytesize::ByteSize;
use serde::Serialize;
use swiftwater_connectors::formats::type_name;

use super::SavedState;
use crate::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FlowState {
    pub name: String,
    /// How many epochs the checkpoint covers. `None` if the flow has no checkpoint.
    pub epochs: Option<u64>,
    pub positions: Vec<SourcePosition>,
    pub operators: Vec<OperatorState>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SourcePosition {
    pub source: String,
    pub topic: String,
    pub partition: i32,
    /// The next one to read.
    pub offset: i64,
    pub watermark: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OperatorState {
    pub name: String,
    /// What a changed flow must still match.
    pub holds: String,
    pub keys: usize,
    /// In storage, with the old values that compaction has yet to remove.
    pub bytes: u64,
    pub watermark: Option<Timestamp>,
    pub tables: Vec<TableSummary>,
    /// Why it has no tables, such as a change to its flow.
    pub unreadable: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TableSummary {
    pub name: String,
    /// Spelled like `card STRING, count BIGINT`.
    pub columns: String,
    pub rows: usize,
}

impl TableSummary {
    pub(super) fn of(name: &str, rows: &RecordBatch) -> Self {
        let column = |field: &FieldRef| format!("{} {}", field.name(), type_name(field.data_type()));
        let columns: Vec<_> = rows.schema_ref().fields().iter().map(column).collect();
        Self { name: name.to_owned(), columns: columns.join(", "), rows: rows.num_rows() }
    }
}

impl FlowState {
    /// A sentence for each thing that has no tables.
    pub(super) fn gaps(&self) -> impl Iterator<Item = String> {
        let unreadable = self.operators.iter().filter_map(|operator| {
            Some(format!("{} of flow `{}` cannot be read: {}", operator.name, self.name, operator.unreadable.as_ref()?))
        });
        unreadable.chain(self.epochs.is_none().then(|| format!("flow `{}` has no checkpoint", self.name)))
    }
}

impl fmt::Display for SavedState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.flows.iter().map(FlowState::to_string).collect::<Vec<_>>().join("\n\n"))
    }
}

impl fmt::Display for FlowState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(epochs) = self.epochs else { return write!(f, "flow {}: no checkpoint", self.name) };
        write!(f, "flow {}: checkpoint of {}", self.name, counted(epochs as usize, "epoch"))?;
        for positions in self.positions.chunk_by(|one, other| one.source == other.source) {
            write!(f, "\n  source {}", positions[0].source)?;
            for SourcePosition { topic, partition, offset, watermark, .. } in positions {
                write!(f, "\n    {topic}, partition {partition}: next offset {offset}{}", marked(*watermark))?;
            }
        }
        for OperatorState { name, holds, keys, bytes, watermark, tables, unreadable } in &self.operators {
            write!(f, "\n  {name}: {}, {}{}", counted(*keys, "key"), ByteSize(*bytes), marked(*watermark))?;
            write!(f, "\n    holds {holds}")?;
            for TableSummary { name, columns, rows } in tables {
                write!(f, "\n    table {name} ({columns}): {}", counted(*rows, "row"))?;
            }
            unreadable.iter().try_for_each(|reason| write!(f, "\n    cannot be read: {reason}"))?;
        }
        Ok(())
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn marked(watermark: Option<Timestamp>) -> String {
    watermark.map(|time| format!(", watermark {time}")).unwrap_or_default()
}
