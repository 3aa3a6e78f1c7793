//! Traces an error from the API back to the section of the file that caused it.

use swiftwater_engine::{Error, ErrorKind};

use super::document::{Document, Section};

impl Document {
    /// The section that an error from checking or starting is about, judged by the names in its message.
    pub(super) fn culprit(&self, error: Error) -> (&Section, Error) {
        let named = |what: &str, section: &Section| error.message().contains(&format!("{what} `{}`", section.name));
        if let Some(job) = self.jobs.iter().find(|job| named("job", job)) {
            return (job, error);
        }
        let mut flows = self.flows.iter().chain(&self.streaming_tables).chain(&self.materialized_views);
        let Some(flow) = flows.find(|flow| named("flow", flow)) else { return (&self.top, error) };
        let connectors = [("sink", &self.sinks), ("source", &self.sources), ("table", &self.tables)];
        let connector = connectors.iter().find_map(|(what, all)| all.iter().find(|section| named(what, section)));
        let Some(option) = error.option() else {
            let in_query = connector.is_none() && error.kind() == ErrorKind::Invalid;
            return (connector.unwrap_or(flow), if in_query { error.for_option("sql") } else { error });
        };
        let is_quoted = |value: &str| error.message().contains(&format!("`{value}`"));
        let target = self.sinks.iter().filter(|sink| flow.value("target") == Some(&sink.name));
        let inputs = self.sources.iter().chain(&self.tables).filter(|input| flow.reads(&input.name));
        let suspects = connector.into_iter().chain([flow, &self.top]).chain(inputs).chain(target);
        let suspects: Vec<_> = suspects.filter_map(|section| Some((section, section.value(option)?))).collect();
        let quoted = suspects.iter().find(|(_, value)| value.split(',').any(|part| is_quoted(part.trim())));
        (quoted.or(suspects.first()).map_or(connector.unwrap_or(flow), |(section, _)| section), error)
    }
}
