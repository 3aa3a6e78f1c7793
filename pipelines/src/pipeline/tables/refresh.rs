//! A full refresh deletes tables, and starts the flows that write or follow them again.
//!
//! A crash in between is safe. A checkpoint that is left over finds neither its marker nor the table that it was
//! reading, and its flow refuses to start.

use std::collections::BTreeSet;

use swiftwater_connectors::delta::{self, off_the_runtime};
use swiftwater_engine::{Error, Result};

use crate::pipeline::{Flow, Pipeline};
use crate::planner::{Input, Rows};
use crate::unknown::unknown_name;

/// By name.
#[derive(Default)]
pub struct Refresh<'a> {
    pub tables: BTreeSet<&'a str>,
    flows: BTreeSet<&'a str>,
}

impl Refresh<'_> {
    pub fn includes(&self, flow: &Flow) -> bool {
        self.flows.contains(flow.name.as_str())
    }
}

impl Pipeline {
    /// Makes the next start, and no later one, build these streaming tables and materialized views again from nothing.
    /// So it does for the tables that are made from them, and the flows that stream them start again too.
    ///
    /// A name can also be a flow's, which then starts again, with its table if it writes one.
    pub fn full_refresh_of(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<&mut Self> {
        let flows = self.flows.iter().map(|flow| &flow.name);
        let known: BTreeSet<_> = self.tables.keys().chain(flows).map(String::as_str).collect();
        let check = |name: &str| {
            let found = known.get(name).ok_or_else(|| unknown_name("table or flow", name, known.iter().copied()));
            found.map(|&name| name.to_owned())
        };
        let names = names.into_iter().map(|name| check(name.as_ref())).collect::<Result<Vec<_>>>()?;
        self.to_refresh.get_mut().extend(names);
        Ok(self)
    }

    /// For a table whose rows could not be read again. A full refresh of everything passes over it, and one that
    /// would have to delete it is refused.
    pub fn protect_table(&mut self, name: &str) -> Result<&mut Self> {
        self.own_table(name)?;
        self.tables.get_mut(name).into_iter().for_each(|table| table.is_protected = true);
        Ok(self)
    }

    pub(in crate::pipeline) fn refresh(&self, everything: bool) -> Result<Refresh<'_>> {
        let chosen = BTreeSet::from_iter(self.to_refresh.lock().clone());
        let is_protected = |name: &str| self.tables.get(name).is_some_and(|table| table.is_protected);
        let is_wanted = |name: &str, target: &str| chosen.contains(name) || everything && !is_protected(target);
        let flows = self.flows.iter().filter(|flow| is_wanted(&flow.name, &flow.target));
        let is_written = |table: &str| flows.clone().any(|flow| flow.target == table);
        let tables = self.tables.keys().map(String::as_str).filter(|&name| is_wanted(name, name) || is_written(name));
        let mut refresh =
            Refresh { tables: tables.collect(), flows: flows.clone().map(|flow| flow.name.as_str()).collect() };
        // All writers of a table come before its readers, so one pass finds the tables.
        for flow in self.flow_order()?.into_iter().map(|flow| &self.flows[flow]) {
            if self.readings(flow)?.iter().any(|read| !read.is_lookup && refresh.tables.contains(read.table)) {
                refresh.flows.insert(&flow.name);
                refresh.tables.extend(self.tables.contains_key(&flow.target).then_some(flow.target.as_str()));
            }
        }
        if let Some(name) = refresh.tables.iter().find(|name| is_protected(name)) {
            return Err(Error::invalid(format!("this refresh would delete table `{name}`, which is protected"))
                .with_help(
                    "refresh neither it nor a table that it is made from, or remove its `resetAllowed = false`",
                ));
        }
        let writers = self.flows.iter().filter(|flow| refresh.tables.contains(flow.target.as_str()));
        refresh.flows.extend(writers.map(|flow| flow.name.as_str()));
        Ok(refresh)
    }

    /// Deletes nothing if one of the flows is running, a source cannot be read, or a folder is not the pipeline's own.
    pub(in crate::pipeline) async fn delete_tables(&self, refresh: &Refresh<'_>) -> Result<()> {
        for &name in &refresh.tables {
            let (place, pipeline) = (self.own_table(name)?.stored.place.clone(), self.name.clone());
            let checked = off_the_runtime(move || delta::Table::check_written_by(&place, &pipeline)).await;
            checked.map_err(|error| error.context(format!("table `{name}` cannot be refreshed")))?;
        }
        for flow in &self.flows {
            self.check_outside_sources(flow).await.map_err(|error| flow.blame(error))?;
            let Some(checkpoint) = self.checkpoint_folder(flow)?.filter(|_| refresh.includes(flow)) else { continue };
            off_the_runtime(move || checkpoint.check_unused()).await.map_err(|error| flow.blame(error))?;
        }
        for &name in &refresh.tables {
            let place = self.own_table(name)?.stored.place.clone();
            off_the_runtime(move || delta::Table::delete(&place)).await?;
        }
        Ok(())
    }

    /// The pipeline's own tables are left out, since they may have their old columns until they are deleted.
    async fn check_outside_sources(&self, flow: &Flow) -> Result<()> {
        let inputs = Input::all_in(&flow.stream.output_plan()?);
        for Input { rows, .. } in inputs {
            if let Rows::Stream(source) = &rows
                && !self.tables.values().any(|table| table.gives(&rows))
            {
                source.check().await?;
            }
        }
        Ok(())
    }
}
