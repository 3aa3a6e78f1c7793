//! Jobs: batch writes that run one after another when the pipeline starts, before any flow.

use std::sync::Arc;
use std::time::Instant;

use swiftwater_connectors::IntoDestination;
use swiftwater_engine::secrets::mask;
use swiftwater_engine::{Destination, Error, Result, SaveMode, Written};

use super::{Pipeline, RunOptions};
use crate::StaticTable;

pub(super) struct Job {
    name: String,
    rows: StaticTable,
    destination: Arc<dyn Destination>,
    mode: SaveMode,
}

impl Pipeline {
    /// Writes `rows` at each start, after the jobs before it and before any flow. To write at once, call
    /// [`StaticTable::write`]. A pipeline with flows is restarted as a matter of course, so its jobs must have the
    /// mode [`SaveMode::Ignore`].
    pub fn create_job(
        &mut self,
        name: impl Into<String>,
        rows: StaticTable,
        destination: impl IntoDestination,
        mode: SaveMode,
    ) -> Result<()> {
        let name = name.into();
        if self.jobs.iter().any(|job| job.name == name) {
            return Err(Error::invalid(format!("there is already a job named `{name}`")));
        }
        let destination = destination.into_destination().map_err(|error| blame(&name, error))?;
        self.jobs.push(Job { name, rows, destination, mode });
        Ok(())
    }

    /// What each job will do.
    pub(super) async fn check_jobs(&self) -> Result<Vec<String>> {
        let (mut plans, mut errors) = (Vec::new(), Vec::new());
        for job in &self.jobs {
            match job.check(!self.flows.is_empty()).await {
                Ok(plan) => plans.push(plan),
                Err(error) => errors.push(blame(&job.name, error)),
            }
        }
        Error::all(errors).map(|()| plans)
    }

    /// Stops at the first that fails. `stop` aborts the one that is running.
    pub(super) async fn run_jobs(&self, options: RunOptions, stop: impl Future<Output = ()>) -> Result<()> {
        if self.jobs.is_empty() {
            return Ok(());
        }
        self.check_before_jobs(options).await?;
        let mut stop = std::pin::pin!(stop);
        for Job { name, rows, destination, mode } in &self.jobs {
            let (started, target) = (Instant::now(), mask(destination.describe()));
            let written = rows.write_until(&**destination, *mode, &mut stop).await;
            (self.announce_job)(match written.map_err(|error| blame(name, error))? {
                Written::Rows(rows) => format!("{name}: wrote {rows} rows to {target} in {:.2?}", started.elapsed()),
                Written::Ignored => format!("{name}: {target} exists, and is left as it is"),
            });
        }
        Ok(())
    }
}

impl Job {
    async fn check(&self, is_beside_flows: bool) -> Result<String> {
        let Self { name, rows, destination, mode } = self;
        if is_beside_flows && *mode != SaveMode::Ignore {
            return Err(Error::invalid("it would run again at each restart of the flows")
                .with_help("set `mode` to `ignore`, so that it runs once, or move it to a pipeline of its own")
                .for_option("mode"));
        }
        destination.check(&rows.schema(), *mode).await?;
        let manner = match mode {
            SaveMode::ErrorIfExists => "creates",
            SaveMode::Append => "appends to",
            SaveMode::Overwrite => "overwrites",
            SaveMode::Ignore => "creates, unless it exists,",
        };
        let steps = format!("{rows:?}").replace('\n', "\n  ");
        Ok(mask(format!("job `{name}` {manner} {}\n  {steps}", destination.describe())))
    }
}

fn blame(job: &str, error: Error) -> Error {
    error.context(format!("job `{job}`"))
}
