//! A schema registry with Confluent's API, and its wire format: a zero, the schema's id in four bytes, the message.

mod client;
mod registration;
mod writers;

pub(super) use client::Registry;
pub(super) use registration::Registration;
use swiftwater_engine::{Error, Result};
pub(super) use writers::Writers;

use super::Malformed;

/// A schema as it is written, with all that it refers to.
#[derive(Clone)]
pub(super) struct SchemaText {
    /// `AVRO`, `PROTOBUF` or `JSON`.
    pub language: String,
    /// Each comes after those that it refers to, so the schema itself is the last.
    pub documents: Vec<Document>,
}

#[derive(Clone)]
pub(super) struct Document {
    pub name: String,
    pub text: String,
    /// The names of other documents.
    pub references: Vec<String>,
}

impl SchemaText {
    pub(super) fn main(&self) -> &Document {
        self.documents.last().expect("a schema has a document")
    }

    pub(super) fn expect(&self, language: &str) -> Result<()> {
        if self.language == language {
            return Ok(());
        }
        Err(Error::invalid(format!("it is of type {}, not {language}", self.language)))
    }
}

#[inline]
pub(super) fn split_header(message: &[u8]) -> Result<(u32, &[u8]), Malformed> {
    match *message {
        [0, a, b, c, d, ref body @ ..] => Ok((u32::from_be_bytes([a, b, c, d]), body)),
        _ => Err(Malformed::new(
            "the message does not start with a zero and a schema's id, as a registry's clients write",
        )),
    }
}

fn header(id: u32) -> impl Iterator<Item = u8> {
    [0].into_iter().chain(id.to_be_bytes())
}
