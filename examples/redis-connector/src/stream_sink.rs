//! Adds a flow's rows to a Redis stream.

use swiftwater::custom::*;

use crate::json::{FIELD, encode};
use crate::key::Key;

pub struct StreamSink {
    pub key: Key,
}

#[async_trait]
impl SimpleSink for StreamSink {
    fn describe(&self) -> String {
        self.key.to_string()
    }

    async fn check(&self, input: &SinkInput) -> Result<()> {
        JsonEncoder::new(input.schema.fields(), false)?;
        self.key.exists_as("stream").await.map(drop)
    }

    async fn write(&self, rows: RecordBatch) -> Result<()> {
        let mut commands = redis::pipe();
        encode(&rows, |_, object| {
            commands.cmd("XADD").arg(&self.key.name).arg("*").arg(FIELD).arg(object).ignore();
        })?;
        self.key.run(&commands).await
    }
}
