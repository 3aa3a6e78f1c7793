//! A table in memory that follows its changes, a whole transaction at a time.
//!
//! It starts to when it is first loaded, on a temporary slot. After any failure it takes a new snapshot.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::iter::repeat_n;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, not};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use async_trait::async_trait;
use parking_lot::Mutex;
use swiftwater_engine::{Error, ErrorKind, Result, Table, TableChange};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::follower::{Follower, Start};
use super::subject::Subject;
use crate::Options;
use crate::postgres::changes::rows::sign;

const RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

/// How often each row is in the table, by its bytes.
type Counts = BTreeMap<Box<[u8]>, usize>;

pub struct LookupTable {
    mirror: Arc<Mirror>,
    following: OnceLock<JoinSet<Infallible>>,
}

struct Mirror {
    subject: Subject,
    converter: RowConverter,
    /// `None` until the first snapshot has been read, or has failed.
    contents: watch::Sender<Option<Result<Counts>>>,
    changes: watch::Sender<()>,
    /// Joined and told while `contents` is locked, so that none misses a change or has one twice.
    joins: Mutex<Vec<mpsc::UnboundedSender<TableChange>>>,
}

impl LookupTable {
    pub async fn new(options: &Options) -> Result<Self> {
        let mut subject = Subject::read(options, options.reader())?;
        let control = &mut subject.origin.control();
        subject.origin.check(control).await?;
        let table = subject.inspect(control).await?;
        if subject.fields.is_empty() {
            subject.fields =
                table.columns.iter().map(|column| Field::new(&column.name, column.data_type(), true).into()).collect();
        }
        let converter =
            RowConverter::new(subject.fields.iter().map(|field| SortField::new(field.data_type().clone())).collect())?;
        let (contents, changes, joins) = Default::default();
        Ok(Self {
            mirror: Arc::new(Mirror { subject, converter, contents, changes, joins }),
            following: OnceLock::new(),
        })
    }

    /// Gives the present rows to `take`, and holds changes back meanwhile.
    async fn with_rows<T: Send + 'static>(
        &self,
        take: impl FnOnce(&Mirror, RecordBatch) -> T + Send + 'static,
    ) -> Result<T> {
        self.following.get_or_init(|| JoinSet::from_iter([self.mirror.clone().keep_fresh()]));
        self.mirror.contents.subscribe().wait_for(Option::is_some).await.map(drop).map_err(Error::internal)?;
        let (mirror, schema) = (self.mirror.clone(), self.schema());
        let read = tokio::task::spawn_blocking(move || {
            let (contents, parser) = (mirror.contents.borrow(), mirror.converter.parser());
            let counts = contents.as_ref().expect("it was waited for").as_ref().map_err(Error::clone)?;
            let rows = counts.iter().flat_map(|(row, &count)| repeat_n(parser.parse(row), count));
            Ok(take(&mirror, RecordBatch::try_new(schema, mirror.converter.convert_rows(rows)?)?))
        });
        read.await.map_err(Error::internal)?
    }
}

#[async_trait]
impl Table for LookupTable {
    fn describe(&self) -> String {
        self.mirror.subject.describe()
    }

    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.mirror.subject.fields.clone()))
    }

    fn changes(&self) -> Option<watch::Receiver<()>> {
        Some(self.mirror.changes.subscribe())
    }

    async fn follow(&self) -> Result<Option<mpsc::UnboundedReceiver<TableChange>>> {
        let (join, changes) = mpsc::unbounded_channel();
        self.with_rows(move |mirror, rows| {
            join.send(TableChange { added: vec![rows], removed: Vec::new() }).ok();
            mirror.joins.lock().push(join);
            Some(changes)
        })
        .await
    }

    async fn load(&self) -> Result<Vec<RecordBatch>> {
        self.with_rows(|_, rows| vec![rows]).await
    }
}

impl Mirror {
    async fn keep_fresh(self: Arc<Self>) -> Infallible {
        let mut delay = RETRY;
        loop {
            let Err(error) = self.follow().await;
            let may_pass = error.kind() == ErrorKind::Unavailable;
            let was_whole = matches!(self.contents.send_replace(Some(Err(error))), Some(Ok(_)));
            self.joins.lock().clear();
            self.changes.send_replace(());
            // Each try may read the whole table.
            delay = if may_pass || was_whole { RETRY } else { (2 * delay).min(SLOWEST_RETRY) };
            tokio::time::sleep(delay).await;
        }
    }

    async fn follow(&self) -> Result<Infallible> {
        let (follower, mut chunks) = Follower::open(&self.subject, None, Start::Snapshot(None), |_| true).await?;
        let (width, mut waiting, mut change) = (self.subject.fields.len(), Vec::new(), TableChange::default());
        loop {
            let chunk = chunks.recv().await.ok_or_else(|| Error::internal("the changes ended"))??;
            if let Some(unfit) = chunk.unfit.first() {
                return Err(Error::invalid(unfit.reason(&chunk.rows)).context(self.subject.name.to_string()));
            }
            let rows = chunk.rows.project(&Vec::from_iter(0..width))?;
            let signs = || chunk.rows.column(width).as_string::<i32>().iter().map(sign);
            let encoded = self.converter.convert_columns(rows.columns())?;
            waiting.extend(encoded.iter().map(|row| Box::from(row.as_ref())).zip(signs()));
            if !chunk.is_snapshot && rows.num_rows() > 0 {
                let is_added: BooleanArray = signs().map(|sign| Some(sign > 0)).collect();
                change.added.push(filter_record_batch(&rows, &is_added)?);
                change.removed.push(filter_record_batch(&rows, &not(&is_added)?)?);
            }
            if chunk.is_whole && (chunk.is_snapshot || !waiting.is_empty()) {
                self.apply(std::mem::take(&mut waiting), &std::mem::take(&mut change))?;
            }
            follower.confirmed.send_replace(chunk.reached);
        }
    }

    /// `rows` and `change` say the same. Before a snapshot there are no contents, and so no joins.
    fn apply(&self, rows: Vec<(Box<[u8]>, i32)>, change: &TableChange) -> Result<()> {
        let mut outcome = Ok(());
        self.contents.send_modify(|contents| {
            let mut counts = contents.take().and_then(Result::ok).unwrap_or_default();
            outcome = rows.into_iter().try_for_each(|(row, sign)| count(&mut counts, row, sign));
            *contents = Some(outcome.clone().map(|()| counts));
            self.joins.lock().retain(|join| outcome.is_ok() && join.send(change.clone()).is_ok());
        });
        self.changes.send_replace(());
        outcome
    }
}

fn count(counts: &mut Counts, row: Box<[u8]>, sign: i32) -> Result<()> {
    if sign > 0 {
        *counts.entry(row).or_default() += 1;
        return Ok(());
    }
    match counts.get_mut(&row) {
        Some(1) => drop(counts.remove(&row)),
        Some(count) => *count -= 1,
        None => return Err(Error::external("a row has changed in a way that is not in the log")),
    }
    Ok(())
}
