//! Arrow rows as compact JSON. Types are looked at once a batch, so writing a row is little more than copying.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, LargeBinaryArray, LargeStringArray, StringArray, StringViewArray, UnionArray,
    new_empty_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Fields, Float32Type, Float64Type, Int64Type, TimeUnit,
    UInt64Type,
};
use swiftwater_engine::{Error, Result};

use super::write;
use crate::formats::Spelling;
use crate::formats::cells::in_column;
use crate::formats::encode::{Encode, Output};

/// Writes each row as one object, with its fields in order.
#[derive(Clone, Debug)]
pub struct JsonEncoder {
    keys: Vec<Key>,
    style: Style,
}

#[derive(Clone, Debug)]
struct Style {
    ignore_nulls: bool,
    spelling: Arc<Spelling>,
}

/// `,"name":`, ready to copy.
type Key = Vec<u8>;

impl JsonEncoder {
    /// Fails if a field has a type that JSON cannot hold.
    pub fn new(fields: &Fields, ignore_null_fields: bool) -> Result<Self> {
        for field in fields {
            json_values(&new_empty_array(field.data_type()), ignore_null_fields).map_err(in_column(field.name()))?;
        }
        Ok(Self { keys: keys_of(fields), style: Style { ignore_nulls: ignore_null_fields, spelling: Arc::default() } })
    }

    pub(crate) fn spelled(mut self, spelling: &Arc<Spelling>) -> Self {
        self.style.spelling = spelling.clone();
        self
    }

    pub fn bind(&self, columns: &[ArrayRef]) -> Result<JsonValues<'_>> {
        let shape = Shape::objects(Cow::Borrowed(&self.keys), columns, &self.style)?;
        Ok(JsonValues { nulls: None, shape })
    }
}

impl Encode for JsonEncoder {
    fn encode(&self, columns: &[ArrayRef], output: &mut Output) -> Result<()> {
        let rows = self.bind(columns)?;
        output.fill(|row, out| {
            rows.write(row, out);
            Ok(())
        })
    }
}

/// Prepares one column of any type.
pub fn json_values(array: &dyn Array, ignore_null_fields: bool) -> Result<JsonValues<'static>> {
    styled(array, &Style { ignore_nulls: ignore_null_fields, spelling: Arc::default() })
}

fn styled(array: &dyn Array, style: &Style) -> Result<JsonValues<'static>> {
    let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    Ok(JsonValues { nulls, shape: Shape::of(array, style)? })
}

/// A column's values or a batch's rows, ready to be written.
pub struct JsonValues<'a> {
    nulls: Option<NullBuffer>,
    shape: Shape<'a>,
}

enum Shape<'a> {
    Nulls,
    Booleans(BooleanBuffer),
    Integers(ScalarBuffer<i64>),
    Unsigned(ScalarBuffer<u64>),
    Singles(ScalarBuffer<f32>),
    Doubles(ScalarBuffer<f64>),
    Decimals(ScalarBuffer<i128>, usize),
    /// Numbers that Arrow has already spelled.
    Digits(StringArray),
    Strings(StringArray),
    LargeStrings(LargeStringArray),
    StringViews(StringViewArray),
    Binaries(LargeBinaryArray),
    Dates(ScalarBuffer<i32>, Arc<Spelling>),
    Timestamps {
        ticks: ScalarBuffer<i64>,
        unit: TimeUnit,
        zoned: bool,
        spelling: Arc<Spelling>,
    },
    Lists(OffsetBuffer<i64>, Box<JsonValues<'a>>),
    Maps(OffsetBuffer<i32>, Box<[JsonValues<'a>; 2]>),
    Objects {
        keys: Cow<'a, [Key]>,
        fields: Vec<JsonValues<'a>>,
        ignore_nulls: bool,
    },
    Unions(Box<UnionArray>, Vec<(i8, JsonValues<'a>)>),
}

impl<'a> Shape<'a> {
    /// Rare types are cast to the common one of their kind.
    fn of(array: &dyn Array, style: &Style) -> Result<Self> {
        let unwritable = |cause| Error::invalid(format!("{} cannot be written as JSON: {cause}", array.data_type()));
        let to = |data_type: &DataType| cast(array, data_type).map_err(unwritable);
        let via = |data_type: &DataType| Self::of(&to(data_type)?, style);
        let child = |array: &dyn Array| styled(array, style);
        Ok(match array.data_type() {
            DataType::Null => Self::Nulls,
            DataType::Boolean => Self::Booleans(array.as_boolean().values().clone()),
            DataType::Int64 => Self::Integers(numbers::<Int64Type>(array)),
            DataType::UInt64 => Self::Unsigned(numbers::<UInt64Type>(array)),
            DataType::Int8 | DataType::Int16 | DataType::Int32 => via(&DataType::Int64)?,
            DataType::UInt8 | DataType::UInt16 | DataType::UInt32 => via(&DataType::Int64)?,
            DataType::Float16 => via(&DataType::Float32)?,
            DataType::Float32 => Self::Singles(numbers::<Float32Type>(array)),
            DataType::Float64 => Self::Doubles(numbers::<Float64Type>(array)),
            &DataType::Decimal128(_, scale @ 0..) => Self::Decimals(numbers::<Decimal128Type>(array), scale as usize),
            DataType::Decimal32(..) | DataType::Decimal64(..) | DataType::Decimal128(..) | DataType::Decimal256(..) => {
                Self::Digits(to(&DataType::Utf8)?.as_string().clone())
            }
            DataType::Utf8 => Self::Strings(array.as_string().clone()),
            DataType::LargeUtf8 => Self::LargeStrings(array.as_string().clone()),
            DataType::Utf8View => Self::StringViews(array.as_string_view().clone()),
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
                Self::Binaries(to(&DataType::LargeBinary)?.as_binary().clone())
            }
            DataType::Date32 => Self::Dates(numbers::<Date32Type>(array), style.spelling.clone()),
            DataType::Date64 => via(&DataType::Date32)?,
            DataType::Timestamp(unit, zone) => {
                let ticks = numbers::<Int64Type>(&to(&DataType::Int64)?);
                Self::Timestamps { ticks, unit: *unit, zoned: zone.is_some(), spelling: style.spelling.clone() }
            }
            DataType::Time32(_) | DataType::Time64(_) | DataType::Duration(_) | DataType::Interval(_) => {
                via(&DataType::Utf8)?
            }
            DataType::LargeList(_) => {
                let lists = array.as_list::<i64>();
                Self::Lists(lists.offsets().clone(), Box::new(child(lists.values())?))
            }
            DataType::List(item)
            | DataType::ListView(item)
            | DataType::LargeListView(item)
            | DataType::FixedSizeList(item, _) => via(&DataType::LargeList(item.clone()))?,
            DataType::Map(..) => {
                let maps = array.as_map();
                Self::Maps(maps.offsets().clone(), Box::new([child(maps.keys())?, child(maps.values())?]))
            }
            DataType::Struct(fields) => Self::objects(keys_of(fields).into(), array.as_struct().columns(), style)?,
            DataType::Dictionary(_, values) => via(values)?,
            DataType::RunEndEncoded(_, values) => via(values.data_type())?,
            DataType::Union(fields, _) => {
                let union = array.as_union();
                let members = fields.iter().map(|(id, _)| Ok((id, child(union.child(id))?)));
                Self::Unions(Box::new(union.clone()), members.collect::<Result<_>>()?)
            }
        })
    }

    fn objects(keys: Cow<'a, [Key]>, columns: &[ArrayRef], style: &Style) -> Result<Self> {
        let fields = columns.iter().map(|column| styled(column, style)).collect::<Result<_>>()?;
        Ok(Self::Objects { keys, fields, ignore_nulls: style.ignore_nulls })
    }
}

impl JsonValues<'_> {
    /// Appends the JSON of one row.
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) { out.extend_from_slice(b"null") } else { self.write_present(row, out) }
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Small enough to inline into an object's loop, so that the commonest types cost no call.
    #[inline(always)]
    fn write_present(&self, row: usize, out: &mut Vec<u8>) {
        match &self.shape {
            Shape::Integers(values) => write::integer(values[row], out),
            Shape::Strings(values) => write::string(values.value(row), out),
            Shape::StringViews(values) => write::string(values.value(row), out),
            Shape::Objects { keys, fields, ignore_nulls } => write_object(keys, fields, *ignore_nulls, row, out),
            _ => self.write_rarer(row, out),
        }
    }

    fn write_rarer(&self, row: usize, out: &mut Vec<u8>) {
        match &self.shape {
            Shape::Integers(_) | Shape::Strings(_) | Shape::StringViews(_) | Shape::Objects { .. } => {
                self.write(row, out)
            }
            Shape::Nulls => out.extend_from_slice(b"null"),
            Shape::Booleans(values) => out.extend_from_slice(if values.value(row) { b"true" } else { b"false" }),
            Shape::Unsigned(values) => write::integer(values[row], out),
            Shape::Singles(values) => write::float(values[row], out),
            Shape::Doubles(values) => write::float(values[row], out),
            Shape::Decimals(values, scale) => write::decimal(values[row], *scale, out),
            Shape::Digits(values) => out.extend_from_slice(values.value(row).as_bytes()),
            Shape::LargeStrings(values) => write::string(values.value(row), out),
            Shape::Binaries(values) => write::binary(values.value(row), out),
            Shape::Dates(days, spelling) => write::spelled_date(days[row], spelling, out),
            Shape::Timestamps { ticks, unit, zoned, spelling } => {
                write::spelled_timestamp(ticks[row], *unit, *zoned, spelling, out)
            }
            Shape::Lists(offsets, items) => enclose(*b"[]", out, |out| {
                for item in offsets[row] as usize..offsets[row + 1] as usize {
                    out.push(b',');
                    items.write(item, out);
                }
            }),
            Shape::Maps(offsets, pair) => enclose(*b"{}", out, |out| {
                let [keys, values] = &**pair;
                for entry in offsets[row] as usize..offsets[row + 1] as usize {
                    out.push(b',');
                    write::as_string(out, |out| keys.write(entry, out));
                    out.push(b':');
                    values.write(entry, out);
                }
            }),
            Shape::Unions(union, members) => {
                let chosen = members.iter().filter(|(id, _)| *id == union.type_id(row));
                chosen.for_each(|(_, member)| member.write(union.value_offset(row), out));
            }
        }
    }
}

fn write_object(keys: &[Key], fields: &[JsonValues], ignore_nulls: bool, row: usize, out: &mut Vec<u8>) {
    enclose(*b"{}", out, |out| {
        for (key, field) in keys.iter().zip(fields) {
            if !field.is_null(row) {
                out.extend_from_slice(key);
                field.write_present(row, out);
            } else if !ignore_nulls {
                out.extend_from_slice(key);
                out.extend_from_slice(b"null");
            }
        }
    });
}

/// `members` puts a comma before each one, and the first of those becomes the opening bracket.
#[inline]
fn enclose([open, close]: [u8; 2], out: &mut Vec<u8>, members: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    members(out);
    match out.get_mut(start) {
        Some(comma) => *comma = open,
        None => out.push(open),
    }
    out.push(close);
}

fn keys_of(fields: &Fields) -> Vec<Key> {
    fields.iter().map(|field| format!(",{}:", serde_json::Value::from(field.name().as_str())).into_bytes()).collect()
}

fn numbers<T: ArrowPrimitiveType>(array: &dyn Array) -> ScalarBuffer<T::Native> {
    array.as_primitive::<T>().values().clone()
}
