//! The command line and the pipeline file, through the binary.

mod commands;
mod demo;
mod examples;
mod init;
mod mistakes;
mod preview;
mod run;
mod terminal;

use std::process::Command;

use serde_json::Value;
use swiftwater_tests::{Folder, Process};

/// The program, started in `folder` with none of the tester's environment.
pub fn swiftwater(folder: &Folder, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_swiftwater-under-test"));
    command.current_dir(folder.path()).env_clear().args(arguments);
    command
}

/// Runs a command that must fail with status 1, and gives its standard error.
pub async fn failure(command: &mut Command) -> String {
    let mut process = Process::spawn(command);
    assert_eq!(process.wait().await.code(), Some(1), "{}", process.output());
    process.stderr()
}

/// The complete lines of `text`, as JSON.
pub fn json_lines(text: &str) -> Vec<Value> {
    text.split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[track_caller]
pub fn assert_has(text: &str, expected: &str) {
    assert!(text.contains(expected), "`{expected}` is not in:\n{text}");
}
