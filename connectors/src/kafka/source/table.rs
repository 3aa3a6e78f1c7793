//! A range of offsets as a static table.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use swiftwater_engine::{Error, ErrorKind, Output, Positions, Read, ReadRequest, Reader, Result, Table};

use super::bound::Bound;
use super::open_readers;
use super::options::SourceOptions;
use super::reader::KafkaReader;
use crate::Options;
use crate::kafka::cluster::LATEST;
use crate::kafka::threads::off_thread;

const BATCH_ROWS: usize = 8192;

pub struct KafkaTable {
    options: Arc<SourceOptions>,
    end: Arc<Bound>,
    refresh_interval: Option<Duration>,
}

impl KafkaTable {
    /// Asks for the topics, so that a missing one shows before a flow starts, as a missing file does.
    pub async fn find(options: &Options) -> Result<Self> {
        let mut reader = options.reader();
        let mut options = SourceOptions::read(&mut reader);
        options.poll_timeout.get_or_insert(Duration::from_secs(120));
        let (end, refresh_interval) = (Bound::ending(&mut reader), reader.refresh_interval());
        reader.finish()?;
        let options = Arc::new(options);
        options.clone().require_topics().await?;
        Ok(Self { options, end: Arc::new(end), refresh_interval })
    }

    async fn open(&self) -> Result<(Vec<KafkaReader>, Positions)> {
        let columns = (0..self.schema().fields().len()).collect();
        let request = ReadRequest { name: String::new(), columns, parallelism: 1, resume: None };
        let (options, bound) = (self.options.clone(), self.end.clone());
        let open = move || {
            let (catalog, readers) = open_readers(options, None, request)?;
            let start: Positions = readers.iter().fold(Positions::default(), |mut start, reader| {
                start.extend(reader.positions().iter());
                start
            });
            let mut end = bound.resolve(&catalog.cluster, &start)?;
            for (topic, partition, latest) in catalog.cluster.edge(&start, LATEST)?.iter() {
                if let Some(offset) = end.get(topic, partition).filter(|offset| *offset > latest) {
                    catalog
                        .lose(format!("partition {partition} of topic `{topic}` ends at {latest}, before {offset}"))?;
                    end.set(topic, partition, latest);
                }
            }
            let is_backwards =
                |&(topic, number, first): &(_, _, _)| end.get(topic, number).is_some_and(|end| end < first);
            if let Some((topic, number, first)) = start.iter().find(is_backwards) {
                return Err(
                    bound.mistake(format!("partition {number} of `{topic}` would end before its start at {first}"))
                );
            }
            Ok((readers, end))
        };
        off_thread(open).await
    }
}

#[async_trait]
impl Table for KafkaTable {
    fn describe(&self) -> String {
        self.options.describe()
    }

    /// A table has no hidden columns.
    fn schema(&self) -> SchemaRef {
        let (format, all) = (&self.options.format, self.options.format.schema());
        Arc::new(Schema::new(&all.fields()[..all.fields().len() - format.hidden_columns()]))
    }

    fn refresh_interval(&self) -> Option<Duration> {
        self.refresh_interval
    }

    async fn load(&self) -> Result<Vec<RecordBatch>> {
        let ((readers, end), mut output) = (self.open().await?, Output::default());
        for mut reader in readers {
            reader.read_until(Some(end.clone()))?;
            loop {
                let read = poll_fn(|cx| reader.poll_read(cx, BATCH_ROWS, &mut output)).await?;
                if let Some(bad) = output.bad_rows.first() {
                    return Err(Error::new(ErrorKind::BadRow, format!("bad row at {}: {}", bad.tag, bad.reason)));
                }
                match read {
                    Read::More => tokio::task::yield_now().await,
                    Read::ReachedEnd => break,
                }
            }
        }
        Ok(output.batches.into_iter().map(|batch| batch.rows).collect())
    }
}
