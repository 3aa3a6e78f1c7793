//! Protobuf. `protox` compiles the schemas; messages go straight between their bytes and columns, with no tree of
//! values in between.

mod columns;
mod files;
mod indexes;
mod known;
mod leaf;
mod plan;
mod read;
mod write;

use std::path::Path;

use arrow::datatypes::Fields;
use prost_reflect::MessageDescriptor;
use swiftwater_engine::{Error, Result};

use self::plan::ProtobufPlan;
use self::write::ProtobufEncoder;
use super::binary::Language;
use super::registry::SchemaText;
use super::{ValueEncoder, needs};
use crate::{OptionReader, suggest};

pub(super) struct Protobuf(MessageDescriptor);

impl Language for Protobuf {
    const TYPE: &str = "PROTOBUF";
    const OPTION: &str = "protobufSchema";

    /// The message's name.
    type Choices = Option<String>;
    type Plan = ProtobufPlan;

    fn choices(options: &mut OptionReader) -> Option<String> {
        options.text("protobufMessage")
    }

    fn load(option: &str) -> Result<SchemaText> {
        Ok(SchemaText { language: Self::TYPE.into(), documents: files::load(Path::new(option))? })
    }

    fn parse(text: &SchemaText, name: &Option<String>) -> Result<Self> {
        let file = files::compile(text)?;
        let mut messages: Vec<_> = file.messages().collect();
        let Some(name) = name.as_deref().map(str::trim) else {
            let names = messages.iter().map(MessageDescriptor::name);
            let unclear = Error::invalid(format!("it has {} messages, so set `protobufMessage`", messages.len()));
            return if let [only] = &messages[..] {
                Ok(Self(only.clone()))
            } else {
                Err(unclear.with_help(suggest("", names)))
            };
        };
        messages.extend(file.parent_pool().all_messages().filter(|m| m.parent_file() == file && !m.is_map_entry()));
        let found = messages.iter().find(|message| [message.full_name(), message.name()].contains(&name));
        found.cloned().map(Self).ok_or_else(|| {
            let help = suggest(name, messages.iter().map(MessageDescriptor::name));
            Error::invalid(format!("it has no message `{name}`")).with_help(help)
        })
    }

    /// Numbers that followed the columns' order would change their meaning with any edit of the query.
    fn derive(_: &Fields) -> Result<SchemaText> {
        Err(needs("`protobufSchema`, which gives each column its number"))
    }

    fn fields(&self) -> Result<Fields> {
        columns::fields_of(&self.0)
    }

    fn plan(&self, wanted: &Fields) -> Result<ProtobufPlan> {
        ProtobufPlan::bare(&self.0, wanted)
    }

    fn plan_registered(writer: &SchemaText, reader: Option<&Self>, wanted: &Fields) -> Result<ProtobufPlan> {
        Ok(ProtobufPlan::indexed(files::compile(writer)?, reader.map(|reader| reader.0.clone()), wanted.clone()))
    }

    fn encoder(&self, fields: &Fields) -> Result<ValueEncoder> {
        ProtobufEncoder::new(&self.0, fields).map(ValueEncoder::new)
    }

    fn after_id(&self) -> Vec<u8> {
        indexes::write(&self.0)
    }
}
