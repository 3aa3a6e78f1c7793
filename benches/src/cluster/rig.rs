//! Two topics, the processes between them, and their load.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rdkafka::{Message, Offset};
use serde::Deserialize;
use serde_json::Value;
use swiftwater_tests::{Broker, Folder, PATIENCE, Process, free_port, unique};

use crate::input::{Input, Load, PRIMER, Shape, User, now_us};
use crate::output::reader;
use crate::usage::cpu_us;

const PIPELINE: &str = r#"
name = "${NAME}"
storage = "checkpoints"
[sources.payments]
format = "kafka"
kafka.bootstrap.servers = "${BROKERS}"
subscribe = "${IN}"
startingOffsets = "earliest"
valueFormat = "json"
schema = "user_id STRING, amount BIGINT, sent_us BIGINT"
[sinks.totals]
format = "kafka"
kafka.bootstrap.servers = "${BROKERS}"
topic = "${OUT}"
valueFormat = "json"
keyColumn = "user_id"
# more options
[flows.totals]
target = "totals"
sql = "SELECT user_id, count(*) AS n, sum(amount) AS total, max(sent_us) AS sent_us FROM payments GROUP BY user_id"
"#;

#[derive(Deserialize)]
struct Total<'a> {
    user_id: &'a str,
    n: u64,
    sent_us: u64,
}

/// A cluster has a copy for each partition.
#[derive(Clone, Copy, PartialEq)]
pub enum Deployment {
    OneProcess,
    /// A cluster whose sink writes as one process does, so that the shuffle is all that differs.
    Unfenced,
    Cluster,
}

pub struct Rig {
    broker: Broker,
    output: String,
    load: Load,
    /// All that has been sent or planned.
    input: Input,
    /// Each with the port of its dashboard.
    processes: Vec<(Process, u16)>,
    _folder: Folder,
}

impl Rig {
    /// Returns once each process has a share, and rows have come through.
    pub async fn start(broker: &Broker, shape: &'static Shape, deployment: Deployment) -> Result<Self> {
        let copies = (deployment != Deployment::OneProcess).then_some(shape.partitions);
        let options = if deployment == Deployment::Unfenced { "fencing = false" } else { "" };
        let pipeline = PIPELINE.replace("# more options", options);
        let (topic, output) = tokio::join!(broker.topic(shape.partitions), broker.topic(shape.partitions));
        let (folder, name) = (Folder::new("cluster"), unique("bench"));
        let (file, program) = (folder.write("totals.toml", &pipeline), crate::beside_harness("swiftwater")?);
        let start = |_| {
            let (mut command, port) = (Command::new(&program), free_port());
            command.arg("run").arg(&file).args(["--listen", &port.to_string()]).args(copies.map(|_| "--cluster"));
            command.envs([("NAME", &*name), ("BROKERS", broker.brokers()), ("IN", &topic), ("OUT", &output)]);
            (Process::spawn(command.env_remove("SWIFTWATER_TOKEN")), port)
        };
        let mut processes: Vec<_> = (0..copies.unwrap_or(1)).map(start).collect();
        let tasks = if copies.is_some() { 2 } else { 1 };
        await_shares(&mut processes, tasks).await?;
        let (load, input) = (Load::connect(broker, &topic, shape)?, Input::primer(shape, PRIMER));
        Load::preload(broker, &topic, &input)?;
        let rig = Self { broker: broker.clone(), output, load, input, processes, _folder: folder };
        rig.await_output(PRIMER).await?;
        Ok(rig)
    }

    pub fn plan(&mut self, rate: u64, seconds: u64) -> Input {
        self.input = self.input.then(rate, seconds);
        self.input
    }

    /// Sends rows without timing them. Returns each process's microseconds of CPU a row.
    pub async fn flood(&mut self, rate: u64, rows: u64) -> Result<Vec<f64>> {
        self.input = Input { rows: self.input.rows + rows, ..self.input.then(rate, 0) };
        let (before, written) = (self.cpu_us()?, self.written().await);
        self.load.pace(self.input).await?;
        self.await_output(written + rows).await?;
        self.cpu_a_row_since(&before, self.input)
    }

    /// When each row was due, and when its total was first seen. Fails if a total has counted a row twice, or not at all.
    pub async fn send_and_watch(&self, input: Input) -> Result<Vec<(u64, u64)>> {
        let ends = (0..).zip(self.broker.end_offsets(&self.output).await.into_iter().map(Offset::Offset));
        let consumer = reader(&self.broker, &self.output, ends)?;
        let watch = tokio::task::spawn_blocking(move || {
            let mut rows = vec![None; (input.rows - input.primer) as usize];
            let mut awaited = rows.len();
            while awaited > 0 {
                let message = consumer.poll(PATIENCE).context("some totals never came")??;
                let total: Total = serde_json::from_slice(message.payload().unwrap_or_default())?;
                let user = User::named(total.user_id, input.shape).context("a total of no user")?;
                let payment = input.shape.payment_of(user, total.n);
                // A replay may repeat the totals of an earlier load.
                let Some(index) = payment.id.checked_sub(input.primer) else { continue };
                let row = rows.get_mut(index as usize).filter(|_| total.sent_us == input.sent_us(payment));
                let row = row.with_context(|| format!("the count of {} is wrong at {}", total.user_id, total.n))?;
                awaited -= usize::from(row.is_none());
                row.get_or_insert((total.sent_us, now_us()));
            }
            Ok(rows.into_iter().flatten().collect())
        });
        self.load.pace(input).await?;
        watch.await?
    }

    pub fn cpu_us(&self) -> Result<Vec<f64>> {
        self.processes.iter().map(|(process, _)| cpu_us(process.id())).collect()
    }

    pub fn cpu_a_row_since(&self, before: &[f64], input: Input) -> Result<Vec<f64>> {
        let rows = (input.rows - input.primer) as f64;
        Ok(self.cpu_us()?.iter().zip(before).map(|(now, before)| (now - before) / rows).collect())
    }

    /// What each copy says it has read from the source, and written to the sink.
    pub async fn rows_of_each(&self) -> Result<Vec<[u64; 2]>> {
        let mut rows = Vec::new();
        for (_, port) in &self.processes {
            let tasks = flows(*port).await?;
            rows.push([(1, "read"), (2, "written")].map(|(part, count)| {
                let of_part = tasks.iter().filter(|task| task["progress"]["task"]["part"] == part);
                of_part.filter_map(|task| task["rows"][count].as_u64()).sum()
            }));
        }
        Ok(rows)
    }

    pub fn take_process(&mut self) -> Process {
        self.processes.remove(0).0
    }

    async fn written(&self) -> u64 {
        self.broker.end_offsets(&self.output).await.iter().sum::<i64>() as u64
    }

    async fn await_output(&self, rows: u64) -> Result<()> {
        let started = Instant::now();
        while self.written().await < rows {
            let logs = || self.processes.iter().map(|(process, _)| process.output()).collect::<String>();
            ensure!(started.elapsed() < PATIENCE, "the output stayed short:\n{}", logs());
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }
}

/// Waits until each process runs this many tasks.
async fn await_shares(processes: &mut [(Process, u16)], tasks: usize) -> Result<()> {
    let started = Instant::now();
    loop {
        let mut ready = 0;
        for (process, port) in &mut *processes {
            let is_well = process.exit_status().is_none() && started.elapsed() < PATIENCE;
            ready += usize::from(flows(*port).await.is_ok_and(|all| all.len() == tasks));
            ensure!(is_well, "a copy got no share:\n{}", process.output());
        }
        if ready == processes.len() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn flows(port: u16) -> Result<Vec<Value>> {
    let client = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build()?;
    let mut board: Value = client.get(format!("http://127.0.0.1:{port}/api/flows")).send().await?.json().await?;
    Ok(serde_json::from_value(board["flows"].take())?)
}
