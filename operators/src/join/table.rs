//! Loads the table's side of a join, and keeps it fresh.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::compute::concat_batches;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::collect_partitioned;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use swiftwater_engine::{Error, FlowContext, Result};
use tokio::sync::watch;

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
}

impl TableSide {
    pub fn is_fixed(&self) -> bool {
        self.refresh_interval.is_none() && self.changes.is_empty()
    }

    /// Refreshing goes on until the last receiver is dropped.
    pub(super) async fn load_and_refresh(self: Arc<Self>, flow: &FlowContext) -> Result<watch::Receiver<Arc<Lookup>>> {
        let (sender, receiver) = watch::channel(self.load().await?);
        if !self.is_fixed() {
            let flow = flow.clone();
            tokio::spawn(async move {
                tokio::select! {
                    () = sender.closed() => {}
                    () = self.refresh(&sender, &flow) => {}
                }
            });
        }
        Ok(receiver)
    }

    async fn refresh(&self, sender: &watch::Sender<Arc<Lookup>>, flow: &FlowContext) {
        let (mut changes, mut _trouble) = (self.changes.clone(), None);
        loop {
            let mut signals: FuturesUnordered<_> = changes.iter_mut().map(watch::Receiver::changed).collect();
            tokio::select! {
                () = tokio::time::sleep(self.refresh_interval.unwrap_or(Duration::MAX)) => {}
                Some(Ok(())) = signals.next() => {}
            }
            let started = Instant::now();
            _trouble =
                match self.load().await {
                    Ok(lookup) => {
                        sender.send_replace(lookup);
                        None
                    }
                    Err(error) => Some(flow.report_trouble(format!(
                        "a reload failed, so the join keeps its old rows: {}",
                        error.message()
                    ))),
                };
            if !self.changes.is_empty() {
                // A table that never rests gets no more than half of a core.
                tokio::time::sleep(started.elapsed()).await;
            }
        }
    }

    async fn load(&self) -> Result<Arc<Lookup>> {
        let mut session = self.session.clone();
        session.mark_start_execution();
        // One partition keeps the rows in the table's order, and leaves the other cores to the stream.
        session.config_mut().options_mut().execution.target_partitions = 1;
        let plan = session.create_physical_plan(&self.plan).await.map_err(from_datafusion)?;
        let schema = plan.schema();
        let batches = collect_partitioned(plan, session.task_ctx()).await.map_err(from_datafusion)?;
        let (keys, nulls_match, is_scalar) = (self.keys.clone(), self.nulls_match, self.is_scalar);
        let index = tokio::task::spawn_blocking(move || {
            let rows = concat_batches(&schema, batches.iter().flatten())?;
            if is_scalar && rows.num_rows() > 1 {
                return Err(Error::invalid(format!(
                    "a subquery that stands for one value returned {} rows",
                    rows.num_rows()
                )));
            }
            let keys = keys.iter().map(|key| evaluate(&**key, &rows)).collect::<Result<Vec<_>>>();
            let keys = keys.map_err(|error| error.context("computing the join's key on the table"))?;
            Lookup::new(rows, &keys, nulls_match).map(Arc::new)
        });
        index.await.map_err(Error::internal)?
    }
}
