//! The queries, which are the files of `nexmark/queries/`.

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::in_repository;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Query {
    #[serde(skip)]
    pub name: String,
    pub title: String,
    /// Why Swiftwater cannot run it.
    pub refused: Option<String>,
    /// How it differs from Nexmark's own.
    pub departure: Option<String>,
    /// With a key, the result is the last row of each key. Without, it is every row.
    #[serde(default)]
    pub key: Vec<String>,
    /// Whether Swiftwater runs it in update mode.
    #[serde(default)]
    pub updates: bool,
    /// For Swiftwater, and for each of the others that has none of its own.
    #[serde(default)]
    pub sql: String,
    flink: Option<String>,
    batch: Option<String>,
}

impl Query {
    pub fn names() -> impl Iterator<Item = &'static str> {
        "q0 q1 q2 q3 q4 q5 q6 q7 q8 q9 q10 q11 q12 q13 q14 q15 q16 q17 q18 q19 q20 q21 q22".split(' ')
    }

    pub fn load(name: &str) -> Result<Self> {
        let file = format!("queries/{name}.toml");
        let query = toml::from_str(&read(&file, &[])?).with_context(|| format!("{file} is not a query"))?;
        Ok(Self { name: name.into(), ..query })
    }

    pub fn flink_sql(&self) -> &str {
        self.flink.as_ref().unwrap_or(&self.sql)
    }

    pub fn batch_sql(&self) -> &str {
        self.batch.as_ref().unwrap_or(&self.sql)
    }
}

/// A file of `nexmark/`, with a value in place of each `${NAME}` that is given.
pub fn read(file: &str, variables: &[(&str, &str)]) -> Result<String> {
    let path = in_repository("benches/nexmark").join(file);
    let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(variables.iter().fold(text, |text, (name, value)| text.replace(&format!("${{{name}}}"), value)))
}
