//! Reads topics. A [`Catalog`] knows which partitions there are, and shares them among the readers.

mod bound;
mod catalog;
mod columns;
mod options;
mod reader;
mod subscription;
mod table;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use swiftwater_engine::{FlowContext, OpenSource, ReadLimits, ReadRequest, Reader, Result, Source};
pub use table::KafkaTable;

use self::bound::Bound;
use self::catalog::{Catalog, KafkaTracker};
use self::options::SourceOptions;
use self::reader::KafkaReader;
use super::threads::off_thread;
use crate::Options;

pub struct KafkaSource(Arc<SourceOptions>);

impl KafkaSource {
    pub fn new(options: &Options) -> Result<Self> {
        let mut reader = options.reader();
        let source = SourceOptions::read(&mut reader).for_stream(&mut reader);
        Bound::refuse_ending(&mut reader);
        reader.finish()?;
        Ok(Self(Arc::new(source)))
    }
}

#[async_trait]
impl Source for KafkaSource {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn schema(&self) -> SchemaRef {
        self.0.format.schema()
    }

    fn hidden_columns(&self) -> usize {
        self.0.format.hidden_columns()
    }

    fn limits(&self) -> ReadLimits {
        self.0.limits
    }

    async fn check(&self) -> Result<()> {
        self.0.clone().require_topics().await
    }

    async fn open(&self, flow: &FlowContext, request: ReadRequest) -> Result<OpenSource> {
        let (options, group) = (self.0.clone(), self.0.group_for(flow));
        let (catalog, readers) = off_thread(move || open_readers(options, Some(group), request)).await?;
        let readers = readers.into_iter().map(|reader| Box::new(reader) as Box<dyn Reader>).collect();
        Ok(OpenSource { readers, tracker: Arc::new(KafkaTracker::watching(catalog, flow.clone())) })
    }
}

/// Blocks.
fn open_readers(
    options: Arc<SourceOptions>,
    group: Option<String>,
    request: ReadRequest,
) -> Result<(Arc<Catalog>, Vec<KafkaReader>)> {
    let cluster = options.connect(group.as_deref())?;
    let catalog = Arc::new(Catalog::new(options.clone(), cluster, group));
    let start = match &request.resume {
        Some(saved) => catalog.resume_from(saved)?,
        None => catalog.first_start()?,
    };
    let count = start.iter().count().min(request.parallelism).min(options.max_readers).max(1);
    let distance = catalog.cluster.distance();
    let readers = catalog.share_out(&start, count).into_iter().map(|changes| {
        let columns = options.format.columns(&request.columns)?;
        KafkaReader::new(catalog.clone(), options.settings.consumer(distance)?, changes, columns)
    });
    Ok((catalog.clone(), readers.collect::<Result<_>>()?))
}
