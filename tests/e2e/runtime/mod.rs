//! The runtime under strain: slow sinks, crashes, restarts, takeovers, and checkpoints that are damaged or do not fit.

mod backpressure;
mod checkpoints;
mod crashes;
mod remote;
mod supervision;
mod triggers;

use std::path::Path;

use serde_json::{Value, json};
use swiftwater::prelude::*;
use swiftwater_tests::Folder;

const COUNT_BY_KEY: &str = "SELECT k, count(*) AS n FROM events GROUP BY k";

/// A source of keys, a keyed sink and a checkpoint folder, which outlast the pipelines that use them.
struct Bench {
    events: MemorySource,
    out: MemorySink,
    storage: Folder,
}

impl Bench {
    fn new() -> Self {
        let events = MemorySource::new("k STRING", 2).unwrap();
        Self { events, out: MemorySink::new().keyed(["k"]), storage: Folder::new("checkpoints") }
    }

    fn push(&self, key: &str) {
        self.events.push_json(key.len() % 2, &[&json!({ "k": key }).to_string()]).unwrap();
    }

    fn pipeline(&self, sql: &str, configure: impl FnOnce(&mut Flow) -> &mut Flow) -> Pipeline {
        self.pipeline_in(self.storage.path(), sql, configure)
    }

    fn pipeline_in(&self, storage: &Path, sql: &str, configure: impl FnOnce(&mut Flow) -> &mut Flow) -> Pipeline {
        let mut pipeline = Pipeline::new("runtime").storage(storage);
        pipeline.create_view("events", pipeline.read_stream(self.events.clone()).unwrap()).unwrap();
        pipeline.create_sink("out", self.out.clone()).unwrap();
        let stream = pipeline.sql(sql).unwrap();
        configure(pipeline.update_flow("flow", "out", stream));
        pipeline
    }

    async fn drain(&self, sql: &str) -> swiftwater::Result<()> {
        self.pipeline(sql, |flow| flow.trigger(Trigger::AvailableNow)).start().await?.await_termination().await
    }

    fn count_of(&self, key: &str) -> Value {
        self.out.json_rows().into_iter().find(|row| row["k"] == key).map_or(Value::Null, |row| row["n"].clone())
    }
}

async fn finish(running: &Running) {
    running.process_all_available().await.unwrap();
    running.stop().await.unwrap();
}
