//! State on disk through the command line: kills, files too large for one request, and disks that fail.

use std::path::PathBuf;
use std::process::Command;

use swiftwater_tests::{Folder, Process, S3_BUCKET, Signal, SmallDisk, s3, s3_environment, unique};

use crate::cli::{assert_has, failure, json_lines, swiftwater};

const SPILL_DIR: &str = "SWIFTWATER_SPILL_DIR";

/// Values count from 0 and the keys come round in turn, so each row of output can be checked by itself.
struct Job {
    folder: Folder,
    keys: i64,
    /// Goes before each key.
    padding: usize,
}

impl Job {
    fn new(keys: i64, padding: usize) -> Self {
        Self { folder: Folder::new("spill"), keys, padding }
    }

    fn command(&self, storage: &str, settings: &str) -> Command {
        let Self { folder, keys, padding } = self;
        let file = format!(
            "{storage}
            sources.ticks = {{ format = 'rate', rowsPerSecond = {keys} }}
            sinks.out.format = 'console'
            [flows.count]
            target = 'out'
            stateMemory = '40 kB'
            {settings}
            sql = '''SELECT count(*) AS n, min(value) AS first, max(value) AS last FROM ticks
                GROUP BY concat(repeat('x', {padding}), value % {keys})'''"
        );
        let mut command = swiftwater(folder, &["run"]);
        command.arg(folder.write("p.toml", file)).arg("--progress").arg(folder.path().join("progress.jsonl"));
        command.env(SPILL_DIR, self.spill_dir());
        command
    }

    fn spill_dir(&self) -> PathBuf {
        self.folder.path().join("spill")
    }

    fn stores(&self) -> Vec<PathBuf> {
        self.spill_dir().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// Returns once some key has had `rows` rows.
    async fn start(command: &mut Command, rows: i64) -> Process {
        let mut run = Process::spawn(command);
        let is_enough = |line: &str| json_lines(line).iter().any(|row| row["n"].as_i64() >= Some(rows));
        run.wait_until("rows", async |run| run.stdout().split_inclusive('\n').rev().take(2).any(is_enough)).await;
        run
    }

    /// Checks every row, and gives the first value that the run read.
    fn check(&self, run: &Process) -> i64 {
        let rows = json_lines(&run.stdout());
        let values = rows.iter().map(|row| {
            let last = row["last"].as_i64().unwrap();
            assert!(row["n"] == last / self.keys + 1 && row["first"] == last % self.keys, "{row}");
            last
        });
        values.min().unwrap()
    }
}

#[tokio::test]
async fn totals_are_exact_after_kills_at_any_parallelism_and_nothing_stays_on_disk() {
    let job = Job::new(3000, 0);
    let command = |actors| job.command("storage = 'saved'", &format!("interval = '100 ms'\nparallelism = {actors}"));
    let mut abandoned = Vec::new();
    for (rows, actors) in [(2, 2), (3, 1), (4, 3)] {
        let mut run = Job::start(&mut command(actors), rows).await;
        run.kill();
        job.check(&run);
        let stores = job.stores();
        assert!(!stores.is_empty() && stores.iter().all(|store| !abandoned.contains(store)), "{stores:?}");
        abandoned = stores;
    }
    let mut run = Job::start(&mut command(2), 5).await;
    assert!(run.stop(Signal::SIGTERM).await.success(), "{}", run.stderr());
    assert!(job.check(&run) > 0, "it went on from a checkpoint");
    assert_eq!(job.stores(), [] as [PathBuf; 0]);

    let reports = json_lines(&std::fs::read_to_string(job.folder.path().join("progress.jsonl")).unwrap());
    let state = &reports.last().unwrap()["stateOperators"][0];
    assert_eq!(state["numRowsTotal"], 3000);
    assert!(state["numRowsOnDisk"].as_u64() > Some(2000) && state["diskUsedBytes"].as_u64() > Some(0), "{state}");
}

/// The keys are also longer than the store's names, and differ only at their ends.
#[tokio::test]
async fn a_state_file_of_several_parts_reaches_a_bucket_and_comes_back() {
    let (job, s3) = (Job::new(260, 70_000), s3().await);
    let storage = format!("storage = 's3://{S3_BUCKET}/{}'", unique("large"));
    let mut starts = Vec::new();
    for rows in [2, 3] {
        let mut command = job.command(&storage, "interval = '1 hour'");
        let mut run = Job::start(command.envs(s3_environment(s3.port())), rows).await;
        assert!(run.stop(Signal::SIGTERM).await.success(), "{}", run.stderr());
        starts.push(job.check(&run));
    }
    assert!(starts[1] > job.keys, "{starts:?}");
}

#[tokio::test]
async fn a_disk_that_is_full_or_unwritable_stops_the_flow_with_its_cause() {
    let (job, disk) = (Job::new(3000, 0), SmallDisk::new().await);
    disk.fill();
    let full = failure(disk.inside(&job.command("", "")).env(SPILL_DIR, disk.path())).await;
    let not_a_folder = job.folder.write("file", "").join("spill");
    // One key never spills, so this is told at the start.
    let unwritable = failure(Job::new(1, 0).command("", "").env(SPILL_DIR, not_a_folder)).await;
    for (error, cause) in [(full, "space left"), (unwritable, "directory")] {
        ["cannot keep state on disk", cause, SPILL_DIR].iter().for_each(|part| assert_has(&error, part));
    }
}
