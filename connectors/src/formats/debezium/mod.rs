//! Debezium's change events in JSON: one row for each change, with what happened to it in `_op`.

mod envelope;
mod placeholder;
mod types;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use swiftwater_engine::{Error, Result};

use self::envelope::Envelope;
use super::columns::{Column, Record, Scalar};
use super::decode::{Decode, Pushed};
use super::json::{Input, check_keys};
use super::spelling::Decimals;
use super::{Malformed, Spelling, scalars, timestamp_type};
use crate::OptionReader;

/// The columns after the table's own. All but the first are left out of `*`.
const EXTRAS: [(&str, Extra); 4] =
    [("_op", Extra::Op), ("_before", Extra::Before), ("_changed_at", Extra::ChangedAt), ("_source", Extra::Source)];
pub(super) const HIDDEN_COLUMNS: usize = EXTRAS.len() - 1;

#[derive(Clone, Copy)]
enum Extra {
    Op,
    Before,
    ChangedAt,
    Source,
}

/// How a message with no `schema` is spelled.
pub(super) fn spelling(options: &mut OptionReader, declared: Spelling) -> Arc<Spelling> {
    let modes = [("precise", Decimals::Bytes(None)), ("string", Decimals::Text), ("double", Decimals::Text)];
    let decimals = options.choice("decimalHandlingMode", &modes).unwrap_or(Decimals::Unknown);
    Arc::new(Spelling { decimals, counts_days: true, of_debezium: true, ..declared })
}

pub(super) fn fields(table: &Fields) -> Result<Fields> {
    if let Some((name, _)) = EXTRAS.iter().find(|(name, _)| table.iter().any(|f| f.name().eq_ignore_ascii_case(name))) {
        return Err(Error::invalid(format!("option `schema`: `{name}` is added by the format")).for_option("schema"));
    }
    // The old row may hold only its key.
    let before: Fields = table.iter().map(|field| Field::clone(field).with_nullable(true)).collect();
    let extras = EXTRAS.map(|(name, extra)| match extra {
        Extra::Op => Field::new(name, DataType::Utf8, false),
        Extra::Before => Field::new_struct(name, before.clone(), true),
        Extra::ChangedAt => Field::new(name, timestamp_type(), true),
        Extra::Source => Field::new(name, DataType::Utf8, true),
    });
    Ok(table.iter().cloned().chain(extras.map(Arc::new)).collect())
}

pub(super) struct DebeziumDecoder {
    row: Record,
    extras: Vec<(Extra, Column)>,
    rows: usize,
    spelling: Arc<Spelling>,
    /// The `schema` by which the columns are spelled now; empty for none.
    schema: Vec<u8>,
}

impl DebeziumDecoder {
    pub(super) fn new(wanted: &Fields, spelling: &Arc<Spelling>) -> Result<Self> {
        let (mut own, mut extras) = (Vec::new(), Vec::new());
        for field in wanted {
            check_keys(field)?;
            match EXTRAS.iter().find(|(name, _)| name == field.name()) {
                Some(&(_, extra)) => extras.push((extra, Column::new(field)?)),
                None => own.push(field.clone()),
            }
        }
        extras.iter_mut().for_each(|(_, column)| column.spell(spelling));
        let row = Record::new(&own.into())?.spelled(spelling);
        Ok(Self { row, extras, rows: 0, spelling: spelling.clone(), schema: Vec::new() })
    }

    fn follow_schema(&mut self, schema: &[u8]) -> Result<(), Malformed> {
        let table = types::table_of(schema)?;
        types::spell_record(&mut self.row, &table, &self.spelling);
        for (_, before) in self.extras.iter_mut().filter(|(extra, _)| matches!(extra, Extra::Before)) {
            types::spell(before, &table, &self.spelling);
        }
        schema.clone_into(&mut self.schema);
        Ok(())
    }

    fn read(&mut self, envelope: &Envelope) -> Result<(), Malformed> {
        let (op, image) = envelope.change()?;
        self.check_complete(image)?;
        self.row.read_json(&mut Input::at_object(image)?, self.rows)?;
        for (extra, column) in &mut self.extras {
            match (*extra, envelope.before, envelope.source) {
                (Extra::Op, ..) => column.push(Scalar::Text(op))?,
                (Extra::Before, Some(json), _) | (Extra::Source, _, Some(json)) => {
                    column.read_json(&mut Input::strict(json)).map_err(|fault| fault.in_field("_before"))?
                }
                (Extra::ChangedAt, ..)
                    if let Some(time) =
                        envelope.source_millis().and_then(|ms| scalars::micros(ms, TimeUnit::Millisecond)) =>
                {
                    column.push(Scalar::Timestamp(time))?
                }
                _ => column.push_absent()?,
            }
        }
        Ok(())
    }

    /// A placeholder would pass for the column's value, and overwrite the real one downstream.
    fn check_complete(&self, image: &[u8]) -> Result<(), Malformed> {
        if !placeholder::occurs_in(image) {
            return Ok(());
        }
        envelope::members(image, |key, value| match self.row.column_named(key) {
            Some(_) if placeholder::fills(value) => {
                Err(Malformed::new("Debezium left out its unchanged value; set the table's REPLICA IDENTITY to FULL")
                    .in_field(key))
            }
            _ => Ok(()),
        })
    }
}

impl Decode for DebeziumDecoder {
    fn push(&mut self, message: &[u8]) -> Result<Pushed, Malformed> {
        let Some(envelope) = Envelope::open(message, &self.schema)? else { return Ok(Pushed::Nothing) };
        if let Some(schema) = envelope.new_schema {
            self.follow_schema(schema)?;
        }
        self.read(&envelope).inspect_err(|_| {
            self.row.truncate(self.rows);
            self.extras.iter_mut().for_each(|(_, column)| column.truncate(self.rows));
        })?;
        self.rows += 1;
        Ok(Pushed::Row)
    }

    /// One follows each delete, so that compaction can drop the key.
    fn push_tombstone(&mut self) -> Result<Pushed, Malformed> {
        Ok(Pushed::Nothing)
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        self.rows = 0;
        self.row.finish().into_iter().chain(self.extras.iter_mut().map(|(_, column)| column.finish())).collect()
    }
}
