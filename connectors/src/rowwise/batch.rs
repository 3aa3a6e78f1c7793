//! Rows on their way from a client into Arrow batches.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use futures::channel::mpsc;
use futures::{FutureExt, SinkExt, StreamExt, future, stream};
use swiftwater_engine::{Error, Result, RowStream};

use super::size;
use crate::formats::columns::{Record, Scalar};

const USUAL_ROWS: usize = 8192;
const MOST_BYTES: usize = 8 << 20;

pub(crate) type Outlet = mpsc::Sender<RecordBatch>;

/// Runs `read` only as fast as its batches are taken. A client's result borrows its connection, so it cannot be
/// returned as a stream itself.
pub(crate) fn stream_of<F>(read: impl FnOnce(Outlet) -> F) -> RowStream
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (outlet, batches) = mpsc::channel(0);
    let failure = read(outlet).into_stream().filter_map(|end| future::ready(end.err().map(Err)));
    stream::select(batches.map(Ok), failure).boxed()
}

pub(crate) struct Batch {
    schema: SchemaRef,
    record: Record,
    most_rows: usize,
    rows: usize,
    bytes: usize,
}

impl Batch {
    pub fn new(schema: SchemaRef, most_rows: Option<usize>) -> Result<Self> {
        let (record, most_rows) = (Record::new(schema.fields())?, most_rows.unwrap_or(USUAL_ROWS));
        Ok(Self { schema, record, most_rows, rows: 0, bytes: 0 })
    }

    /// `scalar` gives a cell as a value for a column of that type, or `None` for NULL.
    pub fn push_row<'a, C>(
        &mut self,
        cells: impl Iterator<Item = C>,
        scalar: impl Fn(C, &DataType) -> Result<Option<Scalar<'a>>>,
    ) -> Result<()> {
        for ((cell, column), field) in cells.zip(&mut self.record.columns).zip(self.schema.fields()) {
            let pushed = scalar(cell, field.data_type()).and_then(|value| {
                self.bytes += size(value);
                let pushed = match value {
                    None => column.push_absent(),
                    Some(Scalar::Text(text)) => column.push_text(text),
                    Some(value) => column.push(value),
                };
                pushed.map_err(Error::external)
            });
            pushed.map_err(|error| {
                error.context(format!("column `{}`", field.name())).with_help("`customSchema` reads it as another type")
            })?;
        }
        self.rows += 1;
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.rows >= self.most_rows || self.bytes >= MOST_BYTES
    }

    /// Sends the rows that are there, if any.
    pub async fn send(&mut self, outlet: &mut Outlet) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        (self.rows, self.bytes) = (0, 0);
        let batch = RecordBatch::try_new(self.schema.clone(), self.record.finish())?;
        outlet.send(batch).await.map_err(Error::internal)
    }
}
