//! `[jobs.X]`: a query, a save mode, and the options of where its rows go.

use swiftwater_connectors::Options;
use swiftwater_engine::Error;

use super::assembly::Assembly;
use super::document::Section;
use crate::registry::Connector;

impl Assembly<'_> {
    pub(super) fn add_job(&mut self, section: &Section) {
        let mut options = section.options();
        let own = ["sql", "mode"].into_iter().filter_map(|name| Some((name, options.remove(name)?)));
        let mut reader = own.collect::<Options>().reader();
        reader.required("sql");
        let mode = reader.parsed("mode", str::parse).unwrap_or_default();
        let sound = section.report(reader.finish(), self.mistakes).is_some() && section.is_sound();
        let as_batch = |query| self.pipeline.as_batch(query).map_err(|error: Error| error.for_option("sql"));
        let rows = self.query(section).and_then(|query| query.map(as_batch).transpose());
        if let Some(rows) = section.report(rows, self.mistakes).flatten().filter(|_| sound) {
            let destination = Connector::of_section(self.pipeline.registry.clone(), &section.name, options);
            section.report(self.pipeline.create_job(&section.name, rows, destination, mode), self.mistakes);
        }
    }
}
