//! Getting Kafka from Maven, and running its classes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;

use tokio::sync::OnceCell;

use crate::folder::{Folder, cache_folder};
use crate::process::find_program;
use crate::wait::blocking;

const POM: &str = include_str!("../../pom.xml");

/// The jars of Kafka's broker and Java clients. Maven fetches them the first time.
pub async fn kafka_class_path() -> &'static str {
    static CLASS_PATH: OnceCell<String> = OnceCell::const_new();
    CLASS_PATH.get_or_init(|| blocking(|| remembered().unwrap_or_else(resolve))).await
}

/// A JVM with Kafka's classes, ready for a class name and its arguments.
pub(super) async fn java(options: &[&str]) -> Command {
    let remedy = "Kafka needs Java 17 or later: `apt install default-jdk-headless` or `brew install openjdk`.";
    let mut command = Command::new(find_program("java", &[], remedy));
    command.args(options).args(["-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]);
    command.env("CLASSPATH", kafka_class_path().await);
    command
}

fn remembered() -> Option<String> {
    let class_path = std::fs::read_to_string(cache_file()).ok()?;
    std::env::split_paths(&class_path).all(|jar| jar.is_file()).then_some(class_path)
}

fn resolve() -> String {
    let maven = find_program("mvn", &[], "Maven fetches Kafka: `apt install maven` or `brew install maven`.");
    let folder = Folder::new("maven");
    let list = folder.path().join("class-path");
    // No deadline here: the download takes as long as the network needs.
    let output = Command::new(maven)
        .args(["--quiet", "--batch-mode", "dependency:build-classpath", "--file"])
        .arg(folder.write("pom.xml", POM))
        .arg(format!("-Dmdep.outputFile={}", list.display()))
        .output()
        .expect("start Maven");
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "Maven could not fetch Kafka:\n{said}");
    let class_path = std::fs::read_to_string(list).expect("read Maven's class path");
    // Failing to remember only costs the next run a few seconds.
    let _ = remember(&class_path);
    class_path
}

fn remember(class_path: &str) -> std::io::Result<()> {
    std::fs::create_dir_all(cache_folder())?;
    let file = tempfile::NamedTempFile::new_in(cache_folder())?;
    std::fs::write(&file, class_path)?;
    file.persist(cache_file())?;
    Ok(())
}

fn cache_file() -> PathBuf {
    let mut hasher = DefaultHasher::new();
    POM.hash(&mut hasher);
    cache_folder().join(format!("kafka-{:016x}", hasher.finish()))
}
