//! What a pipeline shows of itself: the figures in its reports, its server, its dashboard, `status` and `report`.

mod browser;
mod commands;
mod dashboard;
mod figures;
mod server;
mod sinks;

use std::time::Duration;

use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use swiftwater::prelude::*;

const TOKEN: &str = "0123456789abcdef-secret";

/// A pipeline that listens on a free port and reports often, with `source` as the view `numbers`.
fn listening(source: impl swiftwater::connectors::IntoSource) -> Pipeline {
    let mut pipeline = Pipeline::new("shop");
    pipeline.create_view("numbers", pipeline.read_stream(source).unwrap()).unwrap();
    pipeline.listen(0).report_every(Duration::from_millis(200));
    pipeline
}

/// One partition, with a row for each value of `n`.
fn numbers(values: impl IntoIterator<Item = i64>) -> MemorySource {
    let source = MemorySource::new("n BIGINT", 1).unwrap();
    values.into_iter().for_each(|n| source.push_json(0, &[&format!(r#"{{"n": {n}}}"#)]).unwrap());
    source
}

fn client() -> Client {
    Client::builder().no_proxy().build().unwrap()
}

fn get(running: &Running, path: &str) -> RequestBuilder {
    client().get(format!("{}{path}", running.dashboard_url().unwrap()))
}

async fn json(request: RequestBuilder) -> Value {
    request.send().await.unwrap().json().await.unwrap()
}

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}
