//! Runs one case in each of the ways that must not change its answer.

use anyhow::{Context, Result, bail, ensure};
use swiftwater::prelude::*;
use tempfile::TempDir;

use super::case::Case;
use super::data::{DATA, DataSet, batch_answer, sorted_lines};

#[derive(Clone, Copy, Debug)]
struct Schedule {
    rows_a_batch: usize,
    /// One run for each, with an equal share of the rows.
    parallelisms: &'static [usize],
    /// In each run, with an equal share of its rows before each.
    checkpoints: usize,
    state_memory: u64,
}

const STRAIGHT: Schedule =
    Schedule { rows_a_batch: usize::MAX, parallelisms: &[1], checkpoints: 1, state_memory: u64::MAX };
const ROW_BY_ROW: Schedule = Schedule { rows_a_batch: 1, parallelisms: &[2], checkpoints: 4, ..STRAIGHT };
const RESTARTED: Schedule = Schedule { rows_a_batch: 4, parallelisms: &[2, 3], ..STRAIGHT };
const ON_DISK: Schedule = Schedule { parallelisms: &[1, 1], checkpoints: 2, state_memory: 1, ..RESTARTED };

pub async fn check(case: &Case) -> Result<()> {
    let schedules: &[_] =
        if case.get("before").is_some() { &[RESTARTED, ON_DISK] } else { &[STRAIGHT, ROW_BY_ROW, RESTARTED, ON_DISK] };
    if let Some(reason) = case.get("refused") {
        let Err(error) = Run::new(case)?.follow(schedules[0]).await else { bail!("it ran") };
        ensure!(format!("{error:#}").contains(reason), "it was refused with: {error:#}");
        return Ok(());
    }
    for text in case.each("plan") {
        let plan = Run::new(case)?.pipeline(&case.sql, 2, u64::MAX).await?.check().await?;
        ensure!(plan.contains(text), "`{text}` is not in the plan:\n{plan}");
    }
    let expected = batch_answer(case.get("batch").unwrap_or(&case.sql)).await.context("as a batch")?;
    for &schedule in schedules {
        let run = Run::new(case)?;
        run.follow(schedule).await.with_context(|| format!("{schedule:?}"))?;
        let (bad_rows, found) = (run.dead_letters.json_rows(), sorted_lines(&run.sink.batches()));
        ensure!(bad_rows.len() == case.number("bad rows", 0), "{schedule:?} rejected {bad_rows:?}");
        ensure!(found == expected, "{schedule:?} gave\n{}\nand not\n{}", found.join("\n"), expected.join("\n"));
    }
    Ok(())
}

struct Run<'a> {
    case: &'a Case,
    sources: Vec<(&'static DataSet, MemorySource)>,
    partitions: usize,
    sink: MemorySink,
    dead_letters: MemorySink,
    storage: TempDir,
}

impl<'a> Run<'a> {
    fn new(case: &'a Case) -> Result<Self> {
        let partitions = case.number("partitions", 3);
        let streams = DATA.iter().filter(|data| data.is_stream && case.mentions(&data.name));
        let sources =
            streams.map(|data| Ok((data, MemorySource::new(&data.schema, partitions)?))).collect::<Result<_>>()?;
        let sink = match case.get("key") {
            Some(key) => MemorySink::new().keyed(key.split_terminator(',').map(str::trim)),
            None => MemorySink::new(),
        };
        Ok(Self { case, sources, partitions, sink, dead_letters: MemorySink::new(), storage: TempDir::new()? })
    }

    async fn follow(&self, Schedule { rows_a_batch, parallelisms, checkpoints, state_memory }: Schedule) -> Result<()> {
        for (run, &parallelism) in parallelisms.iter().enumerate() {
            let sql = self.case.get("before").filter(|_| run == 0).unwrap_or(&self.case.sql);
            let running = self.pipeline(sql, parallelism, state_memory).await?.start().await?;
            for checkpoint in 0..checkpoints {
                self.push(run * checkpoints + checkpoint, parallelisms.len() * checkpoints, rows_a_batch)?;
                running.process_all_available().await?;
            }
            running.stop().await?;
        }
        Ok(())
    }

    fn push(&self, share: usize, shares: usize, rows_a_batch: usize) -> Result<()> {
        for (DataSet { rows, .. }, source) in &self.sources {
            let (start, end) = (rows.num_rows() * share / shares, rows.num_rows() * (share + 1) / shares);
            for first in (start..end).step_by(rows_a_batch) {
                source.push(first % self.partitions, rows.slice(first, rows_a_batch.min(end - first)))?;
            }
        }
        Ok(())
    }

    async fn pipeline(&self, sql: &str, parallelism: usize, state_memory: u64) -> Result<Pipeline> {
        let mut pipeline = Pipeline::new("cases").storage(&self.storage);
        for (data, source) in &self.sources {
            pipeline.create_view(&data.name, pipeline.read_stream(source.clone())?)?;
        }
        for data in DATA.iter().filter(|data| !data.is_stream) {
            pipeline.create_view(&data.name, pipeline.read(MemoryTable::new([data.rows.clone()])).await?)?;
        }
        pipeline.create_sink("out", self.sink.clone())?;
        pipeline.create_sink("bad", self.dead_letters.clone())?;
        let query = pipeline.sql(sql)?;
        let flow = match self.case.get("mode") {
            Some("append") => pipeline.append_flow("case", "out", query),
            _ => pipeline.update_flow("case", "out", query),
        };
        flow.parallelism(parallelism).state_memory(state_memory).dead_letter("bad");
        Ok(pipeline)
    }
}
