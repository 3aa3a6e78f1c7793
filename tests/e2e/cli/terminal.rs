//! What suits the reader of the output: a progress bar, JSON logs, and completions for a shell.

use std::process::Command;

use swiftwater_tests::{Folder, Process, Signal, find_program, kafka};

use super::{assert_has, failure, json_lines, swiftwater};

fn run_on_terminal(folder: &Folder) -> Process {
    let mut script = Command::new(find_program("script", &[], "Install util-linux (Debian: bsdutils)."));
    script.args(["--quiet", "--flush", "--command", r#"exec "$PROGRAM" run p.toml > /dev/null"#, "/dev/null"]);
    script.env_clear().env("PROGRAM", env!("CARGO_BIN_EXE_swiftwater-under-test")).env("TERM", "xterm");
    Process::spawn(script.current_dir(folder.path()))
}

#[tokio::test]
async fn a_backlog_has_a_bar_on_a_terminal_only_and_then_the_usual_line() {
    let (kafka, folder) = (kafka().await, Folder::new("bar"));
    let (brokers, input, output) = (kafka.brokers(), kafka.topic(1).await, kafka.topic(1).await);
    kafka.produce(&input, vec!["message"; 140]).await;
    let cluster = format!(r#"format = "kafka", "kafka.bootstrap.servers" = "{brokers}""#);
    let ten_rows_a_second = format!(
        r#"sources.input = {{ {cluster}, subscribe = "{input}", startingOffsets = "earliest", maxOffsetsPerTrigger = 10 }}
        sinks.out = {{ {cluster}, topic = "{output}" }}
        flows.slow = {{ target = "out", trigger = "ProcessingTime", interval = "1s", sql = "SELECT value FROM input" }}"#
    );
    folder.write("p.toml", ten_rows_a_second);

    let mut on_terminal = run_on_terminal(&folder);
    let mut in_file = Process::spawn(swiftwater(&folder, &["run", "p.toml"]).env("TERM", "xterm"));
    on_terminal.wait_for_output("lag 0").await;
    in_file.wait_for_output("lag 0").await;

    let screen = on_terminal.stdout();
    let (while_draining, caught_up) = screen.rsplit_once("\x1b[2K").expect(&screen);
    ["slow: [==", "% | lag ", "seconds left"].into_iter().for_each(|part| assert_has(while_draining, part));
    assert!(!while_draining.contains(" out | "), "{screen}");
    assert!(caught_up.contains(" out | ") && !caught_up.contains("slow: ["), "{screen}");
    assert!(["\x1b", "% | lag"].iter().all(|mark| !in_file.stderr().contains(mark)), "{}", in_file.stderr());
    assert!(in_file.stderr().matches(" out | ").count() > 1, "{}", in_file.stderr());
}

#[tokio::test]
async fn a_backlog_of_few_files_with_many_rows_has_a_bar() {
    let folder = Folder::new("bar");
    for number in 0..50 {
        folder.write(&format!("{number}.json"), "{\"id\": 1}\n".repeat(100));
    }
    let a_file_a_second = r#"sources.input = { format = "json", path = "./*.json", schema = "id BIGINT", maxFilesPerTrigger = 1 }
        sinks.out = { format = "console" }
        flows.slow = { target = "out", trigger = "ProcessingTime", interval = "1s", sql = "SELECT id FROM input" }"#;
    folder.write("p.toml", a_file_a_second);

    let mut on_terminal = run_on_terminal(&folder);
    on_terminal.wait_until("a report", async |process| process.stdout().contains("| lag ")).await;
    assert_has(&on_terminal.stdout(), "% | lag ");
}

#[tokio::test]
async fn with_json_logs_every_line_of_standard_error_is_json() {
    let folder = Folder::new("logs");
    Process::run(&mut swiftwater(&folder, &["init", "shop"])).await;
    let mut run = Process::spawn(&mut swiftwater(&folder, &["run", "shop.toml", "--log-format", "json"]));
    run.wait_for_output(r#""shop":"#).await;
    assert!(run.stop(Signal::SIGTERM).await.success());
    let failed = failure(&mut swiftwater(&folder, &["--log-format=json", "check", "other.toml"])).await;

    let lines = json_lines(&(run.stderr() + &failed));
    for (level, text) in [("WARN", "no checkpoint"), ("INFO", "stopped"), ("ERROR", "cannot read other.toml")] {
        let found = lines.iter().find(|line| line["message"].as_str().unwrap().contains(text));
        assert!(found.is_some_and(|line| line["level"] == level && line["timestamp"].is_string()), "{lines:?}");
    }
}

#[tokio::test]
async fn bash_completes_commands_and_flags() {
    let folder = Folder::new("completions");
    folder.write("completions", Process::run(&mut swiftwater(&folder, &["completions", "bash"])).await);
    let complete = r#"source ./completions; COMP_WORDS=(swiftwater "$@"); COMP_CWORD=$#
        _swiftwater swiftwater "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (typed, expected) in [(&["prev"][..], "preview\n"), (&["init", "--from"], "--from-topic\n")] {
        let mut bash = Command::new("bash");
        bash.args(["-c", complete, "bash"]).args(typed).current_dir(folder.path());
        assert_eq!(Process::run(&mut bash).await, expected);
    }
}
