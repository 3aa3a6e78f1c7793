//! One Arrow column, built straight from Postgres' text.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryBuilder, BooleanBuilder, Date32Builder, Decimal128Builder, Float32Builder, Float64Builder,
    Int16Builder, Int32Builder, Int64Builder, StringArray, TimestampMicrosecondBuilder,
};
use arrow::datatypes::{DataType, TimeUnit};
use swiftwater_engine::{Error, Result};

use super::values;
use crate::formats::{scalars, type_name};

pub enum ColumnBuilder {
    Boolean(BooleanBuilder),
    Int16(Int16Builder),
    Int32(Int32Builder),
    Int64(Int64Builder),
    Float32(Float32Builder),
    Float64(Float64Builder),
    Decimal(Decimal128Builder, u8, i8),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
    Binary(BinaryBuilder, Vec<u8>),
    /// Checked to be UTF-8 once for the whole batch.
    Text(BinaryBuilder),
}

impl ColumnBuilder {
    pub fn new(data_type: &DataType) -> Result<Self> {
        Ok(match *data_type {
            DataType::Boolean => Self::Boolean(Default::default()),
            DataType::Int16 => Self::Int16(Default::default()),
            DataType::Int32 => Self::Int32(Default::default()),
            DataType::Int64 => Self::Int64(Default::default()),
            DataType::Float32 => Self::Float32(Default::default()),
            DataType::Float64 => Self::Float64(Default::default()),
            DataType::Decimal128(precision, scale) => {
                Self::Decimal(Decimal128Builder::new().with_data_type(data_type.clone()), precision, scale)
            }
            DataType::Date32 => Self::Date(Default::default()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                Self::Timestamp(TimestampMicrosecondBuilder::new().with_data_type(data_type.clone()))
            }
            DataType::Binary => Self::Binary(Default::default(), Vec::new()),
            DataType::Utf8 => Self::Text(Default::default()),
            _ => return Err(Error::invalid(format!("no column of Postgres is read as {}", type_name(data_type)))),
        })
    }

    /// Says whether the value had to become NULL, as a numeric NaN or an infinite date does.
    #[inline]
    pub fn push(&mut self, text: Option<&[u8]>) -> bool {
        macro_rules! append {
            ($builder:ident, $parse:expr) => {{
                let value = text.and_then($parse);
                $builder.append_option(value);
                value.is_none() && text.is_some()
            }};
        }
        match self {
            Self::Boolean(builder) => append!(builder, |text| Some(text == b"t")),
            Self::Int16(builder) => append!(builder, values::integer::<i16>),
            Self::Int32(builder) => append!(builder, values::integer::<i32>),
            Self::Int64(builder) => append!(builder, values::integer::<i64>),
            Self::Float32(builder) => append!(builder, values::float::<f32>),
            Self::Float64(builder) => append!(builder, values::float::<f64>),
            Self::Decimal(builder, precision, scale) => {
                append!(builder, |text| scalars::decimal(str::from_utf8(text).ok()?, *precision, *scale))
            }
            Self::Date(builder) => append!(builder, values::date),
            Self::Timestamp(builder) => append!(builder, values::timestamp),
            Self::Binary(builder, bytes) => append!(builder, |text| values::unhex(text, bytes)),
            Self::Text(builder) => append!(builder, Some),
        }
    }

    pub fn finish(&mut self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Boolean(builder) => Arc::new(builder.finish()),
            Self::Int16(builder) => Arc::new(builder.finish()),
            Self::Int32(builder) => Arc::new(builder.finish()),
            Self::Int64(builder) => Arc::new(builder.finish()),
            Self::Float32(builder) => Arc::new(builder.finish()),
            Self::Float64(builder) => Arc::new(builder.finish()),
            Self::Decimal(builder, ..) => Arc::new(builder.finish()),
            Self::Date(builder) => Arc::new(builder.finish()),
            Self::Timestamp(builder) => Arc::new(builder.finish()),
            Self::Binary(builder, _) => Arc::new(builder.finish()),
            Self::Text(builder) => Arc::new(StringArray::try_from_binary(builder.finish())?),
        })
    }
}
