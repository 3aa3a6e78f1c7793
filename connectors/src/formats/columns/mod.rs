//! Columns while they are being decoded. Unlike Arrow's builders, they can take back the rows of a bad message.

mod record;
mod scalar;

use std::mem;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, BooleanBufferBuilder, Decimal128Array, Float64Array, Int64Array, ListArray,
    MapArray, StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use swiftwater_engine::{Error, Result};

pub(crate) use self::record::Record;
pub(crate) use self::scalar::Scalar;
use super::{Malformed, Spelling, type_name};

pub(crate) struct Column {
    pub(super) data_type: DataType,
    pub(super) nullable: bool,
    pub(super) spelling: Arc<Spelling>,
    /// Whoever adds to `values` counts the row here.
    pub(super) len: usize,
    /// Nulls are listed, so that the other rows cost nothing.
    null_rows: Vec<usize>,
    pub(super) values: Values,
}

/// Narrow types share the widest buffer of their kind, and are cast when the batch is finished.
pub(super) enum Values {
    Booleans(Vec<bool>),
    Integers(Vec<i64>, RangeInclusive<i64>),
    Dates(Vec<i64>),
    Timestamps { micros: Vec<i64>, zoned: bool },
    Floats { values: Vec<f64>, single: bool },
    Decimals { values: Vec<i128>, precision: u8, scale: i8 },
    Strings(Offsets, Vec<u8>),
    Binaries(Offsets, Vec<u8>),
    Lists { offsets: Offsets, item: FieldRef, items: Box<Column> },
    Maps { offsets: Offsets, entry: FieldRef, pair: Box<[Column; 2]> },
    Structs(Box<Record>),
}

impl Column {
    pub(crate) fn new(field: &Field) -> Result<Self> {
        let (data_type, nullable) = (field.data_type().clone(), field.is_nullable());
        let values = Values::new(&data_type)?;
        Ok(Self { values, data_type, nullable, spelling: Arc::default(), len: 0, null_rows: Vec::new() })
    }

    /// Says how the column, and every column within it, is spelled.
    pub(crate) fn spell(&mut self, spelling: &Arc<Spelling>) {
        self.spelling = spelling.clone();
        self.children().iter_mut().for_each(|child| child.spell(spelling));
    }

    /// A list's items, a map's keys and values, or a struct's fields.
    pub(super) fn children(&mut self) -> &mut [Column] {
        match &mut self.values {
            Values::Lists { items, .. } => std::slice::from_mut(&mut **items),
            Values::Maps { pair, .. } => &mut pair[..],
            Values::Structs(record) => &mut record.columns,
            _ => &mut [],
        }
    }

    /// Adds the list, map or struct whose parts have been added to the [children](Self::children).
    pub(super) fn end_nested(&mut self) {
        match &mut self.values {
            Values::Lists { offsets, items, .. } => offsets.push(items.len),
            Values::Maps { offsets, pair, .. } => offsets.push(pair[0].len),
            _ => {}
        }
        self.len += 1;
    }

    /// Adds a null that the message itself holds or implies.
    pub(crate) fn push_absent(&mut self) -> Result<(), Malformed> {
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
            Values::Lists { offsets, items, .. } => offsets.push(items.len),
            Values::Maps { offsets, pair, .. } => offsets.push(pair[0].len),
            Values::Structs(record) => record.push_null(),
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
            Values::Maps { offsets, pair, .. } => {
                let entries = offsets.truncate(rows);
                pair.iter_mut().for_each(|column| column.truncate(entries));
            }
            Values::Structs(record) => record.truncate(rows),
        }
    }

    pub(crate) fn finish(&mut self) -> ArrayRef {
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
                Self::Lists { offsets, item: item.clone(), items: Box::new(Column::new(item)?) }
            }
            DataType::Map(entry, false) => {
                let pair = pair_of(entry);
                let pair = Box::new([Column::new(&pair[0])?, Column::new(&pair[1])?]);
                Self::Maps { offsets, entry: entry.clone(), pair }
            }
            DataType::Struct(fields) => Self::Structs(Box::new(Record::new(fields)?)),
            other => return Err(Error::invalid(format!("{} cannot be decoded", type_name(other)))),
        })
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
            Self::Maps { offsets, entry, pair } => {
                let columns = pair.iter_mut().map(Column::finish).collect();
                let entries = StructArray::new(pair_of(entry).clone(), columns, None);
                Arc::new(MapArray::new(entry.clone(), offsets.finish(), entries, nulls, false))
            }
            Self::Structs(record) if record.fields.is_empty() => Arc::new(StructArray::new_empty_fields(rows, nulls)),
            Self::Structs(record) => Arc::new(StructArray::new(record.fields.clone(), record.finish(), nulls)),
        }
    }
}

/// The key and the value of a map's entry.
pub(super) fn pair_of(entry: &Field) -> &Fields {
    let DataType::Struct(pair) = entry.data_type() else { unreachable!("Arrow's maps hold structs") };
    pair
}

pub(super) fn map_type(key: DataType, value: DataType) -> DataType {
    let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Field::new_struct("entries", pair, false).into(), false)
}

/// Where each row's bytes or items end, after a first 0.
pub(super) struct Offsets(Vec<i32>);

impl Offsets {
    #[inline]
    pub(super) fn push(&mut self, end: usize) {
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
pub(super) fn push<T>(values: &mut Vec<T>, value: Option<T>) -> Option<()> {
    value.map(|value| values.push(value))
}

/// Hands a buffer over, and leaves room for a batch a little larger so that the next seldom has to grow.
fn renew<T>(buffer: &mut Vec<T>) -> Vec<T> {
    mem::replace(buffer, Vec::with_capacity(buffer.len() + buffer.len() / 8))
}
