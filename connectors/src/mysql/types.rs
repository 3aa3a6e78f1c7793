//! MySQL's types as Arrow's, and back.

use arrow::datatypes::{DataType, TimeUnit};
use mysql_async::consts::{ColumnFlags, ColumnType};
use swiftwater_engine::Result;

use super::dialect::MySqlDialect;
use crate::database::{Column, Comparable};
use crate::formats::timestamp_type;
use crate::rowwise::unwritable;

const BINARY_CHARACTER_SET: u16 = 63;
/// A float that has fewer decimals is a `DOUBLE(m, d)`, which the server compares only to those places.
const UNFIXED_DECIMALS: u8 = 31;

pub(super) fn column(stored: &mysql_async::Column) -> Column {
    let (data_type, comparable) = read_as(stored);
    let mut column = Column::new(&MySqlDialect, stored.name_str(), data_type, comparable);
    match stored.column_type() {
        // Compared with a `YEAR`, 24 would mean 2024.
        ColumnType::MYSQL_TYPE_YEAR | ColumnType::MYSQL_TYPE_BIT => {
            column.expression = format!("CAST({} AS UNSIGNED)", column.expression)
        }
        ColumnType::MYSQL_TYPE_TIME => column.expression = format!("CAST({} AS CHAR)", column.expression),
        _ => {}
    }
    column
}

fn read_as(stored: &mysql_async::Column) -> (DataType, Comparable) {
    use ColumnType::*;
    use Comparable::{Equality, Nulls, Order};
    use DataType::*;
    let (length, scale) = (stored.column_length(), stored.decimals());
    let unsigned = stored.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let integer = |signed, wider| (if unsigned { wider } else { signed }, Order);
    match stored.column_type() {
        // It may hold a 2, which must stop the read, and which `= TRUE` would drop in silence.
        MYSQL_TYPE_TINY if length == 1 => (Boolean, Nulls),
        MYSQL_TYPE_BIT if length == 1 => (Boolean, Order),
        MYSQL_TYPE_TINY => integer(Int8, Int16),
        MYSQL_TYPE_SHORT => integer(Int16, Int32),
        MYSQL_TYPE_INT24 => (Int32, Order),
        MYSQL_TYPE_LONG => integer(Int32, Int64),
        MYSQL_TYPE_LONGLONG => integer(Int64, Decimal128(20, 0)),
        MYSQL_TYPE_BIT => (if length < 64 { Int64 } else { Decimal128(20, 0) }, Order),
        MYSQL_TYPE_YEAR => (Int16, Order),
        MYSQL_TYPE_FLOAT => (Float32, Nulls),
        MYSQL_TYPE_DOUBLE => (Float64, if scale < UNFIXED_DECIMALS { Nulls } else { Order }),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            // The length counts the sign and the point.
            let digits = length.saturating_sub(u32::from(!unsigned) + u32::from(scale > 0));
            let scale = scale.min(38);
            (Decimal128((digits.clamp(1, 38) as u8).max(scale), scale as i8), Order)
        }
        MYSQL_TYPE_DATE => (Date32, Order),
        MYSQL_TYPE_DATETIME => (Timestamp(TimeUnit::Microsecond, None), Order),
        MYSQL_TYPE_TIMESTAMP => (timestamp_type(), Order),
        MYSQL_TYPE_TIME | MYSQL_TYPE_JSON | MYSQL_TYPE_NULL => (Utf8, Nulls),
        _ if stored.character_set() == BINARY_CHARACTER_SET => (Binary, Nulls),
        _ => (Utf8, Equality),
    }
}

pub(super) fn created(data_type: &DataType) -> Result<String> {
    use DataType::*;
    let name = match data_type {
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 | UInt8 => "SMALLINT",
        Int32 | UInt16 => "INT",
        Int64 | UInt32 => "BIGINT",
        UInt64 => "BIGINT UNSIGNED",
        Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Decimal128(precision, scale @ 0..) => return Ok(format!("DECIMAL({precision}, {scale})")),
        Utf8 | LargeUtf8 | Utf8View | Null => "LONGTEXT CHARACTER SET utf8mb4",
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "LONGBLOB",
        Date32 | Date64 => "DATE",
        // A `TIMESTAMP` would end in 2038.
        Timestamp(..) => "DATETIME(6)",
        Dictionary(_, values) => return created(values),
        other => return Err(unwritable(other)),
    };
    Ok(name.to_owned())
}
