//! The rules of a sink. A real flow writes to it, and is stopped, failed and started again.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use arrow::array::{Int32Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::logical_expr::ident;
use swiftwater_connectors::IntoSink;
use swiftwater_connectors::local::MemorySource;
use swiftwater_engine::progress::StageKind;
use swiftwater_engine::{Delivery, Error, OnBadRow, Result, RowKind, Sink, SinkInput, SinkPlan};

use super::rows::{none_missing, same_rows, spell};
use super::{Conformance, ensure};
use crate::Pipeline;

/// A column beside the sample's. The flow divides by it, so a 0 there ends the flow with no checkpoint.
const DIVISOR: &str = "conformance_divisor";
const PARTITIONS: usize = 2;
const REPORT_INTERVAL: Duration = Duration::from_millis(20);
/// Long enough that checkpoints come only when a rule asks for one.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(10);

impl Conformance {
    /// Checks a sink whose target is empty, against the delivery that it promises. `read_back` gives the rows that
    /// the target's readers see, and may fail while there is no target.
    pub async fn check_sink(
        &self,
        sink: impl IntoSink,
        read_back: impl AsyncFn() -> Result<Vec<RecordBatch>>,
    ) -> Result<()> {
        let (sink, pieces) = (SharedSink(sink.into_sink()?), self.pieces());
        let storage =
            tempfile::tempdir().map_err(|cause| Error::external(format!("no folder for checkpoints: {cause}")))?;
        let input = Input::new(self.rows.schema())?;
        let pipeline = input.pipeline(sink.clone(), storage.path(), OnBadRow::Fail)?;
        let found = async || spell(&read_back().await?);

        let delivery = self.rule("check", async {
            pipeline.check().await?;
            same_rows(&found().await.unwrap_or_default(), &[])?;
            Ok(sink.plan(&SinkInput { schema: self.rows.schema(), kind: RowKind::Appends }).await?.terms().delivery)
        });
        let delivery = delivery.await?;

        for (rule, end) in [("checkpoint", 2), ("restart", 4)] {
            self.rule(rule, async {
                let running = pipeline.start().await?;
                input.push(&pieces[end - 2..end], 1)?;
                let rows = async { running.process_all_available().await.and(found().await) }.await;
                running.stop().await?;
                same_rows(&rows?, &spell(&pieces[..end])?)
            })
            .await?;
        }

        self.rule("crash", async {
            let running = pipeline.start().await?;
            input.push(&pieces[4..], 1)?;
            input.await_taken(self.rows.num_rows()).await;
            input.push(&[self.rows.slice(0, 1)], 0)?;
            ensure(running.await_termination().await.is_err(), "the flow outlived a bad row")?;

            let running = input.pipeline(sink.clone(), storage.path(), OnBadRow::Skip)?.start().await?;
            running.process_all_available().await.and(running.stop().await)?;
            match delivery {
                Delivery::ExactlyOnce => same_rows(&found().await?, &spell(&pieces)?),
                Delivery::AtLeastOnce => none_missing(&found().await?, &spell(&pieces)?),
            }
        })
        .await
    }
}

struct Input {
    source: MemorySource,
    sample: SchemaRef,
    with_divisor: SchemaRef,
    /// How many rows have reached the sink's writers.
    taken: Arc<AtomicU64>,
}

impl Input {
    fn new(sample: SchemaRef) -> Result<Self> {
        let divisor = Arc::new(Field::new(DIVISOR, DataType::Int32, false));
        let with_divisor = Arc::new(Schema::new([sample.fields(), &[divisor][..]].concat()));
        let source = MemorySource::with_schema(with_divisor.clone(), PARTITIONS)?;
        Ok(Self { source, sample, with_divisor, taken: Arc::default() })
    }

    fn push(&self, pieces: &[RecordBatch], divisor: i32) -> Result<()> {
        pieces.iter().zip((0..PARTITIONS).cycle()).try_for_each(|(rows, partition)| {
            let mut columns = rows.columns().to_vec();
            columns.push(Arc::new(Int32Array::from_value(divisor, rows.num_rows())));
            self.source.push(partition, RecordBatch::try_new(self.with_divisor.clone(), columns)?)
        })
    }

    /// Gives up after a while, since a period in which rows only reach a writer is not reported.
    async fn await_taken(&self, rows: usize) {
        let started = Instant::now();
        while self.taken.load(Ordering::Relaxed) < rows as u64 && started.elapsed() < CHECKPOINT_INTERVAL / 4 {
            tokio::time::sleep(REPORT_INTERVAL).await;
        }
    }

    fn pipeline(&self, sink: SharedSink, storage: &Path, on_bad_row: OnBadRow) -> Result<Pipeline> {
        let mut pipeline = Pipeline::new("conformance").storage(storage);
        let rows = pipeline.read_stream(self.source.clone())?.filter(format!("2 / {DIVISOR} = 2"))?;
        let rows = rows.select(self.sample.fields().iter().map(|field| ident(field.name())))?;
        pipeline.create_sink("sink", sink)?;
        let taken = self.taken.clone();
        pipeline.on_progress(move |report| {
            let sink = report.stages.iter().filter(|stage| stage.kind == StageKind::Sink);
            taken.fetch_add(sink.flat_map(|stage| &stage.actors).map(|actor| actor.rows_in).sum(), Ordering::Relaxed);
        });
        let flow = pipeline.report_every(REPORT_INTERVAL).append_flow("sink", "sink", rows);
        flow.parallelism(PARTITIONS).interval(CHECKPOINT_INTERVAL).on_bad_row(on_bad_row);
        Ok(pipeline)
    }
}

#[derive(Clone)]
struct SharedSink(Arc<dyn Sink>);

#[async_trait]
impl Sink for SharedSink {
    async fn plan(&self, input: &SinkInput) -> Result<Box<dyn SinkPlan>> {
        self.0.plan(input).await
    }
}
