//! What it costs to bring a materialized view up to date after a few changes.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use swiftwater::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use swiftwater::arrow::datatypes::Int64Type;
use swiftwater::prelude::*;
use swiftwater_tests::Folder;

use super::show_times;

const REFRESHES: i64 = 30;
const CHANGES: i64 = 100;

/// Each refresh changes neighbouring groups, in another part of the view.
pub async fn refresh(groups: u64) -> Result<()> {
    let (folder, orders, groups) = (Folder::new("view"), MemorySource::new("item BIGINT", 1)?, i64::try_from(groups)?);
    let order = |items: Range<i64>| {
        orders
            .push(0, RecordBatch::try_from_iter([("item", Arc::new(Int64Array::from_iter_values(items)) as ArrayRef)])?)
    };
    let mut pipeline = Pipeline::new("view").storage(folder.path());
    let totals = pipeline.read_stream(orders.clone())?.group_by(["item"]).agg(["count(*) AS sold"])?;
    pipeline.create_materialized_view("totals", totals)?;
    order(0..groups)?;
    let running = pipeline.start().await?;
    running.process_all_available().await?;

    let mut times = Vec::new();
    for first in (0..REFRESHES).map(|nth| nth * groups / REFRESHES) {
        let started = Instant::now();
        order(first..first + CHANGES)?;
        running.process_all_available().await?;
        times.push(started.elapsed());
    }
    running.stop().await?;
    let sold = pipeline.table("totals")?.agg(["sum(sold)"])?.collect().await?[0]
        .column(0)
        .as_primitive::<Int64Type>()
        .value(0);
    ensure!(sold == groups + REFRESHES * CHANGES, "the view counts {sold} orders");
    show_times(&format!("Refresh of {CHANGES} groups in a view of {groups}"), times);
    Ok(())
}
