//! The rules of a static table.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ident, lit};
use futures::TryStreamExt;
use swiftwater_connectors::IntoTable;
use swiftwater_connectors::local::MemoryTable;
use swiftwater_engine::{Error, PartitionedTable, Result, Scan, Table};

use super::rows::{Row, none_extra, same_columns, same_rows, spell};
use super::{Conformance, ensure};
use crate::Pipeline;

const LIMIT: usize = 5;

impl Conformance {
    /// Checks a table that holds the sample's [`rows`](Self::rows) and no others.
    pub async fn check_table(&self, table: impl IntoTable) -> Result<()> {
        let (table, all) = (table.into_table().await?, spell([&self.rows])?);
        self.rule("schema", async { same_columns(&table.schema(), self.rows.schema_ref()) }).await?;
        self.rule("all rows once", async {
            let batches = table.load().await?;
            batches.iter().try_for_each(|batch| same_columns(batch.schema_ref(), self.rows.schema_ref()))?;
            same_rows(&spell(&batches)?, &all)
        })
        .await?;
        let Some(parts) = table.partitioned() else { return Ok(()) };

        self.rule("projection", async {
            for columns in self.projections() {
                let expected = spell([&self.rows.project(&columns)?])?;
                same_rows(&scan(parts, Scan { columns, ..Scan::default() }).await?, &expected)?;
            }
            Ok(())
        })
        .await?;

        self.rule("replay", async {
            for part in parts.parts(&Scan::all(&table.schema())).await? {
                let read = async || spell(&part().try_collect::<Vec<_>>().await?);
                same_rows(&read().await?, &read().await?)?;
            }
            Ok(())
        })
        .await?;

        self.rule("limit", async {
            let found = scan(parts, Scan { limit: Some(LIMIT), ..Scan::all(&table.schema()) }).await?;
            ensure(found.len() >= LIMIT, format!("a limit of {LIMIT} gives {} rows", found.len()))?;
            none_extra(&found, &all)
        })
        .await?;

        self.rule("filters", self.check_filters(table.clone())).await
    }

    /// Each query must give what it gives over the same rows in memory.
    async fn check_filters(&self, table: Arc<dyn Table>) -> Result<()> {
        let pipeline = Pipeline::new("conformance");
        let table = pipeline.read(Opened(table)).await?;
        let oracle = pipeline.read(MemoryTable::new([self.rows.clone()])).await?;
        for condition in conditions(&self.rows)? {
            let found = table.clone().filter(condition.clone())?.collect().await?;
            let expected = oracle.clone().filter(condition.clone())?.collect().await?;
            same_rows(&spell(&found)?, &spell(&expected)?)
                .map_err(|error| error.context(format!("where {condition}")))?;
        }
        Ok(())
    }
}

async fn scan(table: &dyn PartitionedTable, scan: Scan) -> Result<Vec<Row>> {
    let (schema, mut batches) = (table.schema().project(&scan.columns)?, Vec::new());
    for part in table.parts(&scan).await? {
        batches.extend(part().try_collect::<Vec<_>>().await?);
    }
    batches.iter().try_for_each(|batch| same_columns(batch.schema_ref(), &schema))?;
    spell(&batches)
}

/// Every kind of condition that a table is offered, on each column.
fn conditions(rows: &RecordBatch) -> Result<Vec<Expr>> {
    let mut conditions = Vec::new();
    for (field, values) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let column = || ident(field.name());
        conditions.extend([column().is_null(), column().is_not_null()]);
        let present = (rows.num_rows() / 2..rows.num_rows()).filter(|&row| values.is_valid(row)).take(4);
        let present = present.map(|row| ScalarValue::try_from_array(values, row).map(lit).map_err(Error::internal));
        let present: Vec<_> = present.collect::<Result<_>>()?;
        let ([one, .., other], false) = (&present[..], field.data_type().is_nested()) else { continue };
        let comparisons = [Expr::eq, Expr::not_eq, Expr::lt, Expr::lt_eq, Expr::gt, Expr::gt_eq];
        conditions.extend(comparisons.map(|compare| compare(column(), one.clone())));
        conditions.extend([
            column().in_list(present.clone(), false),
            column().eq(one.clone()).or(column().is_null()),
            column().gt_eq(one.clone()).and(column().not_eq(other.clone())).or(column().eq(other.clone())),
        ]);
    }
    Ok(conditions)
}

struct Opened(Arc<dyn Table>);

#[async_trait]
impl IntoTable for Opened {
    async fn into_table(self) -> Result<Arc<dyn Table>> {
        Ok(self.0)
    }
}
