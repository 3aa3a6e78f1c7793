//! Avro's binary encoding, one record to a message.
//!
//! `arrow-avro` reads a stream of bytes and cannot take back half a row, so one bad message would spoil its batch.
//! Here a writer's schema is compiled once into steps that fill the same columns as JSON does.

mod columns;
mod leaf;
mod plan;
mod read;
mod schema;
mod write;

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::Fields;
use swiftwater_engine::Result;

use self::read::AvroPlan;
use self::schema::Schema;
use self::write::AvroEncoder;
use super::binary::Language;
use super::registry::{Document, SchemaText};
use super::{ValueEncoder, read_text};
use crate::OptionReader;

pub(super) struct Avro(Arc<Schema>);

impl Language for Avro {
    const TYPE: &str = "AVRO";
    const OPTION: &str = "avroSchema";

    type Choices = ();
    type Plan = AvroPlan;

    fn choices(_: &mut OptionReader) {}

    fn load(option: &str) -> Result<SchemaText> {
        Ok(alone(if option.trim_start().starts_with('{') { option.to_owned() } else { read_text(Path::new(option))? }))
    }

    fn parse(text: &SchemaText, (): &()) -> Result<Self> {
        Schema::parse(text).map(Arc::new).map(Self)
    }

    fn derive(fields: &Fields) -> Result<SchemaText> {
        Ok(alone(columns::schema_for(fields)?.to_string()))
    }

    fn fields(&self) -> Result<Fields> {
        columns::fields_of(&self.0)
    }

    fn plan(&self, wanted: &Fields) -> Result<AvroPlan> {
        plan::compile(&self.0, Some(&self.0), wanted)
    }

    fn plan_registered(writer: &SchemaText, reader: Option<&Self>, wanted: &Fields) -> Result<AvroPlan> {
        plan::compile(&Self::parse(writer, &())?.0, reader.map(|reader| &reader.0), wanted)
    }

    fn encoder(&self, fields: &Fields) -> Result<ValueEncoder> {
        AvroEncoder::new(&self.0, fields).map(ValueEncoder::new)
    }
}

fn alone(text: String) -> SchemaText {
    let document = Document { name: String::new(), text, references: Vec::new() };
    SchemaText { language: Avro::TYPE.into(), documents: vec![document] }
}
