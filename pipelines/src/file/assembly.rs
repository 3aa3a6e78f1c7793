//! Hands a document's sections to the Rust API. It goes on past a mistake, and keeps quiet about the consequences.

use swiftwater_connectors::local::MemorySource;
use swiftwater_connectors::{OptionReader, Options};
use swiftwater_engine::{Error, Result};

use super::document::{Document, Section};
use super::flow::FlowOptions;
use super::mistakes::Mistakes;
use super::sql_place::find_word;
use crate::monitor::parse_address;
use crate::registry::{Connector, Registry, Role};
use crate::unknown::unknown_name;
use crate::{Pipeline, Stream};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Run,
    Query,
}

/// The pipeline has those flows that no mistake touches.
pub(super) async fn assemble(
    document: &Document,
    default_name: &str,
    registry: Registry,
    purpose: Purpose,
    mistakes: &mut Mistakes,
) -> Pipeline {
    let mut options = document.top.options().reader();
    let mut pipeline = Pipeline::new(options.text("name").unwrap_or_else(|| default_name.to_owned()));
    pipeline.registry = registry;
    if let Some(storage) = options.text("storage") {
        pipeline = pipeline.storage(storage);
    }
    if let Some(address) = options.parsed("listen", parse_address) {
        pipeline.listen(address);
    }
    let work = [&document.flows, &document.streaming_tables, &document.materialized_views, &document.jobs];
    if purpose == Purpose::Run && work.iter().all(|group| group.is_empty()) {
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
    assembly.add_definitions();
    document.flows.iter().for_each(|flow| assembly.add_flow(flow));
    document.jobs.iter().for_each(|job| assembly.add_job(job));
    assembly.pipeline
}

pub(super) struct Assembly<'a> {
    pub document: &'a Document,
    pub mistakes: &'a mut Mistakes,
    pub pipeline: Pipeline,
    pub broken_inputs: Vec<&'a str>,
    pub broken_sinks: Vec<&'a str>,
}

impl<'a> Assembly<'a> {
    async fn add_connector(&mut self, role: Role, section: &'a Section) {
        let mut options = section.options();
        let watermark = if role == Role::Source { super::watermark::take(&mut options) } else { Default::default() };
        let added = self.connect(role, &section.name, options).await;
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

    async fn connect(&mut self, role: Role, name: &str, options: Options) -> Result<()> {
        let pipeline = &mut self.pipeline;
        let connector = Connector::of_section(pipeline.registry.clone(), name, options);
        match role {
            Role::Source => pipeline.create_view(name, pipeline.read_stream(connector)?),
            Role::Table => pipeline.create_view(name, pipeline.read(connector).await?),
            Role::Sink => pipeline.create_sink(name, connector),
            Role::Job => unreachable!("a job has a query too, and is added by `add_job`"),
        }
    }

    fn add_flow(&mut self, section: &Section) {
        let mut reader = section.options().reader();
        reader.required("sql");
        let target = reader.required("target");
        let append = reader.choice("outputMode", &[("update", false), ("append", true)]);
        let append = append.unwrap_or_else(|| self.document.streaming_tables.iter().any(|table| table.name == target));
        let options = FlowOptions::read(section, &mut reader);
        let has_sinks = self.check_sinks(section, &["target", "deadLetter"], &mut reader);
        let sound = section.report(reader.finish(), self.mistakes).is_some() && section.is_sound();
        let Some(stream) = section.report(self.query(section), self.mistakes).flatten() else { return };
        if sound && has_sinks && self.document.top.is_sound() {
            options.apply_to(match append {
                true => self.pipeline.append_flow(&section.name, target, stream),
                false => self.pipeline.update_flow(&section.name, target, stream),
            });
        }
    }

    /// Reports those of `options` that name no sink or table. False if one names a broken one.
    pub(super) fn check_sinks(&self, section: &Section, options: &[&str], reader: &mut OptionReader) -> bool {
        let Document { sinks, streaming_tables, materialized_views, .. } = self.document;
        let known = || sinks.iter().chain(streaming_tables).chain(materialized_views).map(|sink| sink.name.as_str());
        for &option in options {
            if let Some(name) = section.value(option).filter(|name| !known().any(|known| known == *name)) {
                reader.fail(unknown_name("sink", name, known()).for_option(option));
            }
        }
        !options.iter().filter_map(|option| section.value(option)).any(|name| self.broken_sinks.contains(&name))
    }

    /// `None` if the query is missing or reads a broken input.
    pub(super) fn query(&self, flow: &Section) -> Result<Option<Stream>> {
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
