//! A file from `examples/`, with the few changes that a run needs.

use std::fmt;

use anyhow::Result;
use serde_json::json;
use toml::{Table, Value};

use crate::in_repository;

pub struct PipelineFile(Table);

impl PipelineFile {
    pub fn example(name: &str) -> Result<Self> {
        Ok(Self(std::fs::read_to_string(in_repository(&format!("examples/{name}.toml")))?.parse()?))
    }

    /// Sets an option of the one entry in `sources`, `sinks` or `flows`.
    pub fn set(&mut self, section: &str, option: &str, value: impl Into<Value>) {
        self.entry(section).insert(option.into(), value.into());
    }

    pub fn remove_storage(&mut self) {
        self.0.remove("storage");
    }

    /// Makes `count` of the flow, each with a source and a sink of its own, and deals the partitions out to them.
    pub fn split(&mut self, count: i32, partitions: i32) {
        self.entry("sources").remove("subscribe");
        let sql = self.entry("flows")["sql"].as_str().expect("a query is text").to_owned();
        let mut copies = ["sources", "sinks", "flows"].map(|section| (section, Table::new()));
        for n in 0..count {
            let share: Vec<_> = (n..partitions).step_by(count as usize).collect();
            self.set("sources", "assign", json!({ "${IN}": share }).to_string());
            self.set("flows", "target", format!("sinks_{n}"));
            self.set("flows", "sql", sql.replace("payments", &format!("sources_{n}")));
            for (section, entries) in &mut copies {
                entries.insert(format!("{section}_{n}"), self.entry(section).clone().into());
            }
        }
        self.0.extend(copies.map(|(section, entries)| (section.into(), entries.into())));
    }

    fn entry(&mut self, section: &str) -> &mut Table {
        let first = self.0[section].as_table_mut().and_then(|entries| entries.iter_mut().next());
        first.and_then(|(_, entry)| entry.as_table_mut()).expect("an example has a source, a sink and a flow")
    }
}

impl fmt::Display for PipelineFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
