//! One run: start an engine, time it, check what it wrote, and clear up.

mod drain;
mod latency;
mod running;
mod waiting;

use anyhow::{Context, Result, anyhow};
use swiftwater_tests::{Folder, unique};

use self::running::Running;
use crate::engine::{self, Binaries, Engine, Places};
use crate::input::{Input, Load, PARTITIONS, PRIMER};
use crate::options::Test;
use crate::output::{Output, Table, Topic};
use crate::report::{Figures, Outcome, Verdict};
use crate::servers::Servers;
use crate::workload::{Target, Workload, windows};
use crate::yardsticks::Tuning;

#[derive(Clone, Copy)]
pub enum Pace {
    /// All the input is there from the start.
    Drain { rows: u64 },
    /// The input comes at `rate` a second. The first `warm_up` seconds do not count.
    Steady { rate: u64, warm_up: u64, seconds: u64 },
    /// A backlog whose output is too sparse to show progress. It is timed whole, less a shorter one.
    Whole { rows: u64 },
    /// A few rows, each of which sets a timer.
    Timers,
    /// A few rows, and then nothing.
    Idle,
    /// A backlog, with the table locked for a while.
    Blocked { rows: u64 },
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
    pub async fn measure(&self, servers: &Servers, binaries: &Binaries) -> Result<Outcome> {
        let (figures, verdict) = match self.pace {
            Pace::Whole { rows } => self.less_a_third(rows, servers, binaries).await?,
            _ => self.once(servers, binaries).await?,
        };
        let (test, load) = match self.pace {
            Pace::Drain { rows } | Pace::Whole { rows } => (Test::Drain, rows),
            Pace::Steady { rate, .. } => (Test::Latency, rate),
            Pace::Timers => (Test::Timers, self.payments()),
            Pace::Idle => (Test::Idle, self.payments()),
            Pace::Blocked { rows } => (Test::Blocked, rows),
        };
        let engine = self.tuning.map_or(self.engine.to_string(), |tuning| format!("{} {tuning}", self.engine));
        Ok(Outcome { test, workload: self.workload.name.into(), engine, load, figures, verdict })
    }

    /// Start-up, JIT compilation and the wait for the last watermark are in both runs, so they cancel.
    async fn less_a_third(&self, rows: u64, servers: &Servers, binaries: &Binaries) -> Result<(Figures, Verdict)> {
        let third = windows::a_third(rows);
        let short = Self { pace: Pace::Whole { rows: third }, ..*self }.once(servers, binaries).await?;
        if short.1 != Verdict::Right {
            return Ok(short);
        }
        let long = self.once(servers, binaries).await?;
        if long.1 != Verdict::Right {
            return Ok(long);
        }
        Ok(match drain::difference((third, &short.0), (rows, &long.0)) {
            Some(figures) => (figures, Verdict::Right),
            None => (Figures::default(), Verdict::Failed("the backlog is too small to time".into())),
        })
    }

    async fn once(&self, servers: &Servers, binaries: &Binaries) -> Result<(Figures, Verdict)> {
        let (is_steady, backlog) = (matches!(self.pace, Pace::Steady { .. }), Input::backlog(self.payments()));
        let input =
            if is_steady { servers.broker.topic(PARTITIONS).await } else { servers.backlog(backlog.rows).await? };
        let places = Places { servers, input: &input, output: &unique("out"), folder: Folder::new("run") };
        let (mut command, mut figures) = (engine::command(self, &places, binaries)?, Figures::default());
        let mut start = || Running::start(&mut command);
        let (judged, upserts) = match self.workload.target {
            Target::Topic => {
                let topic = Topic::create(&servers.broker, places.output, self.workload, backlog.rows).await?;
                let judged = match self.pace {
                    Pace::Timers => waiting::timers(start(), &topic, &backlog, &mut figures).await,
                    Pace::Idle => waiting::idle(start(), &topic, &backlog, &mut figures).await,
                    _ => self.time(start, &topic, &places, &mut figures).await,
                };
                (judged, topic.remove().await?)
            }
            Target::Table => {
                let url = servers.database_url.as_deref().context("no database")?;
                let table = Table::create(url, places.output, self.workload, backlog.rows).await?;
                let judged = match self.pace {
                    Pace::Blocked { .. } => waiting::blocked(start(), &table, &backlog, &mut figures).await,
                    _ => self.time(start, &table, &places, &mut figures).await,
                };
                (judged, table.remove().await?)
            }
        };
        if is_steady {
            servers.broker.delete_topic(&input).await;
        }
        // A writer may fold several of a user's payments into one upsert.
        let upserts_a_row = upserts.map(|upserts| upserts as f64 / backlog.rows as f64);
        figures.upserts_per_s = figures.rows_per_s.zip(upserts_a_row).map(|(rate, share)| rate * share);
        Ok((figures, judged.unwrap_or_else(|error| Verdict::Failed(format!("{error:#}")))))
    }

    /// The tests that suit any output.
    async fn time(
        &self,
        start: impl FnOnce() -> Running,
        output: &impl Output,
        places: &Places<'_>,
        figures: &mut Figures,
    ) -> Result<Verdict> {
        match self.pace {
            Pace::Drain { rows } => drain::measure(start(), output, &Input::backlog(rows), figures).await,
            Pace::Whole { rows } => drain::measure_whole(start(), output, &Input::backlog(rows), figures).await,
            Pace::Steady { rate, warm_up, .. } => {
                let load = Load::prime(&places.servers.broker, places.input)?;
                let test = latency::Test { places, load, rows: self.payments(), rate, warm_up };
                test.measure(start(), output, figures).await
            }
            Pace::Timers | Pace::Idle | Pace::Blocked { .. } => Err(anyhow!("this test needs another kind of output")),
        }
    }

    fn payments(&self) -> u64 {
        match self.pace {
            Pace::Drain { rows } | Pace::Whole { rows } | Pace::Blocked { rows } => rows,
            Pace::Steady { rate, warm_up, seconds } => PRIMER + rate * (warm_up + seconds),
            Pace::Timers => waiting::TIMERS,
            Pace::Idle => PRIMER,
        }
    }
}
