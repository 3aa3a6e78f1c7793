//! Writes each epoch's rows to new files in a folder. A file appears whole, and only once its epoch has committed.

mod batch;
mod encoding;
pub(crate) mod journal;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
pub(super) use batch::destination;
use encoding::Encoder;
pub(super) use encoding::Encoding;
use journal::Journal;
use swiftwater_engine::{
    AcceptMarker, Batch, Delivery, Error, FlowContext, Marker, Result, RowKind, Sink, SinkInput, SinkPlan, SinkTerms,
    Writer,
};

use super::epochs::{self, EpochWriter, Target};
use crate::OptionReader;
use crate::delta::files::{FILE_BYTES, new_file_name};
use crate::delta::{Place, off_the_runtime};
use crate::sinks::read_delivery;

/// Takes the options that `encoding` has left.
pub(super) fn open(encoding: Encoding, mut options: OptionReader) -> Result<Arc<dyn Sink>> {
    let (path, delivery) = (options.required("path"), read_delivery(&mut options));
    options.finish()?;
    Ok(Arc::new(FileSink { place: Place::parse("path", path)?, encoding, delivery }))
}

struct FileSink {
    place: Place,
    encoding: Encoding,
    delivery: Option<Delivery>,
}

#[async_trait]
impl Sink for FileSink {
    async fn plan(&self, input: &SinkInput) -> Result<Box<dyn SinkPlan>> {
        if matches!(input.kind, RowKind::Updates { .. }) {
            return Err(Error::invalid("the query updates its rows, and files can only be added to")
                .with_help("write to the format `delta`, or close windows with `outputMode = \"append\"`"));
        }
        let (place, encoding, schema) = (self.place.clone(), self.encoding, input.schema.clone());
        encoding.start(&schema)?;
        let folder = place.clone();
        if off_the_runtime(move || folder.folders()).await?.iter().any(|name| name == "_delta_log") {
            return Err(Error::invalid(format!("{place} is a Delta table")).with_help("use the format `delta`"));
        }
        Ok(Box::new(Plan { place, encoding, schema, terms: epochs::terms(self.delivery, input, None)? }))
    }
}

struct Plan {
    place: Place,
    encoding: Encoding,
    schema: SchemaRef,
    terms: SinkTerms,
}

#[async_trait]
impl SinkPlan for Plan {
    fn describe(&self) -> String {
        format!("{} files in {}", self.encoding.extension(), self.place)
    }

    fn terms(&self) -> SinkTerms {
        self.terms.clone()
    }

    async fn take_over(&self, flow: &FlowContext, accept: AcceptMarker<'_>) -> Result<Option<Marker>> {
        Journal::claim(&self.place, flow, accept).await
    }

    async fn open(&self, flow: &FlowContext, _: usize) -> Result<Vec<Box<dyn Writer>>> {
        let (place, encoding, schema, delivery) =
            (self.place.clone(), self.encoding, self.schema.clone(), self.terms.delivery);
        let journal = if delivery == Delivery::ExactlyOnce { Some(Journal::open(&place, flow).await?) } else { None };
        let target = Files { place, journal, encoding, schema, open: None, staged: Vec::new() };
        Ok(vec![Box::new(EpochWriter { target, delivery, required: Vec::new() })])
    }
}

struct Files {
    place: Place,
    /// Without one, files go straight into the folder.
    journal: Option<Journal>,
    encoding: Encoding,
    schema: SchemaRef,
    open: Option<Encoder>,
    staged: Vec<String>,
}

impl Files {
    fn close_file(&mut self) -> Result<()> {
        let Some(file) = self.open.take() else { return Ok(()) };
        let name = new_file_name(self.encoding.extension());
        self.journal.as_ref().map_or(&self.place, Journal::folder).create(&name, file.finish()?.into())?;
        self.staged.push(name);
        Ok(())
    }
}

impl Target for Files {
    fn write(&mut self, batch: Batch) -> Result<()> {
        let file = match &mut self.open {
            Some(file) => file,
            None => self.open.insert(self.encoding.start(&self.schema)?),
        };
        file.write(&batch.rows)?;
        if file.bytes() >= FILE_BYTES { self.close_file() } else { Ok(()) }
    }

    fn commit(&mut self, marker: Option<Marker>) -> Result<()> {
        self.close_file()?;
        let files = std::mem::take(&mut self.staged);
        self.journal.as_mut().map_or(Ok(()), |journal| journal.commit(marker, files))
    }
}
