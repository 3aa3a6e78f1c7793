//! What Avro and Protobuf share: a message is read by its writer's schema, from a file or from a registry.

use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use swiftwater_engine::{Error, Result};

use super::cells::check_all_known;
use super::columns::{Column, Record};
use super::ddl::MAX_DEPTH;
use super::decode::{Decode, Pushed};
use super::registry::{Registration, Registry, SchemaText, Writers, split_header};
use super::{Malformed, ReadFormat, Spelling, ValueEncoder, WriteFormat, needs};
use crate::OptionReader;
use crate::options::blame;

/// A schema of one format.
pub(super) trait Language: Sized + Send + Sync + 'static {
    /// The registry's `schemaType`.
    const TYPE: &str;
    /// The option that holds a schema.
    const OPTION: &str;

    /// Options that go with a schema from any place.
    type Choices: Send + Sync;
    type Plan: Plan;

    fn choices(options: &mut OptionReader) -> Self::Choices;

    /// Finds the text that the option stands for.
    fn load(option: &str) -> Result<SchemaText>;

    fn parse(text: &SchemaText, choices: &Self::Choices) -> Result<Self>;

    /// A schema for rows, if the format can do without a written one.
    fn derive(fields: &Fields) -> Result<SchemaText>;

    fn fields(&self) -> Result<Fields>;

    /// How to read bare messages of this schema.
    fn plan(&self, wanted: &Fields) -> Result<Self::Plan>;

    /// How to read what follows the id of `writer`.
    fn plan_registered(writer: &SchemaText, reader: Option<&Self>, wanted: &Fields) -> Result<Self::Plan>;

    fn encoder(&self, fields: &Fields) -> Result<ValueEncoder>;

    /// What a registry's wire format puts between the id and the message.
    fn after_id(&self) -> Vec<u8> {
        Vec::new()
    }
}

pub(super) trait Plan: Send + 'static {
    /// Adds row `row` to every column. After an error they must be truncated.
    fn read(&mut self, message: &[u8], columns: &mut [Column], row: usize) -> Result<(), Malformed>;
}

/// Bounds the columns that a schema is turned into, since named types let a short one stand for very many.
#[derive(Default)]
pub(super) struct Allowance(usize);

impl Allowance {
    const MAX_TYPES: usize = 20_000;

    pub(super) fn spend(&mut self, depth: usize) -> Result<()> {
        self.0 += 1;
        let problem = match (depth > MAX_DEPTH, self.0 > Self::MAX_TYPES) {
            (true, _) => format!("the schema nests more than {MAX_DEPTH} deep"),
            (_, true) => format!("the schema has more than {} fields", Self::MAX_TYPES),
            _ => return Ok(()),
        };
        Err(Error::invalid(problem).with_help("name the columns that you need in `schema`"))
    }
}

/// The options that say where schemas come from.
struct Sources<L: Language> {
    choices: L::Choices,
    own: Option<(SchemaText, Arc<L>)>,
    registry: Option<Arc<Registry>>,
    subject: Option<String>,
}

impl<L: Language> Sources<L> {
    fn read(options: &mut OptionReader, topic: Option<&str>) -> Option<Self> {
        let choices = L::choices(options);
        let own = super::given(options, L::OPTION, |option| {
            let text = L::load(option)?;
            L::parse(&text, &choices).map(|schema| (text, Arc::new(schema)))
        });
        let registry = Registry::read(options);
        let subject = options.text("schemaRegistrySubject").or(topic.map(|topic| format!("{topic}-value")));
        let (own, registry) = (own?, registry?);
        if own.is_none() && registry.is_none() {
            options.fail(needs(&format!("`{}` or `schemaRegistryAddress`", L::OPTION)));
            return None;
        }
        Some(Self { choices, own, registry: registry.map(Arc::new), subject })
    }

    fn subject(&self) -> Result<&str> {
        self.subject.as_deref().ok_or_else(|| needs("`schemaRegistrySubject`, since there is no one topic to name it"))
    }

    /// The schema that the flow reads by, and its columns.
    fn reader(&self, declared: Option<Fields>) -> Result<(Option<Arc<L>>, Fields)> {
        let schema = match (&self.own, &self.registry, &declared) {
            (Some((_, own)), ..) => own.clone(),
            (None, Some(registry), None) => {
                let subject = self.subject()?;
                let latest = registry.latest(subject).map_err(|error| error.for_option("schemaRegistryAddress"))?;
                let schema = latest.expect(L::TYPE).and_then(|()| L::parse(&latest, &self.choices));
                Arc::new(schema.map_err(|error| error.context(format!("subject `{subject}`")))?)
            }
            _ => return Ok((None, declared.unwrap_or_default())),
        };
        let fields = match (declared, schema.fields()) {
            (Some(declared), Ok(all)) => {
                let known = check_all_known(&declared, all.iter().map(|field| field.name().as_str()));
                known.map(|()| declared).map_err(blame("schema"))?
            }
            (Some(declared), Err(_)) => declared,
            (None, all) => all?,
        };
        Ok((Some(schema), fields))
    }
}

pub(super) fn read<L: Language>(
    options: &mut OptionReader,
    declared: Option<Option<Fields>>,
    spelling: Spelling,
    topic: Option<&str>,
) -> Option<ReadFormat> {
    let (sources, spelling) = (Sources::<L>::read(options, topic)?, Arc::new(spelling));
    let (reader, fields) = sources.reader(declared?).map_err(|error| options.fail(error)).ok()?;
    Some(ReadFormat::new(fields, move |wanted| {
        let schemas = match (&sources.registry, reader.clone()) {
            (Some(registry), reader) => {
                let wanted = wanted.clone();
                Schemas::Registered(Writers::new(registry.clone(), move |writer| {
                    writer.expect(L::TYPE).and_then(|()| L::plan_registered(writer, reader.as_deref(), &wanted))
                }))
            }
            (None, own) => Schemas::One(own.expect("there is a file or a registry").plan(wanted)?),
        };
        Ok(BinaryDecoder { record: Record::new(wanted)?.spelled(&spelling), rows: 0, schemas })
    }))
}

pub(super) fn write<L: Language>(options: &mut OptionReader, topic: Option<&str>) -> Option<WriteFormat> {
    let registers = options.flag("autoRegisterSchemas").unwrap_or(true);
    let sources = Sources::<L>::read(options, topic)?;
    Some(WriteFormat::new(move |fields| {
        let (text, schema) = match &sources.own {
            Some(own) => own.clone(),
            None => L::derive(fields).and_then(|text| Ok((text.clone(), L::parse(&text, &sources.choices)?.into())))?,
        };
        let encoder = schema.encoder(fields)?;
        let Some(registry) = sources.registry.clone() else { return Ok(encoder) };
        let (subject, after_id) = (sources.subject()?.to_owned(), schema.after_id());
        Ok(encoder.registered(Registration { registry, subject, text, after_id, registers }))
    }))
}

struct BinaryDecoder<P> {
    record: Record,
    rows: usize,
    schemas: Schemas<P>,
}

enum Schemas<P> {
    One(P),
    Registered(Writers<P>),
}

impl<P: Plan> Decode for BinaryDecoder<P> {
    fn push(&mut self, message: &[u8]) -> Result<Pushed, Malformed> {
        let columns = &mut self.record.columns;
        let outcome = match &mut self.schemas {
            Schemas::One(plan) => {
                plan.read(message, columns, self.rows).map_err(|fault| suspect_header(fault, message))
            }
            Schemas::Registered(writers) => {
                let (id, body) = split_header(message)?;
                let Some(plan) = writers.plan(id)? else { return Ok(Pushed::NotYet) };
                plan.read(body, columns, self.rows)
            }
        };
        outcome.inspect_err(|_| self.record.truncate(self.rows))?;
        self.rows += 1;
        Ok(Pushed::Row)
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        match &mut self.schemas {
            Schemas::One(_) => Poll::Ready(Ok(())),
            Schemas::Registered(writers) => writers.poll_ready(cx),
        }
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        self.rows = 0;
        self.record.finish()
    }
}

#[cold]
fn suspect_header(fault: Malformed, message: &[u8]) -> Malformed {
    match message {
        [0, 0, _, _, _, ..] => {
            Malformed::new(format!("{fault}; if it starts with a schema's id, set `schemaRegistryAddress`"))
        }
        _ => fault,
    }
}
