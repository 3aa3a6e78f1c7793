//! A task's partition of a shuffle, as a source. It deletes the frames that its checkpoints have passed.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use arrow::array::AsArray;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use parking_lot::Mutex;

use super::Shuffle;
use super::unpacker::Unpacker;
use crate::cluster::Bus;
use crate::time::Mark;
use crate::{
    Batch, Error, FlowContext, OpenSource, Output, Positions, Read, ReadRequest, Reader, Result, Source, Tracker,
};

const TRIM_INTERVAL: Duration = Duration::from_secs(5);

pub struct ShuffleSource {
    pub shuffle: Arc<Shuffle>,
    pub bus: Arc<dyn Bus>,
}

#[async_trait]
impl Source for ShuffleSource {
    fn describe(&self) -> String {
        "the cluster's own topic".to_owned()
    }

    fn schema(&self) -> SchemaRef {
        self.shuffle.schema.clone()
    }

    async fn open(&self, flow: &FlowContext, request: ReadRequest) -> Result<OpenSource> {
        let task = flow.task.as_ref().ok_or_else(|| Error::internal("only a task reads a shuffle"))?;
        task.topics.check_shuffle(self.shuffle.number, &*self.bus).await?;
        let topic = task.topics.shuffle(self.shuffle.number);
        // Offset 0 and not the earliest, so that frames which are gone are missed.
        let saved = request.resume.unwrap_or_else(|| Positions::from_iter([(&topic, task.share.index as i32, 0)]));
        let unpacker = Unpacker::new(self.shuffle.clone(), task.share.count, &saved)?;

        let frames = self.bus.reader(&topic)?;
        let (columns, resume) = (vec![frames.schema().index_of("value")?], Some(saved.partitions().collect()));
        let request = ReadRequest { name: request.name, columns, parallelism: 1, resume };
        let OpenSource { mut readers, tracker } = frames.open(flow, request).await?;
        let frames = readers.pop().ok_or_else(|| Error::internal("a shuffle has no reader"))?;
        let trimmer =
            Trimmer { tracker, bus: self.bus.clone(), before: Mutex::default(), trimmed_at: Mutex::default() };
        Ok(OpenSource { readers: vec![Box::new(ShuffleReader { frames, unpacker })], tracker: Arc::new(trimmer) })
    }
}

struct ShuffleReader {
    frames: Box<dyn Reader>,
    unpacker: Unpacker,
}

impl Reader for ShuffleReader {
    fn read_until(&mut self, end: Option<Positions>) -> Result<()> {
        self.frames.read_until(end)
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, max_rows: usize, output: &mut Output) -> Poll<Result<Read>> {
        let (mut frames, mut batches) = (Output::default(), Vec::new());
        let read = self.frames.poll_read(cx, max_rows, &mut frames)?;
        for Batch { rows, tags } in &frames.batches {
            for (frame, tag) in rows.column(0).as_binary::<i32>().iter().zip(tags) {
                let unpacked = self.unpacker.unpack(frame.unwrap_or_default());
                batches.extend(unpacked.map_err(|error| error.context(format!("cannot read the message at {tag}")))?);
            }
        }
        if !batches.is_empty() {
            output.emit(Batch::concat(batches)?);
        }
        read.map(Ok)
    }

    fn positions(&self) -> Positions {
        let mut positions = self.frames.positions();
        self.unpacker.save(&mut positions);
        positions
    }

    fn watermark(&self) -> Option<Mark> {
        Some(self.unpacker.watermark())
    }
}

struct Trimmer {
    tracker: Arc<dyn Tracker>,
    bus: Arc<dyn Bus>,
    /// The checkpoint before the last. The last may still be pending in storage, and a run that no longer asks its
    /// sink would then go back.
    before: Mutex<Option<Positions>>,
    trimmed_at: Mutex<Option<Instant>>,
}

#[async_trait]
impl Tracker for Trimmer {
    async fn latest(&self) -> Result<Positions> {
        self.tracker.latest().await
    }

    async fn committed(&self, positions: &Positions) -> Result<()> {
        let offsets: Positions = positions.partitions().collect();
        let before = self.before.lock().replace(offsets.clone());
        let is_due = self.trimmed_at.lock().is_none_or(|at| at.elapsed() >= TRIM_INTERVAL);
        if let Some(passed) = before.filter(|before| is_due && *before != offsets) {
            *self.trimmed_at.lock() = Some(Instant::now());
            self.bus.trim(&passed).await?;
        }
        self.tracker.committed(&offsets).await
    }
}
