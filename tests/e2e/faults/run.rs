//! One process of a lane, which takes orders to signal itself at a named step.

use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;

use swiftwater_tests::{Process, Signal};

use super::steps::{STEPS, Step};

/// A signal that does nothing, for an order that only tells when its step has come.
pub const GO_ON: Signal = Signal::SIGURG;

pub struct Run {
    pub process: Process,
    orders: PathBuf,
}

impl Run {
    /// Returns when the process has obeyed its first order. `orders` is a folder that does not exist yet.
    pub async fn start(mut command: Command, orders: PathBuf, step: Step, signal: Signal) -> Self {
        std::fs::create_dir(&orders).unwrap();
        symlink(signal.as_str(), orders.join(step.name)).unwrap();
        command.env("FAULT_ORDERS", &orders).env("FAULT_STEPS", STEPS.map(|step| step.name).join(","));
        let mut run = Self { process: Process::spawn(&mut command), orders };
        run.await_obedience(step).await;
        run
    }

    /// Returns when the process has obeyed.
    pub async fn order(&mut self, step: Step, signal: Signal) {
        symlink(signal.as_str(), self.orders.join(step.name)).unwrap();
        self.await_obedience(step).await;
    }

    async fn await_obedience(&mut self, step: Step) {
        let order = self.orders.join(step.name);
        self.process.wait_until(step.name, async |_| !order.is_symlink()).await;
    }

    /// Fails if it has ended by itself.
    pub async fn await_death(mut self) {
        let status = self.process.wait().await;
        assert_eq!(status.signal(), Some(Signal::SIGKILL as i32), "it ended by itself:\n{}", self.process.stderr());
    }

    /// Tells whether the process logs `text` from now on.
    pub fn watch_for(&self, text: &'static str) -> impl Fn(&Process) -> bool + use<> {
        let before = self.process.stderr().matches(text).count();
        move |process| process.stderr().matches(text).count() > before
    }
}
