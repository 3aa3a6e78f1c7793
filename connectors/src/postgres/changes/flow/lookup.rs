//! A table in memory that follows its changes, a whole transaction at a time.
//!
//! It starts to when it is first loaded, on a temporary slot. After any failure it takes a new snapshot.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::iter::repeat_n;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use async_trait::async_trait;
use swiftwater_engine::{Error, ErrorKind, Result, Table};
use tokio::sync::watch;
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
        let (contents, changes) = Default::default();
        Ok(Self { mirror: Arc::new(Mirror { subject, converter, contents, changes }), following: OnceLock::new() })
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

    async fn load(&self) -> Result<Vec<RecordBatch>> {
        self.following.get_or_init(|| JoinSet::from_iter([self.mirror.clone().keep_fresh()]));
        self.mirror.contents.subscribe().wait_for(Option::is_some).await.map(drop).map_err(Error::internal)?;
        let (mirror, schema) = (self.mirror.clone(), self.schema());
        let read = tokio::task::spawn_blocking(move || {
            let (contents, parser) = (mirror.contents.borrow(), mirror.converter.parser());
            let counts = contents.as_ref().expect("it was waited for").as_ref().map_err(Error::clone)?;
            let rows = counts.iter().flat_map(|(row, &count)| repeat_n(parser.parse(row), count));
            Ok(vec![RecordBatch::try_new(schema, mirror.converter.convert_rows(rows)?)?])
        });
        read.await.map_err(Error::internal)?
    }
}

impl Mirror {
    async fn keep_fresh(self: Arc<Self>) -> Infallible {
        let mut delay = RETRY;
        loop {
            let Err(error) = self.follow().await;
            let may_pass = error.kind() == ErrorKind::Unavailable;
            let was_whole = matches!(self.contents.send_replace(Some(Err(error))), Some(Ok(_)));
            self.changes.send_replace(());
            // Each try may read the whole table.
            delay = if may_pass || was_whole { RETRY } else { (2 * delay).min(SLOWEST_RETRY) };
            tokio::time::sleep(delay).await;
        }
    }

    async fn follow(&self) -> Result<Infallible> {
        let (follower, mut chunks) = Follower::open(&self.subject, None, Start::Snapshot, |_| true).await?;
        let (width, mut waiting) = (self.subject.fields.len(), Vec::new());
        loop {
            let chunk = chunks.recv().await.ok_or_else(|| Error::internal("the changes ended"))??;
            if let Some(unfit) = chunk.unfit.first() {
                return Err(Error::invalid(unfit.reason(&chunk.rows)).context(self.subject.name.to_string()));
            }
            let rows = self.converter.convert_columns(&chunk.rows.columns()[..width])?;
            let signs = chunk.rows.column(width).as_string::<i32>().iter().map(sign);
            waiting.extend(rows.iter().map(|row| Box::from(row.as_ref())).zip(signs));
            if chunk.is_whole && (chunk.is_snapshot || !waiting.is_empty()) {
                self.apply(std::mem::take(&mut waiting), chunk.is_snapshot)?;
            }
            follower.confirmed.send_replace(chunk.reached);
        }
    }

    fn apply(&self, changes: Vec<(Box<[u8]>, i32)>, is_snapshot: bool) -> Result<()> {
        let mut outcome = Ok(());
        self.contents.send_modify(|contents| {
            let mut counts = contents.take().and_then(Result::ok).filter(|_| !is_snapshot).unwrap_or_default();
            outcome = changes.into_iter().try_for_each(|(row, sign)| count(&mut counts, row, sign));
            *contents = Some(outcome.clone().map(|()| counts));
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
