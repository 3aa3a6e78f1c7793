//! Copies that are started from Rust.

use serde::{Deserialize, Serialize};
use serde_json::json;
use swiftwater::Result;
use swiftwater::prelude::*;
use swiftwater_tests::{Folder, eventually, eventually_eq, kafka, postgres, unique};

/// One for each side of the union, the handler, and the aggregate.
const PARTS: usize = 4;

#[derive(Serialize, Deserialize)]
struct Entry {
    card: i64,
    amount: i64,
}

/// Gives each card's running total, which begins at its opening balance.
struct Balances;

impl Handler for Balances {
    type Key = i64;
    type Input = Entry;
    type Output = Entry;
    type State = ValueState<i64>;

    fn state(&self) -> Self::State {
        ValueState::new("balance")
    }

    fn on_row(&self, entry: Entry, balance: &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        cx.emit(Entry { amount: *balance.update(|balance| *balance += entry.amount), ..entry });
        Ok(())
    }
}

impl InitialState for Balances {
    type Row = Entry;

    fn on_initial_row(&self, entry: Entry, balance: &mut Self::State, _: &mut Context<Self>) -> Outcome {
        balance.update(|balance| *balance += entry.amount);
        Ok(())
    }
}

#[tokio::test]
async fn a_handler_between_two_shuffles_keeps_each_keys_state_in_one_task() -> Result<()> {
    let (kafka, database, folder) = (kafka().await, postgres().await.database().await, Folder::new("cluster"));
    let (topics, name) = (tokio::join!(kafka.topic(2), kafka.topic(1)), unique("cards"));
    let opening: String = (0..20).map(|card| format!("{card},100\n")).collect();
    let opening = folder.write("opening.csv", format!("card,amount\n{opening}"));
    let join = async || {
        let mut pipeline = Pipeline::new(&name).storage(folder.path().join("checkpoints"));
        let read = |topic| {
            let source = Kafka::new(kafka.brokers()).subscribe(topic).starting_offsets("earliest");
            pipeline.read_stream(source.json("card BIGINT, amount BIGINT"))
        };
        let balances = (read(&topics.0)?.union(read(&topics.1)?)?.group_by(["card"]))
            .transform_with_initial_state(Balances, pipeline.read(Csv::new(&opening)).await?)?;
        let table = Postgres::url(format!("{}?sslmode=disable", database.url())).table("balances");
        pipeline.create_sink("balances", table)?;
        pipeline.update_flow("balances", "balances", balances.group_by(["amount"]).agg(["count(*) AS n"])?);
        pipeline.report_every(std::time::Duration::from_millis(200));
        pipeline.join_cluster(ClusterOptions::default()).await
    };
    let pay = async |topic| kafka.produce(topic, (0..20).map(|card| json!({ "card": card, "amount": 1 }))).await;
    let counts = async || database.try_rows("SELECT amount, n FROM balances ORDER BY 1").await.unwrap_or_default();

    let (first, second) = tokio::try_join!(join(), join())?;
    eventually("a share in each copy", async || first.tasks().len() == PARTS && second.tasks().len() == PARTS).await;
    tokio::join!(pay(&topics.0), pay(&topics.1));
    eventually_eq(["101|20", "102|20"], counts).await;
    let keys = async || {
        let tasks = [first.tasks(), second.tasks()].concat();
        let reports =
            tasks.iter().filter(|task| task.name().starts_with("balances.3-")).flat_map(FlowHandle::last_progress);
        reports.map(|report| report.state_operators[0].num_rows_total).sum::<u64>()
    };
    eventually_eq(20, keys).await;

    // One task takes its copy's whole share along.
    first.tasks()[0].stop().await?;
    eventually("both shares in one copy", async || second.tasks().len() == 2 * PARTS).await;
    first.await_termination().await?;
    pay(&topics.0).await;
    eventually_eq(["101|20", "102|20", "103|20"], counts).await;
    second.stop().await
}
