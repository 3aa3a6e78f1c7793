//! Tables and numbered batches with their `storage` on MinIO.

use swiftwater_tests::{Process, S3_BUCKET, s3, s3_environment, unique};

use super::inventory::merge_example;
use super::*;
use crate::cli::swiftwater;

#[tokio::test]
async fn tables_are_kept_and_refreshed_and_batches_are_merged_on_s3() {
    let (store, folder, prefix) = (s3().await, Folder::new("declarative"), unique("lake"));
    let (lake, environment) = (format!("s3://{S3_BUCKET}/{prefix}"), s3_environment(store.port()));
    let file = format!(
        r#"storage = "{lake}"
           sources.orders = {{ format = "json", path = "in", schema = "item_id INT, quantity INT" }}
           streamingTables.lb_orders_history.sql = "SELECT *, 'insert' AS _pg_change_type FROM orders"
           streamingTables.lb_orders_history.resetAllowed = false
           materializedViews.sold.sql = "SELECT sum(quantity) AS quantity FROM lb_orders_history""#
    );
    folder.write("shop.toml", file);
    std::fs::create_dir_all(folder.path().join("in")).unwrap();
    let run = async |arguments: &[&str]| Process::run(swiftwater(&folder, arguments).envs(environment.clone())).await;
    let holds = async |table: &str, quantity: i32| {
        folder.write("read.toml", format!("tables.t = {{ format = 'delta', path = '{lake}/tables/{table}' }}"));
        let mut query =
            swiftwater(&folder, &["sql", "read.toml", "SELECT 'sum=' || sum(quantity) || ';' AS found FROM t"]);
        let mut process = Process::spawn(query.envs(environment.clone()));
        process.wait().await;
        process.output().contains(&format!("sum={quantity};"))
    };
    // The refresh has only the protected table to go by, since the first file is gone.
    for (quantity, total, flags) in [(5, 5, &[][..]), (7, 12, &["--full-refresh"])] {
        let orders =
            folder.write(&format!("in/{quantity}.json"), format!(r#"{{"item_id": 1, "quantity": {quantity}}}"#));
        run(&[&["run", "shop.toml", "--available-now"][..], flags].concat()).await;
        std::fs::remove_file(orders).unwrap();
        assert!(holds("sold", total).await);

        let mut merge = Process::spawn(merge_example().envs(environment.clone()).env("LAKE", format!("{lake}/tables")));
        merge.wait_until("the merge", async |_| holds("stock", total).await).await;
        merge.kill();
    }
}
