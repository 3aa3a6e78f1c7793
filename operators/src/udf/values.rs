//! The Rust types that a function of one row can take and return.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{DateTime, NaiveDate, Utc};

use super::UdfError;

/// Any [`Value`], `&str`, `&[u8]`, or an `Option` of one of them.
pub trait Argument {
    #[doc(hidden)]
    type Borrowed<'a>;

    #[doc(hidden)]
    fn data_type() -> DataType;

    /// Reads a row, or gives `None` where the function cannot be called.
    #[doc(hidden)]
    fn reader<'a>(column: &'a ArrayRef) -> impl Fn(usize) -> Option<Self::Borrowed<'a>>;
}

/// `bool`, an integer, a float, `String`, `Vec<u8>`, `NaiveDate` or `DateTime<Utc>`.
pub trait Value: Argument + Sized {
    #[doc(hidden)]
    fn collect(values: impl Iterator<Item = Result<Option<Self>, UdfError>>) -> Result<ArrayRef, UdfError>;
}

/// A [`Value`], alone or inside `Option` and `Result`.
pub trait Returned {
    #[doc(hidden)]
    type Value: Value;

    #[doc(hidden)]
    fn into_value(self) -> Result<Option<Self::Value>, UdfError>;
}

impl<T: Argument> Argument for Option<T> {
    type Borrowed<'a> = Option<T::Borrowed<'a>>;

    fn data_type() -> DataType {
        T::data_type()
    }

    fn reader<'a>(column: &'a ArrayRef) -> impl Fn(usize) -> Option<Self::Borrowed<'a>> {
        let read = T::reader(column);
        move |row| Some(read(row))
    }
}

impl<T: Returned> Returned for Option<T> {
    type Value = T::Value;

    fn into_value(self) -> Result<Option<T::Value>, UdfError> {
        self.map_or(Ok(None), T::into_value)
    }
}

impl<T: Returned, E: Display> Returned for Result<T, E> {
    type Value = T::Value;

    fn into_value(self) -> Result<Option<T::Value>, UdfError> {
        self.map_err(|error| error.to_string())?.into_value()
    }
}

/// `$read` turns an item of `$array` into an `Option` of the Rust type.
macro_rules! argument {
    ($type:ty, $borrowed:ty, $array:ty, $data_type:expr, $read:expr) => {
        impl Argument for $type {
            type Borrowed<'a> = $borrowed;

            fn data_type() -> DataType {
                $data_type
            }

            fn reader<'a>(column: &'a ArrayRef) -> impl Fn(usize) -> Option<Self::Borrowed<'a>> {
                let column: &$array = column.as_any().downcast_ref().expect("the planner casts each argument");
                move |row| column.is_valid(row).then(|| column.value(row)).and_then($read)
            }
        }
    };
}

/// `$write` turns the Rust type into an item of `$array`, and `$finish` completes the array's type.
macro_rules! value {
    ($type:ty, $array:ty, $data_type:expr) => {
        value!($type, $array, $data_type, |item| Some(item.to_owned()), std::convert::identity, std::convert::identity);
    };
    ($type:ty, $array:ty, $data_type:expr, $read:expr, $write:expr, $finish:expr) => {
        argument!($type, $type, $array, $data_type, $read);

        impl Value for $type {
            fn collect(values: impl Iterator<Item = Result<Option<Self>, UdfError>>) -> Result<ArrayRef, UdfError> {
                let items = values.map(|value| value.map(|value| value.map($write)));
                // Some arrays must know their length first, which an iterator that can fail does not.
                Ok(Arc::new(items.collect::<Result<Vec<_>, _>>().map(<$array>::from_iter).map($finish)?))
            }
        }

        impl Returned for $type {
            type Value = Self;

            fn into_value(self) -> Result<Option<Self>, UdfError> {
                Ok(Some(self))
            }
        }
    };
}

argument!(&str, &'a str, StringArray, DataType::Utf8, Some);
argument!(&[u8], &'a [u8], BinaryArray, DataType::Binary, Some);
value!(bool, BooleanArray, DataType::Boolean);
value!(i8, Int8Array, DataType::Int8);
value!(i16, Int16Array, DataType::Int16);
value!(i32, Int32Array, DataType::Int32);
value!(i64, Int64Array, DataType::Int64);
value!(u32, UInt32Array, DataType::UInt32);
value!(u64, UInt64Array, DataType::UInt64);
value!(f32, Float32Array, DataType::Float32);
value!(f64, Float64Array, DataType::Float64);
value!(String, StringArray, DataType::Utf8);
value!(Vec<u8>, BinaryArray, DataType::Binary);
value!(
    NaiveDate,
    Date32Array,
    DataType::Date32,
    NaiveDate::from_epoch_days,
    |date| date.to_epoch_days(),
    std::convert::identity
);
value!(
    DateTime<Utc>,
    TimestampMicrosecondArray,
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
    DateTime::from_timestamp_micros,
    |time| time.timestamp_micros(),
    |times| times.with_timezone("UTC")
);
