//! Every `format` that a pipeline file can name. A new connector is one more line here.

use futures::future::{FutureExt, LocalBoxFuture};
use swiftwater_connectors::delta::Delta;
use swiftwater_connectors::files::{Csv, Json, Parquet};
use swiftwater_connectors::kafka::Kafka;
use swiftwater_connectors::local::{Console, Rate};
use swiftwater_connectors::postgres::{Postgres, PostgresChanges};
use swiftwater_connectors::{IntoSink, IntoSource, IntoTable, Options, suggest};
use swiftwater_engine::{Error, Result};

use crate::Pipeline;

const CONNECTORS: &[(&str, Role, Add)] = &[
    ("kafka", Role::Source, source::<Kafka>),
    ("rate", Role::Source, source::<Rate>),
    ("delta", Role::Source, source::<Delta>),
    ("csv", Role::Source, source::<Csv>),
    ("json", Role::Source, source::<Json>),
    ("parquet", Role::Source, source::<Parquet>),
    ("postgresql_changes", Role::Source, source::<PostgresChanges>),
    ("csv", Role::Table, table::<Csv>),
    ("json", Role::Table, table::<Json>),
    ("parquet", Role::Table, table::<Parquet>),
    ("kafka", Role::Table, table::<Kafka>),
    ("delta", Role::Table, table::<Delta>),
    ("postgresql_changes", Role::Table, table::<PostgresChanges>),
    ("kafka", Role::Sink, sink::<Kafka>),
    ("postgresql", Role::Sink, sink::<Postgres>),
    ("console", Role::Sink, sink::<Console>),
    ("delta", Role::Sink, sink::<Delta>),
    ("csv", Role::Sink, sink::<Csv>),
    ("json", Role::Sink, sink::<Json>),
    ("parquet", Role::Sink, sink::<Parquet>),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Source,
    Table,
    Sink,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Table => "table",
            Self::Sink => "sink",
        }
    }
}

type Add = for<'a> fn(&'a mut Pipeline, &'a str, Options) -> Adding<'a>;
type Adding<'a> = LocalBoxFuture<'a, Result<()>>;

/// Adds the connector that the option `format` names.
pub(super) async fn add(pipeline: &mut Pipeline, role: Role, name: &str, mut options: Options) -> Result<()> {
    let choices = || CONNECTORS.iter().filter(|(_, other, _)| *other == role);
    let Some(format) = options.remove("format").map(|format| format.trim().to_owned()) else {
        let help = suggest("", choices().map(|(known, ..)| *known));
        return Err(Error::invalid(format!("{} `{name}` needs a `format`", role.name())).with_help(help));
    };
    let is_named = |(known, ..): &&(&str, Role, Add)| known.eq_ignore_ascii_case(&format);
    if let Some((.., add)) = choices().find(is_named) {
        return add(pipeline, name, options).await;
    }
    let mut help = suggest(&format, choices().map(|(known, ..)| *known));
    if let Some((_, other, _)) = CONNECTORS.iter().find(is_named) {
        help = format!("it belongs under `[{}s.{name}]`; here, {help}", other.name());
    }
    Err(Error::invalid(format!("`{format}` is not a format of a {}", role.name())).with_help(help).for_option("format"))
}

fn source<'a, C: From<Options> + IntoSource>(
    pipeline: &'a mut Pipeline,
    name: &'a str,
    options: Options,
) -> Adding<'a> {
    async move { pipeline.create_view(name, pipeline.read_stream(C::from(options))?) }.boxed_local()
}

fn table<'a, C: From<Options> + IntoTable + 'static>(
    pipeline: &'a mut Pipeline,
    name: &'a str,
    options: Options,
) -> Adding<'a> {
    async move { pipeline.create_view(name, pipeline.read(C::from(options)).await?) }.boxed_local()
}

fn sink<'a, C: From<Options> + IntoSink>(pipeline: &'a mut Pipeline, name: &'a str, options: Options) -> Adding<'a> {
    async move { pipeline.create_sink(name, C::from(options)) }.boxed_local()
}
