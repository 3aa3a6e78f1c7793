//! One run: start an engine, time it, check what it wrote, and clear up.

mod drain;
mod latency;
mod running;

use std::path::Path;

use anyhow::{Context, Result};
use swiftwater_tests::{Folder, unique};

use self::running::Running;
use crate::engine::{self, Engine, Places};
use crate::input::{Input, Load, PARTITIONS, PRIMER};
use crate::options::Test;
use crate::output::{Output, Table, Topic};
use crate::report::{Figures, Outcome, Verdict};
use crate::servers::Servers;
use crate::workload::{Target, Workload};
use crate::yardsticks::Tuning;

#[derive(Clone, Copy)]
pub enum Pace {
    /// All the input is there from the start.
    Drain { rows: u64 },
    /// The input comes at `rate` a second. The first `warm_up` seconds do not count.
    Steady { rate: u64, warm_up: u64, seconds: u64 },
}

pub struct Run {
    pub engine: Engine,
    /// For the bare client's drains.
    pub tuning: Option<Tuning>,
    pub workload: &'static Workload,
    pub pace: Pace,
}

impl Run {
    /// An error is the harness's own. What goes wrong with the engine is in the outcome's verdict.
    pub async fn measure(&self, servers: &Servers, swiftwater: Option<&Path>) -> Result<Outcome> {
        let input = match self.pace {
            Pace::Drain { rows } => servers.backlog(rows).await?,
            Pace::Steady { .. } => servers.broker.topic(PARTITIONS).await,
        };
        let places = Places { servers, input: &input, output: &unique("out"), folder: Folder::new("run") };
        let (figures, verdict) = match self.workload.target {
            Target::Topic => {
                let topic = Topic::create(&servers.broker, places.output, self.workload, self.payments()).await?;
                self.measure_at(topic, &places, swiftwater).await?
            }
            Target::Table => {
                let url = servers.database_url.as_deref().context("no database")?;
                let table = Table::create(url, places.output, self.workload, self.payments()).await?;
                self.measure_at(table, &places, swiftwater).await?
            }
        };
        let (test, load) = match self.pace {
            Pace::Drain { rows } => (Test::Drain, rows),
            Pace::Steady { rate, .. } => {
                servers.broker.delete_topic(&input).await;
                (Test::Latency, rate)
            }
        };
        let engine = self.tuning.map_or(self.engine.to_string(), |tuning| format!("{} {tuning}", self.engine));
        Ok(Outcome { test, workload: self.workload.name.into(), engine, load, figures, verdict })
    }

    async fn measure_at(
        &self,
        output: impl Output,
        places: &Places<'_>,
        swiftwater: Option<&Path>,
    ) -> Result<(Figures, Verdict)> {
        let mut command = engine::command(self, places, swiftwater)?;
        let mut figures = Figures::default();
        let judged = match self.pace {
            Pace::Drain { rows } => {
                drain::measure(Running::start(&mut command), &output, &Input::backlog(rows), &mut figures).await
            }
            Pace::Steady { rate, warm_up, .. } => {
                let load = Load::prime(&places.servers.broker, places.input)?;
                let test = latency::Test { places, load, rows: self.payments(), rate, warm_up };
                test.measure(Running::start(&mut command), &output, &mut figures).await
            }
        };
        // A writer may fold several of a user's payments into one upsert.
        let upserts_a_row = output.remove().await?.map(|upserts| upserts as f64 / self.payments() as f64);
        figures.upserts_per_s = figures.rows_per_s.zip(upserts_a_row).map(|(rate, share)| rate * share);
        Ok((figures, judged.unwrap_or_else(|error| Verdict::Failed(format!("{error:#}")))))
    }

    fn payments(&self) -> u64 {
        match self.pace {
            Pace::Drain { rows } => rows,
            Pace::Steady { rate, warm_up, seconds } => PRIMER + rate * (warm_up + seconds),
        }
    }
}
