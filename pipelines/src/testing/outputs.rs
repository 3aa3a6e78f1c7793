//! Memory in place of a pipeline's sinks. Like real ones, they keep their rows across restarts.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;
use swiftwater_connectors::local::MemorySink;
use swiftwater_engine::{Error, Result, Sink};
use swiftwater_operators::typed::RowReader;

use crate::unknown::unknown_name;

pub struct Outputs {
    keys: BTreeMap<String, Vec<String>>,
    sinks: BTreeMap<String, Output>,
}

struct Output {
    sink: MemorySink,
    /// How many rows the test has seen. `None` for a keyed sink, which is always shown whole.
    taken: Option<usize>,
}

impl Outputs {
    pub fn new(keys: BTreeMap<String, Vec<String>>) -> Self {
        Self { keys, sinks: BTreeMap::new() }
    }

    pub fn stand_in(&mut self, name: &str) -> Arc<dyn Sink> {
        let output = self.sinks.entry(name.to_owned()).or_insert_with(|| match self.keys.get(name) {
            Some(key) => Output { sink: MemorySink::new().keyed(key), taken: None },
            None => Output { sink: MemorySink::new(), taken: Some(0) },
        });
        Arc::new(output.sink.clone())
    }

    pub fn check_keys(&self) -> Result<()> {
        Error::all(self.keys.keys().filter(|name| !self.sinks.contains_key(*name)).map(|name| self.unknown(name)))
    }

    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Vec<T>> {
        let (sink, mut seen) = self.advance(name)?;
        let mut values = Vec::new();
        for batch in sink.batches() {
            let unseen = seen..batch.num_rows();
            seen = seen.saturating_sub(batch.num_rows());
            if !unseen.is_empty() {
                let reader = RowReader::new(batch.schema_ref().fields())?;
                let prepared = reader.prepare(batch.columns())?;
                let rows = reader.rows(&prepared)?;
                values.extend(unseen.map(|row| rows.get(row).map_err(Error::invalid)));
            }
        }
        values.into_iter().collect()
    }

    pub fn take_json(&mut self, name: &str) -> Result<Vec<Value>> {
        let (sink, seen) = self.advance(name)?;
        Ok(sink.json_rows().split_off(seen))
    }

    /// Counts all of the sink's rows as seen, and says how many were before.
    fn advance(&mut self, name: &str) -> Result<(MemorySink, usize)> {
        let Some(Output { sink, taken }) = self.sinks.get_mut(name) else { return Err(self.unknown(name)) };
        let count = sink.batches().iter().map(|batch| batch.num_rows()).sum();
        Ok((sink.clone(), taken.as_mut().map_or(0, |taken| std::mem::replace(taken, count))))
    }

    fn unknown(&self, name: &str) -> Error {
        unknown_name("sink", name, self.sinks.keys().map(String::as_str))
    }
}
