//! Keeps a flow's first rows and first bad rows, and lets the rest go.

use std::fmt;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int32Type, Int64Type};
use swiftwater_connectors::local::Foreach;
use tokio::sync::watch;

/// How much of a bad row's content is printed.
const SHOWN_CHARS: usize = 200;

/// A row that could not be decoded or computed, or that came too late.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BadRowPreview {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub reason: String,
    /// The message as text, or the row's values as JSON. `None` for a tombstone.
    pub content: Option<String>,
}

#[derive(Clone, Default)]
pub struct Caught {
    pub rows: Vec<RecordBatch>,
    pub row_count: usize,
    pub bad_rows: Vec<BadRowPreview>,
    pub bad_row_count: u64,
}

pub struct Catch {
    limit: usize,
    caught: watch::Sender<Caught>,
}

impl Catch {
    pub fn new(limit: usize) -> Self {
        Self { limit, caught: watch::Sender::default() }
    }

    pub fn sink(&self) -> Foreach {
        self.keeping(|caught, limit, rows| {
            let wanted = rows.num_rows().min(limit - caught.row_count);
            caught.rows.extend((wanted > 0).then(|| rows.slice(0, wanted)));
            caught.row_count += wanted;
        })
    }

    pub fn dead_letter_sink(&self) -> Foreach {
        self.keeping(|caught, limit, letters| {
            let wanted = letters.num_rows().min(limit - caught.bad_rows.len());
            caught.bad_rows.extend((0..wanted).map(|row| BadRowPreview::of(letters, row)));
            caught.bad_row_count += letters.num_rows() as u64;
        })
    }

    fn keeping(&self, keep: fn(&mut Caught, usize, &RecordBatch)) -> Foreach {
        let (limit, caught) = (self.limit, self.caught.clone());
        Foreach::batch(move |batch| {
            caught.send_modify(|caught| keep(caught, limit, batch));
            Ok(())
        })
    }

    pub fn is_empty(&self) -> bool {
        let caught = self.caught.borrow();
        caught.rows.is_empty() && caught.bad_rows.is_empty()
    }

    pub async fn filled(&self) {
        self.caught.subscribe().wait_for(|caught| caught.row_count == self.limit).await.ok();
    }

    pub fn take(self) -> Caught {
        self.caught.send_replace(Caught::default())
    }
}

impl BadRowPreview {
    fn of(letters: &RecordBatch, row: usize) -> Self {
        let letter = letters.slice(row, 1);
        let text = |column: &str| letter[column].as_string::<i32>().iter().next().flatten().map(str::to_owned);
        let message = letter["source_value"].as_binary::<i32>().iter().next().flatten();
        Self {
            topic: text("source_topic").unwrap_or_default(),
            partition: letter["source_partition"].as_primitive::<Int32Type>().value(0),
            offset: letter["source_offset"].as_primitive::<Int64Type>().value(0),
            reason: text("reason").unwrap_or_default(),
            content: message.map(|bytes| String::from_utf8_lossy(bytes).into_owned()).or_else(|| text("row_values")),
        }
    }
}

impl fmt::Display for BadRowPreview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, partition, offset, reason, content } = self;
        write!(f, "bad row at topic {topic}, partition {partition}, offset {offset}: {reason}")?;
        let Some(content) = content else { return Ok(()) };
        let more = if content.chars().count() > SHOWN_CHARS { "..." } else { "" };
        write!(f, "\n  {:.SHOWN_CHARS$}{more}", content.replace('\n', " "))
    }
}
