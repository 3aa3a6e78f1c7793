//! `[views.X]`, `[streamingTables.X]` and `[materializedViews.X]`, which may read each other in any order.

use swiftwater_engine::{Error, Result};

use super::assembly::Assembly;
use super::document::Section;
use super::flow::FlowOptions;
use crate::dialect::names_read;
use crate::pipeline::{cycle_error, in_order};
use crate::{Pipeline, Stream};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    View,
    StreamingTable,
    MaterializedView,
}

impl<'a> Assembly<'a> {
    pub(super) fn add_definitions(&mut self) {
        let document = self.document;
        let groups = [
            (Kind::View, &document.views),
            (Kind::StreamingTable, &document.streaming_tables),
            (Kind::MaterializedView, &document.materialized_views),
        ];
        let all: Vec<_> =
            groups.into_iter().flat_map(|(kind, group)| group.iter().map(move |section| (kind, section))).collect();
        let needs = |(_, section): &(Kind, &Section)| {
            let names = section.value("sql").map(names_read).unwrap_or_default();
            (0..all.len()).filter(|&other| names.contains(&all[other].1.name)).collect::<Vec<_>>()
        };
        match in_order(&all.iter().map(needs).collect::<Vec<_>>()) {
            Ok(order) => order.into_iter().for_each(|next| self.add_definition(all[next].0, all[next].1)),
            Err(cycle) => {
                let error = cycle_error(cycle.iter().map(|&member| all[member].1.name.as_str()));
                all[cycle[0]].1.report::<()>(Err(error.for_option("sql")), self.mistakes);
                all.iter().for_each(|&(_, section)| self.give_up_on(section));
            }
        }
    }

    fn add_definition(&mut self, kind: Kind, section: &'a Section) {
        let mut reader = section.options().reader();
        let schema = if kind == Kind::StreamingTable { reader.text("schema") } else { None };
        let is_protected = kind != Kind::View && reader.flag("resetAllowed") == Some(false);
        let has_query = schema.is_none() || section.value("sql").is_some();
        if has_query {
            reader.required("sql");
        }
        let options = (has_query && kind != Kind::View).then(|| FlowOptions::read(section, &mut reader));
        let has_sinks = self.check_sinks(section, &["deadLetter"], &mut reader);
        let sound = section.report(reader.finish(), self.mistakes).is_some() && section.is_sound();
        let stream = section.report(self.query(section), self.mistakes).flatten();
        if !sound || !has_sinks || !self.document.top.is_sound() || stream.is_some() != has_query {
            return self.give_up_on(section);
        }
        let defined = define(&mut self.pipeline, kind, &section.name, schema.as_deref(), stream, options)
            .and_then(|()| if is_protected { self.pipeline.protect_table(&section.name).map(drop) } else { Ok(()) });
        let blame = |error: Error| if error.option().is_none() { error.for_option("sql") } else { error };
        if section.report(defined.map_err(blame), self.mistakes).is_none() {
            self.give_up_on(section);
        }
    }

    fn give_up_on(&mut self, section: &'a Section) {
        self.broken_inputs.push(&section.name);
        self.broken_sinks.push(&section.name);
    }
}

fn define(
    pipeline: &mut Pipeline,
    kind: Kind,
    name: &str,
    schema: Option<&str>,
    stream: Option<Stream>,
    options: Option<FlowOptions>,
) -> Result<()> {
    schema.map_or(Ok(()), |schema| pipeline.create_empty_streaming_table(name, schema))?;
    let Some(stream) = stream else { return Ok(()) };
    let flow = match kind {
        Kind::View => return pipeline.create_view(name, stream),
        Kind::StreamingTable if schema.is_some() => pipeline.append_flow(name, name, stream),
        Kind::StreamingTable => pipeline.create_streaming_table(name, stream)?,
        Kind::MaterializedView => pipeline.create_materialized_view(name, stream)?,
    };
    if let Some(options) = options {
        options.apply_to(flow);
    }
    Ok(())
}
