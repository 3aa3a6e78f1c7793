//! Child processes that can be watched and signalled, and that never outlive the test.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

pub use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::folder::Folder;
use crate::guard::Guard;
use crate::wait::Pauses;

/// A running program whose output is kept. It is killed when dropped.
pub struct Process {
    name: String,
    child: Child,
    last_signal: Signal,
    /// Gone once the child is reaped, since its id may then be another's.
    guard: Option<Guard>,
    output: Folder,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_ended_by(command, Signal::SIGKILL)
    }

    /// For a program that needs another signal than `SIGKILL` to take its children and shared memory with it.
    pub(crate) fn spawn_ended_by(command: &mut Command, last_signal: Signal) -> Self {
        let name = command.get_program().to_string_lossy().into_owned();
        let output = Folder::new("output");
        let file = |name| File::create(output.path().join(name)).expect("create an output file");
        let child = command.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr")).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let guard = Guard::new(&format!(r#"kill -{} "$1""#, last_signal as i32), child.id().to_string());
        Self { name, child, last_signal, guard: Some(guard), output }
    }

    /// Runs a program that must succeed, and returns its standard output.
    pub async fn run(command: &mut Command) -> String {
        let mut process = Self::spawn(command);
        let status = process.wait().await;
        assert!(status.success(), "{} failed ({status}):\n{}", process.name, process.output());
        process.stdout()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal, unless the process is known to have ended.
    pub fn signal(&self, signal: Signal) {
        if self.guard.is_some() {
            let _ = nix::sys::signal::kill(Pid::from_raw(self.id().cast_signed()), signal);
        }
    }

    /// `kill -9`. The process is gone on return.
    pub fn kill(&mut self) {
        self.end(Signal::SIGKILL);
    }

    /// Sends a signal and waits for the exit.
    pub async fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.wait().await
    }

    /// How the process ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("ask after a child process")?;
        self.guard = None;
        Some(status)
    }

    pub async fn wait(&mut self) -> ExitStatus {
        let mut pauses = Pauses::new();
        loop {
            if let Some(status) = self.exit_status() {
                return status;
            }
            assert!(pauses.next().await, "{} did not exit:\n{}", self.name, self.output());
        }
    }

    /// Like [`eventually`](crate::eventually), but fails at once, with the output, if the process ends first.
    pub async fn wait_until(&mut self, what: &str, mut condition: impl AsyncFnMut(&Self) -> bool) {
        let mut pauses = Pauses::new();
        loop {
            let ended = self.exit_status();
            if condition(self).await {
                return;
            }
            if let Some(status) = ended {
                panic!("{} ended ({status}) while waiting for: {what}\n{}", self.name, self.output());
            }
            assert!(pauses.next().await, "gave up waiting for: {what}\n{}", self.output());
        }
    }

    /// Waits until either output stream holds `text`.
    pub async fn wait_for_output(&mut self, text: &str) {
        self.wait_until(text, async |process| process.output().contains(text)).await;
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    /// Standard output so far, then standard error.
    pub fn output(&self) -> String {
        self.stdout() + &self.stderr()
    }

    fn read(&self, stream: &str) -> String {
        let bytes = std::fs::read(self.output.path().join(stream)).expect("read a child's output");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn end(&mut self, signal: Signal) {
        self.signal(signal);
        self.signal(Signal::SIGCONT); // A paused process handles no other.
        let _ = self.child.wait();
        self.guard = None;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end(self.last_signal);
    }
}

/// Finds a program on `PATH` or else in `also`. Panics with `remedy`, which says what to install.
pub fn find_program(name: &str, also: &[&Path], remedy: &str) -> PathBuf {
    look_for_program(name, also).unwrap_or_else(|| panic!("`{name}` was not found. {remedy}"))
}

pub(crate) fn look_for_program(name: &str, also: &[&Path]) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(also.iter().map(PathBuf::from));
    folders.map(|folder| folder.join(name)).find(|program| program.is_file())
}
