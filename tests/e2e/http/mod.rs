//! The `http` format, on servers that the tests script.

mod credentials;
mod reads;
mod tls;
mod writes;

use serde_json::{Value, json};
use swiftwater::Result;
use swiftwater::arrow::json::ArrayWriter;
use swiftwater::connectors::IntoTable;
use swiftwater::prelude::*;
use wiremock::matchers::{any, header, path};
use wiremock::{Mock, MockServer, Request, Respond, ResponseTemplate};

use crate::kafka::assert_refused;

async fn serving(answer: impl Respond + 'static) -> MockServer {
    let server = MockServer::builder().start().await;
    Mock::given(any()).respond_with(answer).with_priority(9).mount(&server).await;
    server
}

fn ok(body: impl ToString) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_string(body.to_string())
}

fn redirect(status: u16, to: &str) -> ResponseTemplate {
    ResponseTemplate::new(status).insert_header("location", to)
}

async fn requests(server: &MockServer) -> Vec<Request> {
    server.received_requests().await.unwrap()
}

async fn query(table: impl IntoTable, sql: &str) -> Result<Value> {
    let mut pipeline = Pipeline::new("web");
    pipeline.create_view("t", pipeline.read(table).await?)?;
    let mut json = ArrayWriter::new(Vec::new());
    pipeline.batch_sql(sql)?.collect().await?.iter().try_for_each(|batch| json.write(batch))?;
    json.finish()?;
    Ok(serde_json::from_slice(&json.into_inner()).unwrap())
}

async fn rows(table: impl IntoTable) -> Result<Value> {
    query(table, "SELECT * FROM t").await
}

fn numbered(numbers: impl IntoIterator<Item = usize>) -> Value {
    numbers.into_iter().map(|n| json!({"n": n})).collect()
}
