//! One run: start an engine, time it, check what it wrote, and clear up.

mod drain;
mod latency;
mod live;
mod recovery;
mod reported;
mod run;
mod running;
mod soak;
mod spill;
mod steady;
mod waiting;
mod watcher;

use anyhow::{Context, Result, anyhow};
pub use run::{Pace, Run, Schedule, Setting};
pub use spill::Spill;
use swiftwater_tests::unique;

use self::live::Live;
use self::running::Running;
use self::watcher::watched;
use crate::engine::{self, Binaries, Engine, Places};
use crate::input::Load;
use crate::options::Test;
use crate::output::{Output, Table, Topic};
use crate::report::{Figures, Outcome, Verdict};
use crate::servers::Servers;
use crate::workload::{Target, windows};

impl Run {
    /// An error is the harness's own. What goes wrong with the engine is in the outcome's verdict.
    pub async fn measure(&self, servers: &Servers, binaries: &Binaries) -> Result<Outcome> {
        let (figures, verdict) = match self.pace {
            Pace::Whole { rows } => self.less_a_third(rows, servers, binaries).await?,
            _ => self.once(servers, binaries).await?,
        };
        Ok(self.outcome(figures, verdict))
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
        let (waiting, output) = (self.waiting(), unique("out"));
        let input = if self.pace.schedule().is_some() {
            let topic = servers.broker.topic(waiting.shape.partitions).await;
            Load::preload(&servers.broker, &topic, &waiting)?;
            topic
        } else {
            servers.backlog(&waiting).await?
        };
        let places = Places::new(servers, self.setting, &input, &output)?;
        let (command, mut figures) = (engine::command(self, &places, binaries)?, Figures::default());
        let judged = match self.workload.target {
            Target::Topic => {
                let transactional = matches!(self.setting, Setting::ExactlyOnce { .. });
                let topic = Topic::create(&servers.broker, &output, self.workload, &waiting, transactional).await?;
                let test = self.with_topic(Running::start(command), &topic, &places, &mut figures);
                let judged = match self.engine {
                    Engine::SwiftwaterWatched => watched(&places.dashboard, test).await,
                    _ => test.await,
                };
                topic.remove().await?;
                judged
            }
            Target::Table => {
                let url = servers.database_url.as_deref().context("no database")?;
                let table = Table::create(url, &output, self.workload, waiting.rows).await?;
                let judged = match self.pace {
                    Pace::Blocked { .. } => {
                        waiting::blocked(Running::start(command), &table, &waiting, &mut figures).await
                    }
                    _ => self.with_any(Running::start(command), &table, &places, &mut figures).await,
                };
                // A writer may fold several of a user's payments into one upsert.
                let upserts_a_row = table.remove().await?.map(|upserts| upserts as f64 / waiting.rows as f64);
                figures.upserts_per_s = figures.rows_per_s.zip(upserts_a_row).map(|(rate, share)| rate * share);
                judged
            }
        };
        if self.pace.schedule().is_some() {
            servers.broker.delete_topic(&input).await;
        }
        Ok((figures, judged.unwrap_or_else(|error| Verdict::Failed(format!("{error:#}")))))
    }

    /// The tests that need a topic.
    async fn with_topic(
        &self,
        engine: Running,
        topic: &Topic,
        places: &Places<'_>,
        figures: &mut Figures,
    ) -> Result<Verdict> {
        let live = |schedule| Live::new(places, topic, self.waiting(), schedule);
        match (self.pace, self.test) {
            (Pace::Timers, _) => waiting::timers(engine, topic, &self.waiting(), figures).await,
            (Pace::Idle, _) => waiting::idle(engine, topic, &self.waiting(), figures).await,
            (Pace::Live(schedule), Test::ExactlyOnce) => latency::exactly_once(engine, live(schedule)?, figures).await,
            (Pace::Live(schedule), Test::Recovery) => recovery::measure(engine, live(schedule)?, figures).await,
            (Pace::Live(schedule), Test::Soak) => soak::measure(engine, live(schedule)?, figures).await,
            (Pace::Live(schedule), Test::Steady) => steady::measure(engine, live(schedule)?, figures).await,
            _ => self.with_any(engine, topic, places, figures).await,
        }
    }

    /// The tests that suit any output.
    async fn with_any(
        &self,
        engine: Running,
        output: &impl Output,
        places: &Places<'_>,
        figures: &mut Figures,
    ) -> Result<Verdict> {
        let waiting = self.waiting();
        match self.pace {
            Pace::Drain { .. } => drain::measure(engine, output, &waiting, figures).await,
            Pace::Whole { .. } => drain::measure_whole(engine, output, &waiting, figures).await,
            Pace::Live(schedule) => {
                latency::measure(engine, &mut Live::new(places, output, waiting, schedule)?, figures).await
            }
            Pace::Timers | Pace::Idle | Pace::Blocked { .. } => Err(anyhow!("this test needs another kind of output")),
        }
    }
}
