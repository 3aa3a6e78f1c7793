//! Streaming tables, materialized views, expectations and `foreach_batch`.

mod expectations;
mod file;
mod foreach_batch;
mod inventory;
mod object_store;
mod refresh;
mod tables;
mod views;

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use swiftwater::prelude::*;
use swiftwater::{Result, connectors};
use swiftwater_tests::Folder;

use crate::cli::assert_has;
use crate::feed::lines;

const DRAIN: RunOptions = RunOptions { available_now: true, full_refresh: false };
const TOTALS: &str = "SELECT item, sum(n) AS total FROM sales GROUP BY item";

/// A source of orders and a storage folder, which outlast each pipeline over them.
struct Shop {
    folder: Folder,
    orders: MemorySource,
    reports: Arc<Mutex<Vec<Progress>>>,
}

impl Shop {
    fn new(orders: &[(i64, i64)]) -> Self {
        let source = MemorySource::new("item BIGINT, n BIGINT", 1).unwrap();
        let shop = Self { folder: Folder::new("declarative"), orders: source, reports: Arc::default() };
        shop.order(orders);
        shop
    }

    fn order(&self, orders: &[(i64, i64)]) {
        let objects: Vec<_> = orders.iter().map(|(item, n)| format!(r#"{{"item": {item}, "n": {n}}}"#)).collect();
        self.orders.push_json(0, &objects.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
    }

    /// With the stream `orders`.
    fn bare_pipeline(&self) -> Pipeline {
        let (mut pipeline, reports) = (Pipeline::new("shop").storage(self.folder.path()), self.reports.clone());
        pipeline.create_view("orders", pipeline.read_stream(self.orders.clone()).unwrap()).unwrap();
        pipeline.on_progress(move |report| reports.lock().push(report.clone()));
        pipeline
    }

    /// Also with the streaming table `sales`, which is a copy of it, and these materialized views.
    fn pipeline(&self, views: &[(&str, &str)]) -> Pipeline {
        let mut pipeline = self.bare_pipeline();
        pipeline.create_streaming_table("sales", pipeline.sql("FROM orders").unwrap()).unwrap();
        for (name, sql) in views {
            pipeline.create_materialized_view(name, pipeline.sql(sql).unwrap()).unwrap();
        }
        pipeline
    }

    /// Forgets the reports of earlier runs.
    async fn drain(&self, pipeline: &Pipeline) -> Result<()> {
        self.reports.lock().clear();
        pipeline.start_with(DRAIN).await?.await_termination().await
    }

    fn rows_read_by(&self, flow: &str) -> u64 {
        self.reports.lock().iter().filter(|report| report.name == flow).map(|report| report.num_input_rows).sum()
    }
}

/// Sorted as text.
async fn rows(pipeline: &Pipeline, table: &str) -> Vec<String> {
    let mut rows = lines(&pipeline.table(table).unwrap().collect().await.unwrap());
    rows.sort();
    rows
}

/// The rows of a query over `t`, which is the Delta table at `path`. There are none if that does not exist.
async fn query(path: impl AsRef<Path>, sql: &str) -> Vec<String> {
    let mut pipeline = Pipeline::new("reader");
    let Ok(table) = pipeline.read(Delta::new(path)).await else { return Vec::new() };
    pipeline.create_view("t", table).unwrap();
    lines(&pipeline.batch_sql(sql).unwrap().collect().await.unwrap())
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, phrase: &str) {
    assert_has(&outcome.err().expect("a refusal").to_string(), phrase);
}
