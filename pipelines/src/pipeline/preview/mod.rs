//! Runs one flow for its first rows, cut off from everything that it would write to.

mod catch;
mod read_only;
mod reading;

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
pub use catch::BadRowPreview;
use catch::Catch;
use reading::{Periods, Reading};
use swiftwater_engine::{Result, Trigger};
use tokio::sync::mpsc::unbounded_channel;

use super::{Pipeline, RunOptions};

const PERIOD: Duration = Duration::from_millis(250);
/// A preview that has something to show ends after this many periods with nothing to read.
const QUIET_PERIODS: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PreviewOptions {
    /// How many rows to give, and the most bad rows. By default 10.
    pub rows: usize,
    /// The longest time to read for. By default 10 seconds.
    pub timeout: Duration,
}

impl Default for PreviewOptions {
    fn default() -> Self {
        Self { rows: 10, timeout: Duration::from_secs(10) }
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preview {
    pub schema: SchemaRef,
    pub rows: Vec<RecordBatch>,
    /// The first few.
    pub bad_rows: Vec<BadRowPreview>,
    pub bad_row_count: u64,
    /// Why there are fewer rows than were asked for.
    pub shortfall: Option<String>,
}

impl Pipeline {
    /// The rows that a first run of `flow` would begin with. Its sink, dead-letter sink and checkpoint are not opened,
    /// and its sources hear of no commit. Functions and handlers do run.
    pub async fn preview(mut self, flow: &str, options: PreviewOptions) -> Result<Preview> {
        let schema = self.flow_named(flow)?.stream.schema();
        let catch = Catch::new(options.rows);
        self.isolate(flow, &catch)?;
        let mut dataflow = self.dataflows(RunOptions::default()).await?.remove(0);
        read_only::protect(&mut dataflow.stage);
        let sources =
            dataflow.stage.sources().map(|(_, source)| swiftwater_engine::secrets::mask(source.describe())).collect();

        let (sender, mut periods) = unbounded_channel();
        let running = dataflow.start(vec![Arc::new(Periods(sender))]).await?;
        let mut reading = Reading::of(sources);
        let until_quiet = async {
            while let Some(period) = periods.recv().await {
                reading.add(period);
                if reading.idle_periods >= QUIET_PERIODS && !catch.is_empty() {
                    break;
                }
            }
        };
        tokio::select! {
            outcome = running.await_termination() => outcome?,
            () = catch.filled() => {}
            () = until_quiet => {}
            () = tokio::time::sleep(options.timeout) => {}
        }
        running.stop().await?;
        while let Ok(period) = periods.try_recv() {
            reading.add(period);
        }

        let caught = catch.take();
        let shortfall = (caught.row_count < options.rows).then(|| reading.explain(&caught, options.timeout));
        Ok(Preview {
            schema,
            rows: caught.rows,
            bad_rows: caught.bad_rows,
            bad_row_count: caught.bad_row_count,
            shortfall,
        })
    }

    /// Leaves only that flow, with no storage and `catch` for its sinks.
    fn isolate(&mut self, name: &str, catch: &Catch) -> Result<()> {
        const ROWS: &str = "preview";
        const BAD_ROWS: &str = "bad rows";
        (self.storage, self.report_interval) = (None, PERIOD);
        self.sinks.clear();
        self.tables.clear();
        self.create_sink(ROWS, catch.sink())?;
        self.create_sink(BAD_ROWS, catch.dead_letter_sink())?;
        self.flows.retain(|flow| flow.name == name);
        for flow in &mut self.flows {
            (flow.target, flow.interval) = (ROWS.to_owned(), None);
            // One actor a stage keeps the rows in the order in which they were read.
            flow.dead_letter(BAD_ROWS).trigger(Trigger::default()).parallelism(1);
        }
        Ok(())
    }
}
