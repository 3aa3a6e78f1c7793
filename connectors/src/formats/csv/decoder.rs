//! A message that is one CSV record, with its cells in the schema's order.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use swiftwater_engine::Result;

use super::{Dialect, check_flat};
use crate::formats::columns::{Column, Record};
use crate::formats::decode::{Decode, Pushed};
use crate::formats::{Malformed, Spelling};

pub(in crate::formats) struct CsvDecoder {
    record: Record,
    rows: usize,
    /// The column, if any, for each cell.
    places: Vec<Option<usize>>,
    dialect: Dialect,
    reader: Reader,
    /// The cell without its quotes.
    cell: Vec<u8>,
}

impl CsvDecoder {
    pub fn new(all: &Fields, wanted: &Fields, dialect: &Dialect, spelling: &Arc<Spelling>) -> Result<Self> {
        check_flat(all)?;
        let record = Record::new(wanted)?.spelled(spelling);
        let places = all.iter().map(|field| record.column_named(field.name())).collect();
        let reader =
            ReaderBuilder::new().delimiter(dialect.separator()).quote(dialect.quote).escape(dialect.escape).build();
        Ok(Self { record, rows: 0, places, dialect: dialect.clone(), reader, cell: Vec::new() })
    }

    fn read(&mut self, message: &[u8]) -> Result<(), Malformed> {
        let mut rest = message.strip_prefix("\u{feff}".as_bytes()).unwrap_or(message);
        while let [before @ .., b'\r' | b'\n'] = rest {
            rest = before;
        }
        while let [b'\r' | b'\n', after @ ..] = rest {
            rest = after;
        }
        // One more, so that the buffer is never full.
        self.cell.resize(self.cell.len().max(rest.len() + 2), 0);
        self.reader.reset();
        for count in 1.. {
            let is_quoted = rest.first() == Some(&self.dialect.quote);
            let (length, is_last) = self.next_cell(&mut rest, is_quoted)?;
            if let Some(&Some(position)) = self.places.get(count - 1) {
                push(&mut self.record.columns[position], &self.cell[..length], is_quoted, &self.dialect)
                    .map_err(|fault| fault.in_field(self.record.fields[position].name()))?;
            }
            if is_last {
                return self.check_width(count);
            }
        }
        unreachable!("a message ends")
    }

    /// The cell's length, and whether it is the last.
    fn next_cell(&mut self, rest: &mut &[u8], is_quoted: bool) -> Result<(usize, bool), Malformed> {
        if rest.is_empty() {
            return Ok((0, true));
        }
        let (outcome, read, length) = self.reader.read_field(rest, &mut self.cell);
        *rest = &rest[read..];
        match outcome {
            ReadFieldResult::Field { record_end: false } => Ok((length, false)),
            ReadFieldResult::Field { record_end: true } => Err(Malformed::new("the message has more than one line")),
            // Only within quotes does a line's end not end the cell.
            _ if is_quoted && self.reader.read_field(b"\n", &mut [0; 2]).0 == ReadFieldResult::InputEmpty => {
                Err(Malformed::new("a quote is never closed"))
            }
            _ => Ok((length, true)),
        }
    }

    fn check_width(&self, cells: usize) -> Result<(), Malformed> {
        let hint = if cells == 1 && self.dialect.separator.is_none() { "; is `sep` right?" } else { "" };
        match self.places.len() {
            width if width == cells => Ok(()),
            width => Err(Malformed::new(format!("the message has {cells} columns, but the schema has {width}{hint}"))),
        }
    }
}

/// Text in quotes is kept as it is, so that `""` is not null.
fn push(column: &mut Column, cell: &[u8], is_quoted: bool, dialect: &Dialect) -> Result<(), Malformed> {
    let cell = str::from_utf8(cell).map_err(|_| Malformed::new("it is not text in UTF-8"))?;
    match dialect.value(cell) {
        _ if is_quoted && (column.data_type.is_string() || column.data_type.is_binary()) => column.push_text(cell),
        _ if dialect.is_quoted_late(cell) => Err(Malformed::new("a space comes before an opening quote")),
        Some(text) => column.push_text(text),
        None => column.push_absent(),
    }
}

impl Decode for CsvDecoder {
    fn push(&mut self, message: &[u8]) -> Result<Pushed, Malformed> {
        self.read(message).inspect_err(|_| self.record.truncate(self.rows))?;
        self.rows += 1;
        Ok(Pushed::Row)
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        self.rows = 0;
        self.record.finish()
    }
}
