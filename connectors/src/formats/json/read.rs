//! Sends each JSON value to its column.

use arrow::datatypes::{DataType, Field};
use jiter::{Jiter, Peek};
use swiftwater_engine::{Error, Result};

use super::{faults, leaves};
use crate::formats::Malformed;
use crate::formats::columns::{Column, Record, Values, pair_of, push};

/// A message on its way through the columns.
pub(in crate::formats) struct Input<'j> {
    pub jiter: Jiter<'j>,
    /// A value of the wrong type becomes null.
    pub permissive: bool,
    /// No value has needed that.
    pub sound: bool,
}

impl<'j> Input<'j> {
    #[inline]
    pub(in crate::formats) fn strict(json: &'j [u8]) -> Self {
        Self { jiter: Jiter::new(json).with_allow_inf_nan(), permissive: false, sound: true }
    }

    /// Refuses any other kind of value.
    pub(in crate::formats) fn at_object(json: &'j [u8]) -> Result<Self, Malformed> {
        let mut input = Self::strict(json);
        if matches!(input.jiter.peek(), Ok(Peek::Object)) { Ok(input) } else { Err(faults::not_an_object(json)) }
    }
}

/// Refuses a map that JSON cannot fill.
pub(in crate::formats) fn check_keys(field: &Field) -> Result<()> {
    match field.data_type() {
        DataType::Map(entry, _) if !pair_of(entry)[0].data_type().is_string() => {
            Err(Error::invalid("the keys of a JSON object are text, so a MAP needs STRING keys"))
        }
        DataType::Map(entry, _) => check_keys(&pair_of(entry)[1]),
        DataType::List(item) | DataType::LargeList(item) => check_keys(item),
        DataType::Struct(fields) => fields.iter().try_for_each(|field| check_keys(field)),
        _ => Ok(()),
    }
    .map_err(|error| error.context(format!("field `{}`", field.name())))
}

impl Record {
    /// Reads the object that `input` is at into row `row`, the next of every column.
    pub(in crate::formats) fn read_json(&mut self, input: &mut Input, row: usize) -> Result<(), Malformed> {
        let (mut place, mut filled) = (0, 0);
        let mut next = input.jiter.known_object()?;
        while let Some(key) = next {
            match self.keys.column_of(key, place) {
                Some(index) => {
                    let column = &mut self.columns[index];
                    if column.len == row {
                        filled += 1;
                    } else {
                        // The last of two equal keys wins.
                        column.truncate(row);
                    }
                    column.read_json(input).map_err(|error| error.in_field(self.fields[index].name()))?;
                }
                None => input.jiter.next_skip()?,
            }
            place += 1;
            next = input.jiter.next_key()?;
        }
        self.complete(row, filled)
    }
}

impl Column {
    /// Adds the value that `input` is at. After an error the column must be truncated.
    #[inline]
    pub(in crate::formats) fn read_json(&mut self, input: &mut Input) -> Result<(), Malformed> {
        let peek = input.jiter.peek()?;
        if peek == Peek::Null {
            input.jiter.known_null()?;
            return self.push_absent();
        }
        let start = input.jiter.current_index();
        let jiter = &mut input.jiter;
        let fitted = match &mut self.values {
            Values::Integers(values, range) => push(values, leaves::integer(jiter, peek).filter(|n| range.contains(n))),
            Values::Strings(offsets, bytes) => leaves::string(jiter, peek, bytes).map(|()| offsets.push(bytes.len())),
            Values::Binaries(offsets, bytes) => leaves::binary(jiter, bytes).map(|()| offsets.push(bytes.len())),
            Values::Booleans(values) => push(values, jiter.known_bool(peek).ok()),
            Values::Floats { values, single } => push(values, leaves::float(jiter, peek, *single)),
            Values::Dates(days) => push(days, leaves::date(jiter, peek, &self.spelling)),
            Values::Timestamps { micros, zoned } => {
                push(micros, leaves::timestamp(jiter, peek, *zoned, &self.spelling))
            }
            Values::Decimals { values, precision, scale } => {
                push(values, leaves::decimal(jiter, peek, *precision, *scale, &self.spelling))
            }
            nested => nested.read_nested(input, peek, self.len)?,
        };
        if fitted.is_none() {
            return self.misfit(input, start);
        }
        self.len += 1;
        Ok(())
    }

    #[cold]
    fn misfit(&mut self, input: &mut Input, start: usize) -> Result<(), Malformed> {
        // Skipping the value finds its end, or the broken syntax that was the real cause.
        if input.jiter.current_index() == start {
            input.jiter.next_skip()?;
        }
        if !(input.permissive && self.nullable) {
            return Err(faults::mismatch(input.jiter.slice_to_current(start), &self.data_type, &self.spelling));
        }
        input.sound = false;
        self.truncate(self.len);
        self.push_null();
        Ok(())
    }
}

impl Values {
    /// `None` if the value is of another kind.
    fn read_nested(&mut self, input: &mut Input, peek: Peek, row: usize) -> Result<Option<()>, Malformed> {
        match (self, peek) {
            (Self::Structs(record), Peek::Object) => record.read_json(input, row)?,
            (Self::Lists { offsets, items, .. }, Peek::Array) => {
                let first = items.len;
                let mut next = input.jiter.known_array()?;
                while next.is_some() {
                    items.read_json(input).map_err(|error| error.in_element(items.len - first))?;
                    next = input.jiter.array_step()?;
                }
                offsets.push(items.len);
            }
            (Self::Maps { offsets, pair, .. }, Peek::Object) => {
                let [keys, values] = &mut **pair;
                let Self::Strings(key_offsets, key_bytes) = &mut keys.values else {
                    unreachable!("checked by `check_keys`")
                };
                let mut next = input.jiter.known_object()?;
                while let Some(key) = next {
                    let start = key_bytes.len();
                    key_bytes.extend_from_slice(key.as_bytes());
                    key_offsets.push(key_bytes.len());
                    keys.len += 1;
                    values
                        .read_json(input)
                        .map_err(|error| error.in_field(&String::from_utf8_lossy(&key_bytes[start..])))?;
                    next = input.jiter.next_key()?;
                }
                offsets.push(keys.len);
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }
}
