//! Running a query over static tables, to see its rows or to write them.

use arrow::array::RecordBatch;
use datafusion::dataframe::DataFrame;
use futures::{StreamExt, TryStreamExt};
use swiftwater_connectors::IntoDestination;
use swiftwater_engine::{Destination, Result, RowStream, SaveMode, Written, write_rows_until};

use super::StaticTable;
use crate::dialect::explain;

impl StaticTable {
    /// Reads the table as it is now.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        self.query()?.collect().await.map_err(explain)
    }

    /// The same, a batch at a time. A database's rows are fetched only as fast as the batches are taken.
    pub async fn batches(self) -> Result<RowStream> {
        Ok(self.query()?.execute_stream().await.map_err(explain)?.map_err(explain).boxed())
    }

    /// Writes all of the rows, or none. `mode` says what to do if the destination exists.
    pub async fn write(self, destination: impl IntoDestination, mode: SaveMode) -> Result<Written> {
        self.write_until(&*destination.into_destination()?, mode, std::future::pending()).await
    }

    pub(crate) async fn write_until(
        &self,
        destination: &dyn Destination,
        mode: SaveMode,
        stop: impl Future<Output = ()>,
    ) -> Result<Written> {
        let rows = self.query()?.execute_stream().await.map_err(explain)?;
        write_rows_until(destination, &rows.schema(), mode, rows.map_err(explain).boxed(), stop).await
    }

    fn query(&self) -> Result<DataFrame> {
        let mut state = self.session.state().clone();
        state.mark_start_execution();
        Ok(DataFrame::new(state, self.output_plan()?))
    }
}
