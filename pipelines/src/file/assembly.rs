//! Hands a document's sections to the Rust API. It goes on past a mistake, and keeps quiet about the consequences.

use swiftwater_connectors::local::MemorySource;
use swiftwater_connectors::suggest;
use swiftwater_engine::{Error, Result};

use super::connectors::{self, Role};
use super::document::{Document, Section};
use super::flow::FlowOptions;
use super::mistakes::Mistakes;
use super::sql_place::find_word;
use crate::monitor::parse_address;
use crate::{Pipeline, Stream};

const SINK_OPTIONS: [&str; 2] = ["target", "deadLetter"];

/// The pipeline has those flows that no mistake touches.
pub(super) async fn assemble(document: &Document, default_name: &str, mistakes: &mut Mistakes) -> Pipeline {
    let mut options = document.top.options().reader();
    let mut pipeline = Pipeline::new(options.text("name").unwrap_or_else(|| default_name.to_owned()));
    if let Some(storage) = options.text("storage") {
        pipeline = pipeline.storage(storage);
    }
    if let Some(address) = options.parsed("listen", parse_address) {
        pipeline.listen(address);
    }
    if document.flows.is_empty() {
        options
            .fail(Error::invalid("there are no flows").with_help("add `[flows.NAME]` with a `target` and its `sql`"));
    }
    document.top.report(options.finish(), mistakes);

    let mut assembly = Assembly { document, mistakes, pipeline, broken_inputs: Vec::new(), broken_sinks: Vec::new() };
    for (role, sections) in
        [(Role::Source, &document.sources), (Role::Table, &document.tables), (Role::Sink, &document.sinks)]
    {
        for section in sections {
            assembly.add_connector(role, section).await;
        }
    }
    document.flows.iter().for_each(|flow| assembly.add_flow(flow));
    assembly.pipeline
}

struct Assembly<'a> {
    document: &'a Document,
    mistakes: &'a mut Mistakes,
    pipeline: Pipeline,
    broken_inputs: Vec<&'a str>,
    broken_sinks: Vec<&'a str>,
}

impl<'a> Assembly<'a> {
    async fn add_connector(&mut self, role: Role, section: &'a Section) {
        let mut options = section.options();
        let watermark = if role == Role::Source { super::watermark::take(&mut options) } else { Default::default() };
        let added = connectors::add(&mut self.pipeline, role, &section.name, options).await;
        let added = added.and_then(|()| super::watermark::declare(&mut self.pipeline, &section.name, &watermark));
        if section.report(added, self.mistakes).is_some() && section.is_sound() {
            return;
        }
        if role == Role::Sink {
            return self.broken_sinks.push(&section.name);
        }
        self.broken_inputs.push(&section.name);
        // With its columns alone, queries over it can still be checked.
        let stand_in = MemorySource::new(section.value("schema").unwrap_or_default(), 1);
        let stand_in = stand_in.and_then(|source| self.pipeline.read_stream(source));
        stand_in.and_then(|stream| self.pipeline.create_view(&section.name, stream)).ok();
    }

    fn add_flow(&mut self, section: &Section) {
        let mut reader = section.options().reader();
        let options = FlowOptions::read(&mut reader);
        let sinks = || self.document.sinks.iter().map(|sink| sink.name.as_str());
        for option in SINK_OPTIONS {
            if let Some(name) = section.value(option).filter(|name| !sinks().any(|known| known == *name)) {
                let error = Error::invalid(format!("there is no sink named `{name}`"));
                reader.fail(error.with_help(suggest(name, sinks())).for_option(option));
            }
        }
        let sound = section.report(reader.finish(), self.mistakes).is_some() && section.is_sound();
        let Some(stream) = section.report(self.query(section), self.mistakes).flatten() else { return };
        let has_broken_sink = SINK_OPTIONS
            .iter()
            .filter_map(|option| section.value(option))
            .any(|name| self.broken_sinks.contains(&name));
        if sound && !has_broken_sink && self.document.top.is_sound() {
            options.add_to(&mut self.pipeline, &section.name, stream);
        }
    }

    /// `None` if the query is missing or reads a broken input.
    fn query(&self, flow: &Section) -> Result<Option<Stream>> {
        let broken: Vec<_> = self.broken_inputs.iter().filter(|name| flow.reads(name)).collect();
        // A stand-in has no metadata columns such as `_key`, and an input with no schema has no stand-in.
        let follows_from = |error: &Error, name: &str| {
            find_word(error.message(), name).is_some() || ["`_", "._"].iter().any(|sign| error.message().contains(sign))
        };
        match flow.value("sql").map(|sql| self.pipeline.sql(sql)).transpose() {
            Ok(stream) => Ok(stream.filter(|_| broken.is_empty())),
            Err(errors) => {
                let own = errors
                    .into_parts()
                    .into_iter()
                    .filter(|error| !broken.iter().any(|name| follows_from(error, name)));
                Error::all(own.map(|error| error.for_option("sql"))).map(|()| None)
            }
        }
    }
}
