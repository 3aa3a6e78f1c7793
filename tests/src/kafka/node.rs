//! The settings and data of one Kafka process.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::java::java;
use super::server::SMALL_JVM;
use crate::{Folder, Process};

/// The lines of `server.properties`.
pub type Settings = BTreeMap<String, String>;

pub struct Node {
    properties: PathBuf,
    _folder: Folder,
}

impl Node {
    pub async fn format(settings: &Settings, scram_users: &[String]) -> Self {
        let folder = Folder::new("kafka-node");
        let lines: String = settings.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
        let log = folder.path().join("log");
        let properties = folder.write("server.properties", format!("{lines}log.dirs={}\n", log.display()));
        let mut format = java(SMALL_JVM).await;
        format.args(["kafka.tools.StorageTool", "format", "-t", "swiftwaterswiftwater0A", "-c"]).arg(&properties);
        Process::run(format.args(scram_users.iter().flat_map(|user| ["--add-scram", user.as_str()]))).await;
        Self { properties, _folder: folder }
    }

    /// The class `chatty` also logs what is no warning.
    pub async fn spawn(&self, jvm: &[&str], chatty: &str) -> Process {
        let mut command = java(jvm).await;
        command.arg(format!("-Dorg.slf4j.simpleLogger.log.{chatty}=info"));
        Process::spawn(command.arg("kafka.Kafka").arg(&self.properties))
    }
}
