//! The columns of a source of messages: the fields of a value, if it has a format, and then the system's own parts.

use std::sync::Arc;

use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use swiftwater_engine::{Error, Result};

use super::{ReadFormat, ValueDecoder};
use crate::OptionReader;

pub struct MessageFormat<Part> {
    value: Option<ReadFormat>,
    parts: Vec<(Field, Part)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin<Part> {
    /// With its place among the decoder's fields.
    Field(usize),
    Part(Part),
}

/// The columns that a query wants.
pub struct Selection<Part> {
    pub schema: SchemaRef,
    pub origins: Vec<Origin<Part>>,
    pub decoder: Option<ValueDecoder>,
}

impl<Part: Copy> MessageFormat<Part> {
    /// `owner` is the system's name as a possessive.
    pub fn new(value: Option<ReadFormat>, parts: Vec<(Field, Part)>, owner: &str, options: &mut OptionReader) -> Self {
        for name in parts.iter().map(|(part, _)| part.name()) {
            if value.iter().flat_map(ReadFormat::fields).any(|field| field.name().eq_ignore_ascii_case(name)) {
                let error = Error::invalid(format!("`{name}` is the name of one of {owner} own columns"));
                let help = "leave it out of `schema`; `from_json` can read such a field from the raw value";
                options.fail(error.with_help(help).for_option("schema"));
            }
        }
        Self { value, parts }
    }

    pub fn schema(&self) -> SchemaRef {
        let parts = self.parts.iter().map(|(field, _)| Arc::new(field.clone()));
        Arc::new(Schema::new(self.value.iter().flat_map(ReadFormat::fields).cloned().chain(parts).collect::<Fields>()))
    }

    pub fn hidden_columns(&self) -> usize {
        self.value.as_ref().map_or(0, |value| value.hidden_columns() + self.parts.len())
    }

    /// Only the `wanted` columns of the schema are decoded.
    pub fn select(&self, wanted: &[usize]) -> Result<Selection<Part>> {
        let fields = self.value.as_ref().map_or(0, |value| value.fields().len());
        let decoded: Vec<_> = (0..fields).filter(|column| wanted.contains(column)).collect();
        let origin = |column: &usize| match decoded.binary_search(column) {
            Ok(position) => Origin::Field(position),
            Err(_) => Origin::Part(self.parts[column - fields].1),
        };
        Ok(Selection {
            schema: Arc::new(self.schema().project(wanted)?),
            origins: wanted.iter().map(origin).collect(),
            decoder: self.value.as_ref().map(|value| value.decoder(&decoded)).transpose()?,
        })
    }
}
