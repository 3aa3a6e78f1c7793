//! Which Arrow types go into which columns, and in what form they travel.

use arrow::array::new_empty_array;
use arrow::datatypes::{DataType, FieldRef};
use swiftwater_engine::{Error, Result};
use tokio_postgres::types::Type;

use super::names::quote;
use crate::formats::{json_values, type_name};

/// Arrow's types, with those together that Postgres does not tell apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind<'a> {
    Null,
    Boolean,
    /// With the narrowest column type that holds it.
    Integer(&'static str),
    Single,
    Double,
    Decimal {
        precision: u8,
        scale: i8,
    },
    Text,
    Bytes,
    Date,
    Timestamp {
        zoned: bool,
    },
    Time,
    Interval,
    List(&'a FieldRef),
    Nested,
}

impl<'a> Kind<'a> {
    pub fn of(data_type: &'a DataType) -> Self {
        use DataType::*;
        match data_type {
            Null => Self::Null,
            Boolean => Self::Boolean,
            Int8 | Int16 | UInt8 => Self::Integer("smallint"),
            Int32 | UInt16 => Self::Integer("integer"),
            Int64 | UInt32 => Self::Integer("bigint"),
            UInt64 => Self::Decimal { precision: 20, scale: 0 },
            Float16 | Float32 => Self::Single,
            Float64 => Self::Double,
            &(Decimal32(precision, scale)
            | Decimal64(precision, scale)
            | Decimal128(precision, scale)
            | Decimal256(precision, scale)) => Self::Decimal { precision, scale },
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Bytes,
            Date32 | Date64 => Self::Date,
            Timestamp(_, zone) => Self::Timestamp { zoned: zone.is_some() },
            Time32(_) | Time64(_) => Self::Time,
            Duration(_) | Interval(_) => Self::Interval,
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
                Self::List(item)
            }
            Struct(_) | Map(..) | Union(..) => Self::Nested,
            Dictionary(_, values) => Self::of(values),
            RunEndEncoded(_, values) => Self::of(values.data_type()),
        }
    }

    /// The type of its column in a table that the sink creates.
    pub fn column_type(self) -> String {
        let name = match self {
            Self::Boolean => "boolean",
            Self::Integer(name) => name,
            Self::Single => "real",
            Self::Double => "double precision",
            Self::Decimal { precision, scale: scale @ 0.. } => return format!("numeric({precision}, {scale})"),
            Self::Decimal { .. } => "numeric",
            Self::Text | Self::Null => "text",
            Self::Bytes => "bytea",
            Self::Date => "date",
            Self::Timestamp { zoned: true } => "timestamptz",
            Self::Timestamp { zoned: false } => "timestamp",
            Self::Time => "time",
            Self::Interval => "interval",
            Self::List(item) => match Self::of(item.data_type()).column_type() {
                item if item == "jsonb" => "jsonb",
                item => return item + "[]",
            },
            Self::Nested => "jsonb",
        };
        name.to_owned()
    }
}

/// A column's type, beneath any domains.
pub struct BaseType {
    pub schema: String,
    pub name: String,
    /// `pg_type.typcategory`.
    pub category: String,
    /// With its length or precision, as SQL spells it.
    pub sized: String,
}

impl BaseType {
    /// What a value is cast to. A cast to `varchar(3)`, or to a domain over it, would silently cut the value short;
    /// without the length, it is the assignment to the column that checks it.
    pub fn without_size(&self) -> String {
        format!("{}.{}", quote(&self.schema), quote(&self.name))
    }

    /// What a key is cast to in order to find its row: rounded as it was when stored, but never cut short.
    pub fn as_stored(&self) -> String {
        if matches!(&*self.category, "N" | "D" | "T") { self.sized.clone() } else { self.without_size() }
    }
}

/// The element type of the array in which a column's values are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    Boolean,
    Integer,
    Single,
    Double,
    Bytes,
    Date,
    /// UTC on both sides, so that the session's time zone never matters.
    Timestamp {
        zoned: bool,
    },
    /// A timestamp on 1 January 1970, which is what a batch read makes of a `time`.
    TimeOfDay,
    Interval,
    /// Read by the column type's own input function.
    Text,
    Json,
    /// Text too, because `unnest` would flatten an array of arrays.
    ArrayLiteral,
}

impl Wire {
    /// Refuses what would lose more than the column's own precision does, such as a fraction in an integer column.
    pub fn between(from: &DataType, to: &BaseType) -> Result<Self> {
        let name = if to.schema == "pg_catalog" { &*to.name } else { "" };
        let (is_integer, is_float) = (matches!(name, "int2" | "int4" | "int8"), matches!(name, "float4" | "float8"));
        let (is_text, is_array) = (to.category == "S", to.category == "A");
        let wire = match (Kind::of(from), name) {
            // These two cut a long value short without an error.
            (_, "name" | "char") => None,
            (Kind::Text, "bytea") | (Kind::Bytes, "bytea") => Some(Self::Bytes),
            (Kind::Null | Kind::Text, _) => Some(Self::Text),
            (_, "json" | "jsonb") => Some(Self::Json),
            (Kind::List(_) | Kind::Nested, _) if is_text => Some(Self::Json),
            (Kind::List(_), _) if is_array => Some(Self::ArrayLiteral),
            (Kind::Boolean, "bool") => Some(Self::Boolean),
            (Kind::Integer(_), _) if is_integer || is_float || name == "numeric" => Some(Self::Integer),
            (Kind::Single, _) if is_float => Some(Self::Single),
            (Kind::Double, _) if is_float => Some(Self::Double),
            // The server's own cast from a float keeps only 15 digits.
            (Kind::Single | Kind::Double | Kind::Decimal { .. }, "numeric") => Some(Self::Text),
            (Kind::Decimal { scale, .. }, _) if is_float || is_integer && scale <= 0 => Some(Self::Text),
            (Kind::Date, "date") => Some(Self::Date),
            (Kind::Date | Kind::Timestamp { .. }, "timestamp" | "timestamptz") => {
                Some(Self::Timestamp { zoned: name == "timestamptz" })
            }
            (Kind::Time, "time") => Some(Self::Text),
            (Kind::Interval, "interval") => Some(Self::Interval),
            (Kind::Bytes, _) => None,
            _ => is_text.then_some(Self::Text),
        };
        if wire == Some(Self::Json) {
            json_values(&new_empty_array(from), false)?;
        }
        wire.ok_or_else(|| {
            Error::invalid(format!("{} cannot be stored as {}", type_name(from), to.sized))
                .with_help("CAST it in the query, or change the column's type")
        })
    }

    /// The types of an element and of the array.
    pub fn types(self) -> (Type, Type) {
        match self {
            Self::Boolean => (Type::BOOL, Type::BOOL_ARRAY),
            Self::Integer => (Type::INT8, Type::INT8_ARRAY),
            Self::Single => (Type::FLOAT4, Type::FLOAT4_ARRAY),
            Self::Double => (Type::FLOAT8, Type::FLOAT8_ARRAY),
            Self::Bytes => (Type::BYTEA, Type::BYTEA_ARRAY),
            Self::Date => (Type::DATE, Type::DATE_ARRAY),
            Self::Timestamp { zoned: true } => (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY),
            Self::Timestamp { zoned: false } => (Type::TIMESTAMP, Type::TIMESTAMP_ARRAY),
            Self::TimeOfDay => (Type::TIME, Type::TIME_ARRAY),
            Self::Interval => (Type::INTERVAL, Type::INTERVAL_ARRAY),
            Self::Text | Self::Json | Self::ArrayLiteral => (Type::TEXT, Type::TEXT_ARRAY),
        }
    }
}
