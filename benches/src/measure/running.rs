//! An engine's process, from launch to end.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use swiftwater_tests::{PATIENCE, Process};

use crate::output::Output;
use crate::usage;

pub struct Running {
    command: Command,
    process: Process,
    pub launched: Instant,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        Self { launched: Instant::now(), process: Process::spawn(&mut command), command }
    }

    /// `kill -9`, and the same command again at once.
    pub fn kill_and_restart(&mut self) -> Result<()> {
        self.ensure_alive()?;
        self.process.kill();
        self.process = Process::spawn(&mut self.command);
        Ok(())
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Waits for the first row, and returns the seconds since the launch.
    pub async fn first_row(&mut self, output: &impl Output) -> Result<f64> {
        while !output.has_begun().await? {
            self.ensure_alive()?;
            ensure!(self.launched.elapsed() < PATIENCE, "wrote nothing\n{}", self.last_words());
            // A hundredth of the wait so far is precise enough, and leaves a starting JVM its CPU.
            tokio::time::sleep((self.launched.elapsed() / 100).max(Duration::from_millis(1))).await;
        }
        Ok(self.launched.elapsed().as_secs_f64())
    }

    pub fn ensure_alive(&mut self) -> Result<()> {
        match self.process.exit_status() {
            Some(status) => bail!("ended early ({status})\n{}", self.last_words()),
            None => Ok(()),
        }
    }

    /// Whether an engine that ends by itself has done so. An end in failure is an error.
    pub fn has_finished(&mut self) -> Result<bool> {
        let status = self.process.exit_status();
        ensure!(status.is_none_or(|status| status.success()), "failed\n{}", self.last_words());
        Ok(status.is_some())
    }

    pub fn cpu_us(&self) -> Result<f64> {
        usage::cpu_us(self.id())
    }

    pub fn resident_mb(&self) -> Result<f64> {
        usage::resident_mb(self.id())
    }

    /// Kills the engine, and returns its peak memory in megabytes.
    pub fn end(mut self) -> Result<f64> {
        self.ensure_alive()?;
        usage::peak_mb(self.id())
    }

    /// The end of what it printed, less the stack frames that would crowd out the cause.
    pub fn last_words(&self) -> String {
        let output = self.process.output();
        let lines: Vec<_> = output.lines().filter(|line| !line.starts_with('\t')).collect();
        lines[lines.len().saturating_sub(15)..].join("\n")
    }
}
