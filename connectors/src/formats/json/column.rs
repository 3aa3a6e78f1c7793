//! One column while it is being decoded. Unlike Arrow's builders, it can take back the rows of a bad message.

use std::mem;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, BooleanBufferBuilder, Decimal128Array, Float64Array, Int64Array, ListArray,
    MapArray, StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use jiter::{Jiter, Peek};
use swiftwater_engine::{Error, Result};

use super::object::Object;
use super::{Malformed, leaves};
use crate::formats::type_name;

/// A message on its way through the columns.
pub(super) struct Input<'j> {
    pub jiter: Jiter<'j>,
    /// A value of the wrong type becomes null.
    pub permissive: bool,
    /// No value has needed that.
    pub sound: bool,
}

pub(super) struct Column {
    data_type: DataType,
    nullable: bool,
    len: usize,
    /// Nulls are listed, so that the other rows cost nothing.
    null_rows: Vec<usize>,
    values: Values,
}

/// Narrow types share the widest buffer of their kind, and are cast when the batch is finished.
enum Values {
    Booleans(Vec<bool>),
    Integers(Vec<i64>, RangeInclusive<i64>),
    Dates(Vec<i64>),
    Timestamps { micros: Vec<i64>, zoned: bool },
    Floats { values: Vec<f64>, single: bool },
    Decimals { values: Vec<i128>, precision: u8, scale: i8 },
    Strings(Offsets, Vec<u8>),
    Binaries(Offsets, Vec<u8>),
    Lists { offsets: Offsets, item: FieldRef, items: Box<Column> },
    Maps { offsets: Offsets, entry: FieldRef, keys: Box<Column>, values: Box<Column> },
    Structs(Box<Object>),
}

impl Column {
    pub(super) fn new(field: &Field) -> Result<Self> {
        let (data_type, nullable) = (field.data_type().clone(), field.is_nullable());
        Ok(Self { values: Values::new(&data_type)?, data_type, nullable, len: 0, null_rows: Vec::new() })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Adds the value that `input` is at. After an error the column must be truncated.
    #[inline]
    pub(super) fn read(&mut self, input: &mut Input) -> Result<(), Malformed> {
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
            Values::Dates(days) => push(days, leaves::date(jiter)),
            Values::Timestamps { micros, zoned } => push(micros, leaves::timestamp(jiter, peek, *zoned)),
            Values::Decimals { values, precision, scale } => {
                push(values, leaves::decimal(jiter, peek, *precision, *scale))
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
            return Err(Malformed::mismatch(input.jiter.slice_to_current(start), &self.data_type));
        }
        input.sound = false;
        self.truncate(self.len);
        self.push_null();
        Ok(())
    }

    /// Adds a null that the message itself holds or implies.
    pub(super) fn push_absent(&mut self) -> Result<(), Malformed> {
        if !self.nullable {
            return Err(Malformed::new("it is missing or null, but the schema says NOT NULL"));
        }
        self.push_null();
        Ok(())
    }

    pub(super) fn push_null(&mut self) {
        match &mut self.values {
            Values::Booleans(values) => values.push(false),
            Values::Integers(values, _) | Values::Dates(values) | Values::Timestamps { micros: values, .. } => {
                values.push(0)
            }
            Values::Floats { values, .. } => values.push(0.0),
            Values::Decimals { values, .. } => values.push(0),
            Values::Strings(offsets, bytes) | Values::Binaries(offsets, bytes) => offsets.push(bytes.len()),
            Values::Lists { offsets, items, .. } | Values::Maps { offsets, keys: items, .. } => offsets.push(items.len),
            Values::Structs(object) => object.push_null(),
        }
        self.null_rows.push(self.len);
        self.len += 1;
    }

    /// Keeps the first `rows` rows, and drops whatever part of another has been read.
    pub(super) fn truncate(&mut self, rows: usize) {
        self.len = rows;
        self.null_rows.truncate(self.null_rows.partition_point(|&row| row < rows));
        match &mut self.values {
            Values::Booleans(values) => values.truncate(rows),
            Values::Integers(values, _) | Values::Dates(values) | Values::Timestamps { micros: values, .. } => {
                values.truncate(rows)
            }
            Values::Floats { values, .. } => values.truncate(rows),
            Values::Decimals { values, .. } => values.truncate(rows),
            Values::Strings(offsets, bytes) | Values::Binaries(offsets, bytes) => {
                bytes.truncate(offsets.truncate(rows))
            }
            Values::Lists { offsets, items, .. } => items.truncate(offsets.truncate(rows)),
            Values::Maps { offsets, keys, values, .. } => {
                keys.truncate(offsets.truncate(rows));
                values.truncate(keys.len);
            }
            Values::Structs(object) => object.truncate(rows),
        }
    }

    pub(super) fn finish(&mut self) -> ArrayRef {
        let rows = mem::take(&mut self.len);
        let nulls = (!self.null_rows.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(rows);
            valid.append_n(rows, true);
            self.null_rows.drain(..).for_each(|row| valid.set_bit(row, false));
            NullBuffer::new(valid.finish())
        });
        let array = self.values.finish(rows, nulls);
        if *array.data_type() == self.data_type {
            return array;
        }
        cast(&array, &self.data_type).expect("each value was checked against the type as it was read")
    }
}

impl Values {
    fn new(data_type: &DataType) -> Result<Self> {
        let integers = |min: i64, max: i64| Self::Integers(Vec::new(), min..=max);
        let column = |field: &Field| Column::new(field).map(Box::new);
        let offsets = Offsets(vec![0]);
        Ok(match data_type {
            DataType::Boolean => Self::Booleans(Vec::new()),
            DataType::Int8 => integers(i8::MIN.into(), i8::MAX.into()),
            DataType::Int16 => integers(i16::MIN.into(), i16::MAX.into()),
            DataType::Int32 => integers(i32::MIN.into(), i32::MAX.into()),
            DataType::Int64 => integers(i64::MIN, i64::MAX),
            DataType::Float32 => Self::Floats { values: Vec::new(), single: true },
            DataType::Float64 => Self::Floats { values: Vec::new(), single: false },
            &DataType::Decimal128(precision @ 1..=38, scale) => Self::Decimals { values: Vec::new(), precision, scale },
            DataType::Date32 => Self::Dates(Vec::new()),
            DataType::Timestamp(TimeUnit::Microsecond, zone) => {
                Self::Timestamps { micros: Vec::new(), zoned: zone.is_some() }
            }
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Strings(offsets, Vec::new()),
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Self::Binaries(offsets, Vec::new()),
            DataType::List(item) | DataType::LargeList(item) => {
                Self::Lists { offsets, item: item.clone(), items: column(item)? }
            }
            DataType::Map(entry, false) => match entry.data_type() {
                DataType::Struct(pair) if pair[0].data_type().is_string() => {
                    Self::Maps { offsets, entry: entry.clone(), keys: column(&pair[0])?, values: column(&pair[1])? }
                }
                _ => return Err(Error::invalid("the keys of a JSON object are text, so a MAP needs STRING keys")),
            },
            DataType::Struct(fields) => Self::Structs(Box::new(Object::new(fields)?)),
            other => return Err(Error::invalid(format!("{} cannot be read from JSON", type_name(other)))),
        })
    }

    /// `None` if the value is of another kind.
    fn read_nested(&mut self, input: &mut Input, peek: Peek, row: usize) -> Result<Option<()>, Malformed> {
        match (self, peek) {
            (Self::Structs(object), Peek::Object) => object.read(input, row)?,
            (Self::Lists { offsets, items, .. }, Peek::Array) => {
                let first = items.len;
                let mut next = input.jiter.known_array()?;
                while next.is_some() {
                    items.read(input).map_err(|error| error.in_element(items.len - first))?;
                    next = input.jiter.array_step()?;
                }
                offsets.push(items.len);
            }
            (Self::Maps { offsets, keys, values, .. }, Peek::Object) => {
                let Self::Strings(key_offsets, key_bytes) = &mut keys.values else { unreachable!("checked in `new`") };
                let mut next = input.jiter.known_object()?;
                while let Some(key) = next {
                    let start = key_bytes.len();
                    key_bytes.extend_from_slice(key.as_bytes());
                    key_offsets.push(key_bytes.len());
                    keys.len += 1;
                    values
                        .read(input)
                        .map_err(|error| error.in_field(&String::from_utf8_lossy(&key_bytes[start..])))?;
                    next = input.jiter.next_key()?;
                }
                offsets.push(keys.len);
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    fn finish(&mut self, rows: usize, nulls: Option<NullBuffer>) -> ArrayRef {
        match self {
            Self::Booleans(values) => Arc::new(BooleanArray::new(values.drain(..).collect(), nulls)),
            Self::Integers(values, _) | Self::Dates(values) | Self::Timestamps { micros: values, .. } => {
                Arc::new(Int64Array::new(renew(values).into(), nulls))
            }
            Self::Floats { values, .. } => Arc::new(Float64Array::new(renew(values).into(), nulls)),
            Self::Decimals { values, precision, scale } => {
                let data_type = DataType::Decimal128(*precision, *scale);
                Arc::new(Decimal128Array::new(renew(values).into(), nulls).with_data_type(data_type))
            }
            Self::Strings(offsets, bytes) => Arc::new(StringArray::new(offsets.finish(), renew(bytes).into(), nulls)),
            Self::Binaries(offsets, bytes) => Arc::new(BinaryArray::new(offsets.finish(), renew(bytes).into(), nulls)),
            Self::Lists { offsets, item, items } => {
                Arc::new(ListArray::new(item.clone(), offsets.finish(), items.finish(), nulls))
            }
            Self::Maps { offsets, entry, keys, values } => {
                let DataType::Struct(pair) = entry.data_type() else { unreachable!("checked in `new`") };
                let entries = StructArray::new(pair.clone(), vec![keys.finish(), values.finish()], None);
                Arc::new(MapArray::new(entry.clone(), offsets.finish(), entries, nulls, false))
            }
            Self::Structs(object) if object.fields().is_empty() => Arc::new(StructArray::new_empty_fields(rows, nulls)),
            Self::Structs(object) => Arc::new(StructArray::new(object.fields(), object.finish(), nulls)),
        }
    }
}

/// Where each row's bytes or items end, after a first 0.
struct Offsets(Vec<i32>);

impl Offsets {
    fn push(&mut self, end: usize) {
        self.0.push(end as i32);
    }

    /// Returns where the rows that are kept end.
    fn truncate(&mut self, rows: usize) -> usize {
        self.0.truncate(rows + 1);
        self.0[rows] as usize
    }

    fn finish(&mut self) -> OffsetBuffer<i32> {
        let offsets = renew(&mut self.0);
        self.0.push(0);
        OffsetBuffer::new(offsets.into())
    }
}

#[inline]
fn push<T>(values: &mut Vec<T>, value: Option<T>) -> Option<()> {
    value.map(|value| values.push(value))
}

/// Hands a buffer over, and leaves room for a batch a little larger so that the next seldom has to grow.
fn renew<T>(buffer: &mut Vec<T>) -> Vec<T> {
    mem::replace(buffer, Vec::with_capacity(buffer.len() + buffer.len() / 8))
}
