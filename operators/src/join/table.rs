//! Loads the table's side of a join, and keeps it fresh.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::collect_partitioned;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use swiftwater_engine::{Error, FlowContext, Result, TableChange};
use tokio::sync::{mpsc, watch};

use super::live::{LiveLookup, RowByRow};
use super::lookup::Lookup;
use crate::from_datafusion;
use crate::stateless::evaluate;

pub struct TableSide {
    pub session: SessionState,
    pub plan: LogicalPlan,
    /// On the plan's rows.
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    /// As in `IS NOT DISTINCT FROM`.
    pub nulls_match: bool,
    /// The plan stands for one value, so a second row is an error.
    pub is_scalar: bool,
    pub refresh_interval: Option<Duration>,
    /// From the tables that say when they change.
    pub changes: Vec<watch::Receiver<()>>,
    /// The same as `plan`, if that can be applied to a table's changes alone.
    pub row_by_row: Option<RowByRow>,
}

/// The changes of a table, and what has been made of them so far.
type Following = (mpsc::UnboundedReceiver<TableChange>, LiveLookup);

impl TableSide {
    pub fn is_fixed(&self) -> bool {
        self.refresh_interval.is_none() && self.changes.is_empty()
    }

    /// Refreshing goes on until the last receiver is dropped.
    pub(super) async fn load_and_refresh(self: Arc<Self>, flow: &FlowContext) -> Result<watch::Receiver<Arc<Lookup>>> {
        let (lookup, following) = self.load().await?;
        let (sender, receiver) = watch::channel(lookup);
        if !self.is_fixed() {
            let flow = flow.clone();
            tokio::spawn(async move {
                tokio::select! {
                    () = sender.closed() => {}
                    () = self.refresh(following, &sender, &flow) => {}
                }
            });
        }
        Ok(receiver)
    }

    async fn refresh(
        self: &Arc<Self>,
        mut following: Option<Following>,
        sender: &watch::Sender<Arc<Lookup>>,
        flow: &FlowContext,
    ) {
        let (mut changes, mut _trouble) = (self.changes.clone(), None);
        loop {
            // Whatever ends the changes is found out by loading the table again.
            while let Some(so_far) = following.take()
                && let Ok((lookup, next)) = self.clone().apply_next(so_far).await
            {
                sender.send_replace(lookup);
                following = Some(next);
            }
            let mut signals: FuturesUnordered<_> = changes.iter_mut().map(watch::Receiver::changed).collect();
            tokio::select! {
                () = tokio::time::sleep(self.refresh_interval.unwrap_or(Duration::MAX)) => {}
                Some(Ok(())) = signals.next() => {}
            }
            let started = Instant::now();
            _trouble = match self.load().await {
                Ok((lookup, next)) => {
                    sender.send_replace(lookup);
                    following = next;
                    None
                }
                Err(error) => {
                    let reason = error.message();
                    Some(flow.report_trouble(format!("a reload failed, so the join keeps its old rows: {reason}")))
                }
            };
            if !self.changes.is_empty() && following.is_none() {
                // A table that never rests gets no more than half of a core.
                tokio::time::sleep(started.elapsed()).await;
            }
        }
    }

    async fn load(self: &Arc<Self>) -> Result<(Arc<Lookup>, Option<Following>)> {
        if let Some(RowByRow { table, .. }) = &self.row_by_row
            && let Some(changes) = table.follow().await?
        {
            let (lookup, following) = self.clone().apply_next((changes, LiveLookup::default())).await?;
            return Ok((lookup, Some(following)));
        }
        Ok((self.clone().run_plan().await?, None))
    }

    /// Waits for a change, and applies it with all others that have arrived.
    async fn apply_next(self: Arc<Self>, (mut changes, mut live): Following) -> Result<(Arc<Lookup>, Following)> {
        let mut change = changes.recv().await.ok_or_else(|| Error::unavailable("the table's changes have ended"))?;
        while let Ok(TableChange { added, removed }) = changes.try_recv() {
            change.added.extend(added);
            change.removed.extend(removed);
        }
        let applied = tokio::task::spawn_blocking(move || {
            let steps = self.row_by_row.as_ref().expect("only such a side is followed");
            Ok((live.apply(&self, steps, &change)?, (changes, live)))
        });
        applied.await.map_err(Error::internal)?
    }

    async fn run_plan(self: Arc<Self>) -> Result<Arc<Lookup>> {
        let mut session = self.session.clone();
        session.mark_start_execution();
        // One partition keeps the rows in the table's order, and leaves the other cores to the stream.
        session.config_mut().options_mut().execution.target_partitions = 1;
        let plan = session.create_physical_plan(&self.plan).await.map_err(from_datafusion)?;
        let schema = plan.schema();
        let batches = collect_partitioned(plan, session.task_ctx()).await.map_err(from_datafusion)?;
        let index = tokio::task::spawn_blocking(move || {
            let rows = concat_batches(&schema, batches.iter().flatten())?;
            if self.is_scalar && rows.num_rows() > 1 {
                return Err(Error::invalid(format!(
                    "a subquery that stands for one value returned {} rows",
                    rows.num_rows()
                )));
            }
            let mut lookup = Lookup::default();
            self.add_layer(&mut lookup, rows, false).map(|()| Arc::new(lookup))
        });
        index.await.map_err(Error::internal)?
    }

    pub(super) fn add_layer(&self, lookup: &mut Lookup, rows: RecordBatch, is_removable: bool) -> Result<()> {
        let keys = self.keys.iter().map(|key| evaluate(&**key, &rows)).collect::<Result<Vec<_>>>();
        let keys = keys.map_err(|error| error.context("computing the join's key on the table"))?;
        lookup.push(rows, &keys, self.nulls_match, is_removable)
    }
}
