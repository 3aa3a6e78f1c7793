//! Reads topics. A [`Catalog`] knows which partitions there are, and shares them among the readers.

mod bound;
mod catalog;
mod columns;
mod options;
mod reader;
mod subscription;
mod table;
mod tracker;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use swiftwater_engine::cluster::Bus;
use swiftwater_engine::{FlowContext, OpenSource, Positions, ReadLimits, ReadRequest, Reader, Result, Source};
pub use table::KafkaTable;

use self::bound::Bound;
use self::catalog::Catalog;
use self::options::SourceOptions;
use self::reader::KafkaReader;
use self::tracker::KafkaTracker;
use super::bus::KafkaBus;
use super::cluster::Cluster;
use super::settings::Settings;
use super::threads::off_thread;
use crate::Options;

#[derive(Clone)]
pub struct KafkaSource(Arc<SourceOptions>);

impl KafkaSource {
    pub fn new(options: &Options) -> Result<Self> {
        let mut reader = options.reader();
        let source = SourceOptions::read(&mut reader).for_stream(&mut reader);
        Bound::refuse_ending(&mut reader);
        reader.finish()?;
        Ok(Self(Arc::new(source)))
    }

    /// Reads the raw messages of another topic, with this source's login and consumer group.
    pub fn beside(&self, topic: &str) -> Result<Self> {
        Ok(Self(Arc::new(self.0.beside(topic)?)))
    }

    pub fn subscription(&self) -> String {
        self.0.subscription.to_string()
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Blocks.
    pub fn partitions(&self, cluster: &Cluster) -> Result<Positions> {
        self.0.subscription.require(cluster)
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

    fn bus(&self) -> Option<Arc<dyn Bus>> {
        Some(Arc::new(KafkaBus::new(self.clone())))
    }

    async fn open(&self, flow: &FlowContext, request: ReadRequest) -> Result<OpenSource> {
        let (options, served) = (self.0.clone(), flow.clone());
        let (catalog, readers) = off_thread(move || open_readers(options, Some(&served), request)).await?;
        let readers = readers.into_iter().map(|reader| Box::new(reader) as Box<dyn Reader>).collect();
        Ok(OpenSource { readers, tracker: Arc::new(KafkaTracker::watching(catalog, flow.clone())) })
    }
}

/// Blocks.
fn open_readers(
    options: Arc<SourceOptions>,
    flow: Option<&FlowContext>,
    request: ReadRequest,
) -> Result<(Arc<Catalog>, Vec<KafkaReader>)> {
    let (group, task) = (flow.map(|flow| options.group_for(flow)), flow.and_then(|flow| flow.task.clone()));
    let cluster = options.connect(group.as_deref())?;
    let catalog = Arc::new(Catalog::new(options.clone(), cluster, group, task));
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
