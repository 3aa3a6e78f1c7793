//! Nexmark's queries on Swiftwater and Flink SQL, Kafka to Kafka. `nexmark/README.md` gives the method.
//!
//! First every query runs on a small backlog, and its result is compared with the batch [`answer`]. Then each is timed
//! on a short backlog and a long one. What does not depend on the number of events is in both runs, so it cancels in
//! their difference.

mod answer;
mod engines;
mod events;
mod query;
mod table;
mod topics;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, value_parser};
use swiftwater_tests::{Broker, Folder, Process};

use self::answer::Batch;
use self::engines::{Cost, Engine, Job, Runner, Setting};
use self::query::Query;
use self::table::{Line, Runs};
use self::topics::{Backlog, Written};
use crate::input::PARTITIONS;
use crate::servers::Servers;

#[derive(Args)]
pub struct Nexmark {
    #[arg(long, value_delimiter = ',', default_values = Query::names(), hide_default_value = true)]
    #[arg(value_parser = PossibleValuesParser::new(Query::names()), help = "The queries to run [default: all]")]
    queries: Vec<String>,

    #[arg(long, value_delimiter = ',', default_value = "swiftwater,flink")]
    engines: Vec<Engine>,

    /// Events in the long backlog. The short one has a quarter of them.
    #[arg(long, default_value_t = 1_200_000, value_parser = value_parser!(u64).range(1000..))]
    events: u64,

    /// Events in the backlog whose results are compared with the batch answers.
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u64).range(1000..))]
    checked: u64,

    /// Times that each query is timed. With 0, results are only checked.
    #[arg(long, default_value_t = 1)]
    repeats: u64,

    /// Uses the broker of `serve`, in place of starting one.
    #[arg(long)]
    brokers: Option<String>,

    /// The binary that runs pipeline files [default: the one beside the harness]
    #[arg(long)]
    swiftwater: Option<PathBuf>,
}

impl Nexmark {
    pub async fn run(self) -> Result<()> {
        let queries = self.queries.iter().map(|name| Query::load(name)).collect::<Result<Vec<_>>>()?;
        let (refused, queries): (Vec<_>, Vec<_>) = queries.into_iter().partition(|query| query.refused.is_some());
        let line = |query| Line { query, runs: self.engines.iter().map(|_| Runs::default()).collect() };
        let mut lines: Vec<_> = queries.into_iter().map(line).collect();

        let (servers, folder) = (Servers::open(self.brokers.as_deref(), None, false).await, Folder::new("nexmark"));
        let setting = Setting {
            brokers: servers.broker.brokers().into(),
            side_input: folder.write("side_input.csv", events::side_input()),
            swiftwater: self.swiftwater.unwrap_or(crate::beside_harness("swiftwater")?),
        };
        let runners = self.engines.iter().map(|&engine| Ok((engine, Runner::start(engine, &setting)?)));
        let mut contest = Contest { broker: &servers.broker, runners: runners.collect::<Result<_>>()? };

        eprintln!("Writing the backlogs");
        let small = Backlog::write(contest.broker, self.checked).await?;
        let mut timed = Vec::new();
        for events in [self.events / 4, self.events].into_iter().filter(|_| self.repeats > 0) {
            timed.push(Backlog::write(contest.broker, events).await?);
        }
        let batch = Batch::of(small.events, &setting.side_input).await?;
        for line in &mut lines {
            contest.check(line, &small, &batch).await?;
        }
        if let [short, long] = &timed[..] {
            // Otherwise the disk could still be busy with the backlogs during the first runs.
            Process::run(&mut Command::new("sync")).await;
            contest.warm_up(long).await?;
            for _ in 0..self.repeats {
                for line in &mut lines {
                    contest.time(line, short, long).await?;
                }
            }
        }
        for backlog in timed.iter().chain([&small]) {
            contest.broker.delete_topic(&backlog.topic).await;
        }

        print!("{}", table::table(self.events, &self.engines, &lines, &refused));
        let failures = lines.iter().flat_map(|line| &line.runs).filter(|runs| runs.failed).count();
        ensure!(failures == 0, "{failures} lines of the table failed");
        Ok(())
    }
}

/// The engines take turns at each query, so that they meet the machine in the same mood. An error is the harness's
/// own: what goes wrong with a query is logged, and marks its runs as failed.
struct Contest<'a> {
    broker: &'a Broker,
    runners: Vec<(Engine, Runner)>,
}

impl Contest<'_> {
    async fn check(&mut self, Line { query, runs }: &mut Line, backlog: &Backlog, batch: &Batch) -> Result<()> {
        let answer = batch.answer(query).await.with_context(|| format!("{} as a batch", query.name))?;
        for ((engine, runner), runs) in self.runners.iter_mut().zip(runs) {
            let check = async |written: &Written<'_>| answer.check(&written.rows()?);
            match once(self.broker, runner, query, backlog, check).await? {
                Ok(_) => eprintln!("{} on {engine:?}: right", query.name),
                Err(error) => fail(query, *engine, runs, &error),
            }
        }
        Ok(())
    }

    /// Flink's JVM and the broker's compile their hot paths now, however few queries were chosen.
    async fn warm_up(&mut self, backlog: &Backlog) -> Result<()> {
        let query = Query::load("q0")?;
        for (_, runner) in &mut self.runners {
            once(self.broker, runner, &query, backlog, async |_| Ok(())).await?.context("warming up")?;
        }
        Ok(())
    }

    /// There is no batch answer at this size, but the engines must agree on the number of rows in the result.
    async fn time(&mut self, Line { query, runs }: &mut Line, short: &Backlog, long: &Backlog) -> Result<()> {
        let mut counts = Vec::new();
        for ((engine, runner), runs) in self.runners.iter_mut().zip(&mut *runs).filter(|(_, runs)| !runs.failed) {
            let sizes = async |written: &Written<'_>| Ok((written.count().await?, written.messages().await));
            let first = once(self.broker, runner, query, short, async |_| Ok(())).await?;
            let second = once(self.broker, runner, query, long, sizes).await?;
            match first.and_then(|(less, ())| Ok((less, second?))) {
                Ok((less, (more, (count, messages)))) => {
                    eprintln!("{} on {engine:?}: {:.2} s and {:.2} s", query.name, less.seconds, more.seconds);
                    let events = (long.events - short.events) as f64;
                    if more.seconds > less.seconds && more.cpu_us > less.cpu_us {
                        runs.events_per_s.push(events / (more.seconds - less.seconds));
                        runs.cpu_us_per_event.push((more.cpu_us - less.cpu_us) / events);
                    }
                    runs.messages.push(messages as f64);
                    counts.push(count);
                }
                Err(error) => fail(query, *engine, runs, &error),
            }
        }
        if counts.iter().any(|&count| count != counts[0]) {
            for ((engine, _), runs) in self.runners.iter().zip(runs) {
                fail(query, *engine, runs, &anyhow!("the engines' results have {counts:?} rows"));
            }
        }
        Ok(())
    }
}

/// Runs a query into a topic of its own, which `inspect` sees before it is deleted.
async fn once<T>(
    broker: &Broker,
    runner: &mut Runner,
    query: &Query,
    backlog: &Backlog,
    inspect: impl AsyncFnOnce(&Written<'_>) -> Result<T>,
) -> Result<Result<(Cost, T)>> {
    let written = Written { broker, topic: broker.topic(PARTITIONS).await, query };
    let outcome = match runner.run(&Job { query, input: &backlog.topic, output: &written.topic }).await? {
        Ok(cost) => inspect(&written).await.map(|found| (cost, found)),
        Err(error) => Err(error),
    };
    broker.delete_topic(&written.topic).await;
    Ok(outcome)
}

fn fail(query: &Query, engine: Engine, runs: &mut Runs, error: &anyhow::Error) {
    eprintln!("{} on {engine:?}: FAILED: {error:#}", query.name);
    runs.failed = true;
}
