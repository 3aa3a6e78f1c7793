//! Stock by item, from the change feed's history of `orders(item_id, quantity)`, by a merge of each batch.
//!
//! `LAKE` is the feed's destination. `examples/inventory` has two pipeline files that do the same.

use swiftwater::prelude::*;

const COLUMNS: &str = "item_id INT, quantity INT, _pg_change_type STRING";

#[tokio::main]
pub async fn main() -> swiftwater::Result<()> {
    let lake = swiftwater::env("LAKE")?;
    let mut pipeline = Pipeline::new("inventory").storage(format!("{lake}/merge"));

    let movements = pipeline
        .read_stream(Delta::new(format!("{lake}/lb_orders_history")).schema(COLUMNS))?
        .with_column("orders", "CASE WHEN _pg_change_type IN ('insert', 'update_postimage') THEN 1 ELSE -1 END")?
        .select(["item_id", "orders * quantity AS quantity", "orders"])?;

    // Adding a batch twice would be wrong, so the table records each batch's id with its rows.
    let stock = DeltaMerge::new(format!("{lake}/stock"), ["item_id"])?.adding(["quantity", "orders"]);
    movements.foreach_batch(&mut pipeline, "stock", move |batch| {
        let stock = stock.clone();
        async move {
            stock.apply(&batch.rows, &batch.flow_id, batch.id).await?;
            Ok(())
        }
    })?;

    pipeline.run().await
}
