//! Rows on standard output, one JSON object a line, so that people and `jq` can both read them.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use swiftwater_engine::{Error, Parcel, Result, Sink, SinkInput, SinkPlan, SinkTerms};

use super::blocking::BlockingSink;
use crate::formats::JsonEncoder;
use crate::{IntoSink, Options};

/// Prints every row as it arrives.
#[derive(Clone, Debug, Default)]
pub struct Console(Options);

impl Console {
    pub fn new() -> Self {
        Self::default()
    }
}

crate::with_options!(Console);

impl IntoSink for Console {
    fn into_sink(self) -> Result<Arc<dyn Sink>> {
        let mut options = self.0.reader();
        for name in ["numRows", "truncate"] {
            options.refuse(name, "does not apply, because the console prints every row in full");
        }
        options.finish()?;
        Ok(Arc::new(StandardOutput))
    }
}

struct StandardOutput;

#[async_trait]
impl Sink for StandardOutput {
    async fn plan(&self, input: &SinkInput) -> Result<Box<dyn SinkPlan>> {
        let encoder = JsonEncoder::new(input.schema.fields(), false)?;
        let store = Arc::new(move |parcel: &mut Parcel| print(&encoder, &parcel.batch().rows));
        Ok(Box::new(BlockingSink { name: "console", terms: SinkTerms::default(), store }))
    }
}

fn print(encoder: &JsonEncoder, batch: &RecordBatch) -> Result<()> {
    let (rows, mut lines) = (encoder.bind(batch.columns())?, Vec::new());
    for row in 0..batch.num_rows() {
        rows.write(row, &mut lines);
        lines.push(b'\n');
    }
    io::stdout().write_all(&lines).map_err(|cause| Error::external(format!("cannot write to standard output: {cause}")))
}
