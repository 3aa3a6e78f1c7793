//! Drives an open source by hand, as a flow's actors do, and notes each place where a checkpoint could fall.

use std::future::poll_fn;
use std::task::Poll;

use arrow::datatypes::Schema;
use swiftwater_engine::{Error, FlowContext, OpenSource, Output, Positions, Read, ReadRequest, Result, Source, Tag};

use super::ensure;
use super::rows::{Row, same_columns, spell};

/// So that reads end inside the pieces that were stored.
const MAX_ROWS: usize = 4;

pub(super) struct Reading {
    pub open: OpenSource,
    schema: Schema,
    pub rows: Vec<Row>,
    tags: Vec<Tag>,
    /// The positions after each read, and the number of rows before them.
    pub stops: Vec<(Positions, usize)>,
}

impl Reading {
    pub(super) async fn open(source: &dyn Source, flow: &FlowContext, mut request: ReadRequest) -> Result<Self> {
        // As through a checkpoint.
        request.resume =
            serde_json::to_value(&request.resume).and_then(serde_json::from_value).map_err(Error::internal)?;
        let (schema, most) = (source.schema().project(&request.columns)?, request.parallelism);
        let open = source.open(flow, request).await?;
        let readers = open.readers.len();
        ensure((1..=most).contains(&readers), format!("there are {readers} readers at a parallelism of {most}"))?;
        Ok(Self { open, schema, rows: Vec::new(), tags: Vec::new(), stops: Vec::new() })
    }

    pub(super) fn positions(&self) -> Positions {
        let mut positions = Positions::default();
        self.open.readers.iter().for_each(|reader| positions.extend(reader.positions().iter()));
        positions
    }

    pub(super) async fn read_to_latest(mut self) -> Result<Self> {
        let end = self.open.tracker.latest().await?;
        self.read_until(&end).await.map(|()| self)
    }

    pub(super) async fn read_until(&mut self, end: &Positions) -> Result<()> {
        for reader in 0..self.open.readers.len() {
            self.open.readers[reader].read_until(Some(end.clone()))?;
            while self.read(reader).await? == Read::More {}
        }
        let is_there = self.positions().lags(end).all(|lag| lag == 0);
        ensure(is_there, "the readers say that they have reached the end, but their positions are short of it")
    }

    /// Needs a parallelism of 1.
    pub(super) async fn follow(&mut self, rows: usize) -> Result<()> {
        self.open.readers[0].read_until(None)?;
        while self.rows.len() < rows {
            ensure(self.read(0).await? == Read::More, "a reader with no end says that it has reached one")?;
        }
        Ok(())
    }

    async fn read(&mut self, reader: usize) -> Result<Read> {
        tokio::task::coop::consume_budget().await;
        let mut output = Output::default();
        let read = poll_fn(|cx| match self.open.readers[reader].poll_read(cx, MAX_ROWS, &mut output) {
            Poll::Pending if !output.batches.is_empty() || !output.bad_rows.is_empty() => Poll::Ready(Ok(Read::More)),
            read => read,
        });
        let read = read.await?;
        output.bad_rows.iter().try_for_each(|bad| ensure(false, format!("a row was rejected: {}", bad.reason)))?;
        for batch in output.batches {
            same_columns(batch.rows.schema_ref(), &self.schema)?;
            ensure(batch.tags.len() == batch.rows.num_rows(), "a batch does not have one tag for each row")?;
            self.rows.extend(spell([&batch.rows])?);
            self.tags.extend(batch.tags);
        }
        self.stops.push((self.positions(), self.rows.len()));
        self.stops.dedup();
        Ok(read)
    }

    /// Each row with its offset, in the order of reading within each partition.
    pub(super) fn into_order(self) -> Vec<(String, i64, Row)> {
        let rows = self.tags.iter().zip(self.rows).map(|(tag, row)| (tag.partition.to_string(), tag.offset, row));
        let mut rows = Vec::from_iter(rows);
        rows.sort_by(|one, other| one.0.cmp(&other.0));
        rows
    }
}
