//! What each of Postgres' types is read as. The mapping is Spark's.

use arrow::datatypes::DataType;
use tokio_postgres::types::{Kind, Type};

use super::dialect::PostgresDialect;
use crate::database::{Column, Comparable};
use crate::postgres::changes::catalog::SqlType;

/// The type of a column whose binary form we decode.
pub fn binary_type(of: &Type, modifier: i32) -> Option<DataType> {
    if let Kind::Array(item) = of.kind() {
        return Some(DataType::new_list(binary_type(item, modifier)?, true));
    }
    match *of {
        Type::NUMERIC => Some(decimal(modifier)),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => Some(DataType::Utf8),
        Type::UUID => None,
        _ => Some(SqlType(of.oid(), modifier).data_type()).filter(|exact| *exact != DataType::Utf8),
    }
}

fn decimal(modifier: i32) -> DataType {
    // The scale is the low 11 bits, with a sign.
    let (precision, scale) = ((modifier - 4) >> 16, (((modifier - 4) & 0x7ff) ^ 1024) - 1024);
    let (precision, scale) = match scale {
        _ if modifier < 0 || scale > 38 => (38, 18),
        ..0 => (precision - scale, 0),
        _ => (precision.max(scale), scale),
    };
    DataType::Decimal128(precision.min(38) as u8, scale as i8)
}

/// The server has already replaced a domain with its base type, except in an array.
pub fn column(described: &tokio_postgres::Column) -> Column {
    let (of, modifier) = (described.type_(), described.type_modifier());
    let mut column = Column::new(&PostgresDialect, described.name(), DataType::Utf8, Comparable::Nulls);
    match binary_type(of, modifier) {
        Some(data_type) => column.data_type = data_type,
        None => (column.expression, column.data_type) = conversion(&column.expression, of, modifier),
    }
    column.comparable = match column.data_type {
        DataType::Utf8 => Comparable::Equality,
        DataType::Binary | DataType::List(_) => Comparable::Nulls,
        _ => Comparable::Order,
    };
    column
}

fn conversion(name: &str, of: &Type, modifier: i32) -> (String, DataType) {
    let plain = |to: Type| binary_type(&to, -1).expect("it has a binary form");
    if let Kind::Array(item) = of.kind() {
        let base = if let Kind::Domain(base) = item.kind() { base } else { item };
        return match binary_type(base, -1) {
            Some(item) => (format!("{name}::{}[]", base.name()), DataType::new_list(item, true)),
            None => (format!("{name}::text[]"), plain(Type::TEXT_ARRAY)),
        };
    }
    match *of {
        Type::OID => (format!("{name}::int8::numeric(20, 0)"), DataType::Decimal128(20, 0)),
        Type::BIT if modifier == 1 => (format!("({name} = B'1')"), DataType::Boolean),
        Type::BIT | Type::VARBIT => (format!("convert_to({name}::text, 'UTF8')"), DataType::Binary),
        Type::TIME => (format!("(DATE '1970-01-01' + {name})"), plain(Type::TIMESTAMP)),
        Type::TIMETZ => (format!("(DATE '1970-01-01' + {name})"), plain(Type::TIMESTAMPTZ)),
        // A cast would add `/32` to a single host.
        Type::INET => (format!("abbrev({name})"), DataType::Utf8),
        _ => (format!("{name}::text"), DataType::Utf8),
    }
}
