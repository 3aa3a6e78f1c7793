//! The rules of a batch write.

use arrow::array::RecordBatch;
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use swiftwater_connectors::IntoDestination;
use swiftwater_engine::{Destination, Error, Result, RowStream, SaveMode, Written, write_rows};

use super::rows::{same_columns, same_rows, spell};
use super::{Conformance, ensure};

impl Conformance {
    /// Checks a destination whose table does not exist yet. `read_back` gives all that the table holds, and may fail
    /// while there is none. The table ends up with the sample's [`rows`](Self::rows), ready for
    /// [`check_table`](Self::check_table).
    pub async fn check_destination(
        &self,
        destination: impl IntoDestination,
        read_back: impl AsyncFn() -> Result<Vec<RecordBatch>>,
    ) -> Result<()> {
        let (to, schema, pieces) = (destination.into_destination()?, self.rows.schema(), self.pieces());
        let (first, second, spare) = (&pieces[..2], &pieces[2..4], &pieces[4..]);
        let write = async |mode, rows: &[RecordBatch]| write_rows(&*to, &schema, mode, stream_of(rows)).await;
        let holds = async |expected: &[RecordBatch]| same_rows(&spell(&read_back().await?)?, &spell(expected)?);

        self.rule("abort", async {
            to.check(&schema, SaveMode::ErrorIfExists).await?;
            let is_empty = async || same_rows(&spell(&read_back().await.unwrap_or_default())?, &[]);
            self.write_and_abort(&*to, SaveMode::ErrorIfExists, spare, is_empty).await?;
            let created = write(SaveMode::ErrorIfExists, first).await;
            created.map_err(|error| error.context("the table cannot be created after a check and an abort"))
        })
        .await?;

        self.rule("schema", async {
            read_back().await?.iter().try_for_each(|batch| same_columns(batch.schema_ref(), &schema))?;
            holds(first).await
        })
        .await?;

        self.rule("mode error", async {
            ensure(write(SaveMode::ErrorIfExists, spare).await.is_err(), "a table that exists was written to")?;
            holds(first).await
        })
        .await?;

        self.rule("mode ignore", async {
            ensure(write(SaveMode::Ignore, spare).await? == Written::Ignored, "a table that exists was written to")?;
            holds(first).await
        })
        .await?;

        self.rule("abort", async {
            for mode in [SaveMode::Append, SaveMode::Overwrite] {
                self.write_and_abort(&*to, mode, spare, async || holds(first).await).await?;
            }
            Ok(())
        })
        .await?;

        self.rule("mode append", async {
            write(SaveMode::Append, second).await?;
            holds(&pieces[..4]).await
        })
        .await?;

        self.rule("mode overwrite", async {
            for rows in [spare, &[], &pieces] {
                write(SaveMode::Overwrite, rows).await?;
                holds(rows).await?;
            }
            Ok(())
        })
        .await
    }

    async fn write_and_abort(
        &self,
        to: &dyn Destination,
        mode: SaveMode,
        rows: &[RecordBatch],
        is_unchanged: impl AsyncFn() -> Result<()>,
    ) -> Result<()> {
        let write = to.begin(self.rows.schema_ref(), mode).await?;
        let write = write.ok_or_else(|| Error::external(format!("{mode:?} declined to write")))?;
        let shares = (0..write.parallelism().max(1)).map(|part| stream_of(if part == 0 { rows } else { &[] }));
        try_join_all(shares.map(|rows| write.write(rows))).await?;
        let before = is_unchanged().await;
        write.abort().await?;
        drop(write);
        before.map_err(|error| error.context(format!("{mode:?}, before the commit")))?;
        is_unchanged().await.map_err(|error| error.context(format!("{mode:?}, after an abort")))
    }
}

fn stream_of(batches: &[RecordBatch]) -> RowStream {
    stream::iter(Vec::from(batches)).map(Ok).boxed()
}
