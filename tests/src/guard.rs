//! Cleaning up after a process that cannot do it itself.
//!
//! Statics are never dropped, and a killed process drops nothing. But however a process ends, the kernel closes its
//! pipes. A guard is a shell that waits on such a pipe and then runs one command.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// Runs a command if this process ends while the guard exists. Dropping the guard calls that off.
pub(crate) struct Guard(Child);

impl Guard {
    /// `script` is shell text, in which `$1` is `argument`.
    pub(crate) fn new(script: &str, argument: impl AsRef<OsStr>) -> Self {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r _; {script}"), "guard"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0) // Out of reach of Ctrl-C.
            .spawn();
        Self(shell.expect("start sh"))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
