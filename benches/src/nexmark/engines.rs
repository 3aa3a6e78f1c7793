//! Running one query over one backlog, to its end.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use swiftwater_tests::Folder;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

use super::query::{self, Query};
use crate::engine::peers;
use crate::{in_repository, usage};

/// A job that takes longer is stuck.
const STUCK: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Engine {
    Swiftwater,
    Flink,
}

pub struct Job<'a> {
    pub query: &'a Query,
    pub input: &'a str,
    pub output: &'a str,
}

/// What a job took, with its start and its last checkpoint.
#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub cpu_us: f64,
}

pub enum Runner {
    Swiftwater(Swiftwater),
    Flink(Box<Flink>),
}

/// What all jobs share.
#[derive(Clone)]
pub struct Setting {
    pub brokers: String,
    pub side_input: PathBuf,
    pub swiftwater: PathBuf,
}

impl Setting {
    fn command(&self, program: &Path, folder: &Folder) -> Command {
        let mut command = Command::new(program);
        command.env("BROKERS", &self.brokers).env("SIDE_INPUT", &self.side_input);
        command.env("STORAGE", folder.path().join("storage")).env("TMPDIR", folder.path()).kill_on_drop(true);
        command
    }
}

impl Runner {
    pub fn start(engine: Engine, setting: &Setting) -> Result<Self> {
        Ok(match engine {
            Engine::Swiftwater => {
                let binary = &setting.swiftwater;
                ensure!(binary.is_file(), "{} does not exist; build it, or pass --swiftwater", binary.display());
                Self::Swiftwater(Swiftwater(setting.clone()))
            }
            Engine::Flink => Self::Flink(Box::new(Flink::start(setting)?)),
        })
    }

    /// The outer error ends the benchmark. The inner one is the job's own.
    pub async fn run(&mut self, job: &Job<'_>) -> Result<Result<Cost>> {
        let run = async {
            match self {
                Self::Swiftwater(swiftwater) => Ok(swiftwater.run(job).await),
                Self::Flink(flink) => flink.run(job).await,
            }
        };
        timeout(STUCK, run).await.with_context(|| format!("{} did not end", job.query.name))?
    }
}

/// A new process for each job, on default settings.
pub struct Swiftwater(Setting);

impl Swiftwater {
    async fn run(&self, job: &Job<'_>) -> Result<Cost> {
        let (query, folder) = (job.query, Folder::new("nexmark"));
        let mut command = self.0.command(&self.0.swiftwater, &folder);
        command.arg("run").arg(in_repository("benches/nexmark/swiftwater.toml")).arg("--available-now");
        let (target, columns) = match &query.key[..] {
            [] => ("rows", "*".into()),
            key => ("keyed_rows", format!("to_json(struct({})) AS key, to_json(struct(*)) AS value", key.join(", "))),
        };
        command.env("IN", job.input).env("OUT", job.output).env("QUERY", &query.sql);
        command.env("TARGET", target).env("SELECTED", columns);
        command.env("OUTPUT_MODE", if query.updates { "update" } else { "append" });

        let (launched, cpu_before_us) = (Instant::now(), ended_children_cpu_us()?);
        let output = command.output().await?;
        ensure!(output.status.success(), "{}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
        Ok(Cost { seconds: launched.elapsed().as_secs_f64(), cpu_us: ended_children_cpu_us()? - cpu_before_us })
    }
}

/// `/proc` forgets a process that has ended, but its parent's account does not.
fn ended_children_cpu_us() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64)
}

/// One JVM for all jobs. `FlinkSqlPeer.java` says how it is spoken to.
pub struct Flink {
    jvm: Child,
    replies: Lines<BufReader<ChildStdout>>,
    brokers: String,
    folder: Folder,
}

impl Flink {
    fn start(setting: &Setting) -> Result<Self> {
        peers::build("flink-sql")?;
        let folder = Folder::new("flink");
        let mut command = setting.command(&peers::script(), &folder);
        // Otherwise the heap would shrink between jobs, and each would pay to grow it again.
        command.arg("flink-sql").env("HEAP", "-Xms2g -Xmx2g");
        let mut jvm = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(jvm.stdout.take().context("no pipe from Flink")?).lines();
        Ok(Self { jvm, replies, brokers: setting.brokers.clone(), folder })
    }

    async fn run(&mut self, job: &Job<'_>) -> Result<Result<Cost>> {
        let tables = query::read("flink.sql", &[("BROKERS", &self.brokers), ("IN", job.input)])?;
        let script = self.folder.write("job.sql", tables + job.query.flink_sql());
        let line = [&[script.display().to_string(), job.output.into()], &job.query.key[..]].concat().join("\t") + "\n";
        self.jvm.stdin.as_mut().context("no pipe to Flink")?.write_all(line.as_bytes()).await?;

        let pid = self.jvm.id().context("Flink has ended")?;
        let (mut started, mut cost) = ((Instant::now(), 0.0), Err(anyhow!("Flink gave no result")));
        while let Some(reply) = self.replies.next_line().await? {
            match &reply[..] {
                "started" => started = (Instant::now(), usage::cpu_us(pid)?),
                "finished" => {
                    cost = Ok(Cost {
                        seconds: started.0.elapsed().as_secs_f64(),
                        cpu_us: usage::cpu_us(pid)? - started.1,
                    });
                }
                "ready" => return Ok(cost),
                _ => match reply.strip_prefix("failed: ") {
                    Some(cause) => cost = Err(anyhow!("{cause}")),
                    None => eprintln!("{reply}"),
                },
            }
        }
        bail!("Flink has ended")
    }
}
