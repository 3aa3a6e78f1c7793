//! JSON messages into Arrow columns, in one pass over their bytes.

use std::mem;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use jiter::{Jiter, Peek};
use swiftwater_engine::Result;

use super::template::Template;
use super::{Input, check_keys, faults};
use crate::formats::columns::Record;
use crate::formats::decode::{Decode, Pushed};
use crate::formats::{Malformed, Spelling};

/// Arrow counts a column's bytes in 32 bits.
const MAX_BATCH_BYTES: usize = i32::MAX as usize;

/// How many messages take the ordinary way between tries at a template, so that varied ones lose little.
const TEMPLATE_PAUSE: usize = 64;

/// Gathers one row from each message. Keys that are not among its fields are skipped.
pub struct JsonDecoder {
    record: Record,
    rows: usize,
    bytes: usize,
    /// Where jiter unescapes strings, kept so that it is allocated once.
    tape: Vec<u8>,
    template: Option<Template>,
    parsed_in_full: usize,
}

impl JsonDecoder {
    pub fn new(fields: &Fields) -> Result<Self> {
        Self::spelled(fields, &Arc::default())
    }

    pub(crate) fn spelled(fields: &Fields, spelling: &Arc<Spelling>) -> Result<Self> {
        fields.iter().try_for_each(|field| check_keys(field))?;
        Ok(Self {
            record: Record::new(fields)?.spelled(spelling),
            rows: 0,
            bytes: 0,
            tape: Vec::new(),
            template: None,
            parsed_in_full: 0,
        })
    }

    /// Adds the row of a message that is exactly one JSON object. A failure leaves no trace.
    pub fn push(&mut self, message: &[u8]) -> Result<(), Malformed> {
        self.decode(message, false).map(drop)
    }

    /// Adds a row whatever the message holds, and says whether it was sound. A value of the wrong type becomes
    /// null; broken syntax makes the whole row null.
    pub fn push_permissive(&mut self, message: &[u8]) -> bool {
        self.decode(message, true).unwrap_or_else(|_| {
            self.push_null();
            false
        })
    }

    /// Adds a row of nulls, in `NOT NULL` fields too.
    pub fn push_null(&mut self) {
        self.record.push_null();
        self.rows += 1;
    }

    /// The rows added since the last call, one array for each field.
    pub fn finish(&mut self) -> Vec<ArrayRef> {
        (self.rows, self.bytes) = (0, 0);
        self.record.finish()
    }

    fn decode(&mut self, message: &[u8], permissive: bool) -> Result<bool, Malformed> {
        if self.bytes + message.len() > MAX_BATCH_BYTES {
            return Err(Malformed::new("the message takes its batch past 2 GiB"));
        }
        let sound = self.read_by_template(message) || self.parse(message, permissive)?;
        self.rows += 1;
        self.bytes += message.len();
        Ok(sound)
    }

    fn read_by_template(&mut self, message: &[u8]) -> bool {
        let Some(template) = &self.template else { return false };
        if template.read(message, &mut self.record, self.rows).is_none() {
            self.record.truncate(self.rows);
            self.template = None;
        }
        self.template.is_some()
    }

    fn parse(&mut self, message: &[u8], permissive: bool) -> Result<bool, Malformed> {
        let jiter = Jiter::with_tape(message, mem::take(&mut self.tape)).with_allow_inf_nan();
        let mut input = Input { jiter, permissive, sound: true };
        let outcome = match input.jiter.peek() {
            Ok(Peek::Object) => self.record.read_json(&mut input, self.rows).and_then(|()| Ok(input.jiter.finish()?)),
            _ => Err(faults::not_an_object(message)),
        };
        self.tape = input.jiter.into_tape();
        outcome.inspect_err(|_| self.record.truncate(self.rows))?;
        if self.parsed_in_full.is_multiple_of(TEMPLATE_PAUSE) {
            self.template = Template::of(message, &self.record);
        }
        self.parsed_in_full += 1;
        Ok(input.sound)
    }
}

impl Decode for JsonDecoder {
    fn push(&mut self, message: &[u8]) -> Result<Pushed, Malformed> {
        self.decode(message, false).map(|_| Pushed::Row)
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        JsonDecoder::finish(self)
    }
}
