//! SQL Server's types as Arrow's, and back.

use arrow::datatypes::{DataType, TimeUnit};
use swiftwater_engine::Result;

use super::dialect::Edition;
use crate::database::{Column, Comparable};
use crate::formats::timestamp_type;
use crate::rowwise::unwritable;

pub(super) const TEXT: &str = "NVARCHAR(MAX)";
pub(super) const BYTES: &str = "VARBINARY(MAX)";
/// The kind of table that Synapse loads fastest.
pub(super) const HEAP: &str = "WITH (HEAP, DISTRIBUTION = ROUND_ROBIN)";

/// `stored` is a type as the server names it, such as `decimal(10,2)`. The server converts what Arrow cannot hold
/// exactly, so that a filter there sees the same value as the query does.
pub(super) fn column(name: &str, stored: &str) -> Column {
    use Comparable::{Equality, Nulls, Order};
    use DataType::*;
    let mut words = stored.split(['(', ',', ')']).map(str::trim);
    let kind = words.next().unwrap_or_default();
    let mut size = || words.next().and_then(|word| word.parse::<u8>().ok());
    let local_time = Timestamp(TimeUnit::Microsecond, None);
    let (data_type, comparable, converted) = match (kind, size(), size()) {
        ("bit", ..) => (Boolean, Order, None),
        ("tinyint" | "smallint", ..) => (Int16, Order, None),
        ("int", ..) => (Int32, Order, None),
        ("bigint", ..) => (Int64, Order, None),
        ("real", ..) => (Float32, Order, None),
        ("float", ..) => (Float64, Order, None),
        ("decimal" | "numeric", Some(precision), Some(scale)) => (Decimal128(precision, scale as i8), Order, None),
        ("money", ..) => (Decimal128(19, 4), Order, Some("DECIMAL(19, 4)")),
        ("smallmoney", ..) => (Decimal128(10, 4), Order, Some("DECIMAL(10, 4)")),
        ("date", ..) => (Date32, Order, None),
        ("datetime" | "smalldatetime", ..) => (local_time, Order, Some("DATETIME2(3)")),
        ("datetime2", Some(..=6), _) => (local_time, Order, None),
        ("datetime2", ..) => (local_time, Order, Some("DATETIME2(6)")),
        ("datetimeoffset", Some(..=6), _) => (timestamp_type(), Order, None),
        ("datetimeoffset", ..) => (timestamp_type(), Order, Some("DATETIMEOFFSET(6)")),
        ("char" | "varchar" | "nchar" | "nvarchar", ..) => (Utf8, Equality, None),
        ("uniqueidentifier", ..) => (Utf8, Equality, Some("NCHAR(36)")),
        ("binary" | "varbinary" | "image" | "timestamp", ..) => (Binary, Nulls, None),
        _ => (Utf8, Nulls, Some(TEXT)),
    };
    let mut column = Column::new(&Edition::SqlServer, name, data_type, comparable);
    if let Some(converted) = converted {
        // The usual style would drop a date's seconds and most of a float's digits.
        let style = if kind == "sql_variant" { ", 126" } else { "" };
        column.expression = format!("CONVERT({converted}, {}{style})", column.expression);
    }
    column
}

pub(super) fn created(data_type: &DataType) -> Result<String> {
    use DataType::*;
    let name = match data_type {
        Boolean => "BIT",
        // `TINYINT` has no sign.
        Int8 | Int16 | UInt8 => "SMALLINT",
        Int32 | UInt16 => "INT",
        Int64 | UInt32 => "BIGINT",
        UInt64 => "DECIMAL(20, 0)",
        Float32 => "REAL",
        Float64 => "FLOAT",
        Decimal128(precision, scale @ 0..) => return Ok(format!("DECIMAL({precision}, {scale})")),
        Utf8 | LargeUtf8 | Utf8View | Null => TEXT,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => BYTES,
        Date32 | Date64 => "DATE",
        Timestamp(_, None) => "DATETIME2(6)",
        Timestamp(_, Some(_)) => "DATETIMEOFFSET(6)",
        Dictionary(_, values) => return created(values),
        other => return Err(unwritable(other)),
    };
    Ok(name.to_owned())
}
