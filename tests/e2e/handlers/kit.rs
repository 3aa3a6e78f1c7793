//! The testing kit, on a pipeline that names real systems.

use swiftwater::connectors::kafka::Kafka;
use swiftwater::testing::json;
use swiftwater_tests::Folder;

use super::*;

/// Nothing listens there, and the kit must not try it.
const BROKERS: &str = "127.0.0.1:1";

fn production(storage: &Folder, schema: &str, condition: &str) -> Result<Pipeline> {
    let mut pipeline = Pipeline::new("shop").storage(storage.path());
    let payments = pipeline.read_stream(Kafka::new(BROKERS).subscribe("payments").json(schema))?;
    let totals = payments.group_by(["card"]).agg(["sum(amount) AS amount"])?.filter(condition)?;
    let table = Postgres::url("postgres://nobody:dummy@127.0.0.1:1/shop").table("totals").upsert_key(["card"]);
    pipeline.create_sink("totals", table)?;
    pipeline.update_flow("totals", "totals", totals);

    pipeline.create_view("notes", pipeline.read_stream(Kafka::new(BROKERS).subscribe("raw"))?)?;
    pipeline.create_sink("shouts", Kafka::new(BROKERS).topic("shouts"))?;
    pipeline.append_flow("shouts", "shouts", pipeline.sql("SELECT upper(CAST(value AS STRING)) AS value FROM notes")?);
    Ok(pipeline)
}

#[tokio::test]
async fn a_production_pipeline_runs_without_its_systems_or_its_storage() -> Result<()> {
    let storage = Folder::new("kit");
    let options = TestRun::options().partitions(2).keyed("totals", ["card"]);
    let mut test = options.start(production(&storage, PAYMENTS, "amount < 10")?).await?;
    test.push("payments", [pay("a", 1), pay("b", 2)]).await?;
    test.push_to("payments", 1, [json!({"card": "b", "amount": 8})]).await?;
    assert_eq!(test.output::<Payment>("totals")?, [pay("a", 1)]);

    test.push("notes", [json!({"value": "hi"})]).await?;
    assert_eq!(test.output_json("shouts")?, [json!({"value": "HI"})]);
    test.stop().await?;
    test.push("raw", [json!({"value": "while down"})]).await?;

    test.restart_with(production(&storage, "card STRING, amount BIGINT, note STRING", "amount < 20")?).await?;
    test.push("payments", [pay("b", 1)]).await?;
    assert_eq!(test.output::<Payment>("totals")?, [pay("a", 1), pay("b", 11)]);
    assert_eq!(test.output_json("shouts")?, [json!({"value": "WHILE DOWN"})]);
    assert_eq!(storage.path().read_dir().unwrap().count(), 0);
    Ok(())
}

#[tokio::test]
async fn a_mistake_in_the_test_says_what_there_is() -> Result<()> {
    let storage = Folder::new("kit");
    let mut test = TestRun::start(production(&storage, PAYMENTS, "true")?).await?;
    assert_mentions(
        test.push("payment", [pay("a", 1)]).await.unwrap_err(),
        &["no source", "topic payments", "`notes`"],
    );
    assert_mentions(test.push("payments", [json!({"amount": "x"})]).await.unwrap_err(), &["does not fit", "amount"]);
    assert_mentions(test.push_to("payments", 1, [pay("a", 1)]).await.unwrap_err(), &["no partition 1"]);
    assert_mentions(test.output_json("total").unwrap_err(), &["no sink named `total`", "totals"]);
    let unknown_key = TestRun::options().keyed("total", ["card"]).start(production(&storage, PAYMENTS, "true")?).await;
    assert_mentions(unknown_key.err().unwrap(), &["no sink named `total`"]);
    Ok(())
}
