//! How each column is spelled, by what a message's own `schema` says of it.

use std::sync::Arc;

use arrow::datatypes::TimeUnit;
use serde_json::Value;

use crate::formats::columns::{Column, Record, Values};
use crate::formats::spelling::Decimals;
use crate::formats::{Malformed, Spelling};

/// The part of a message's schema that describes the table's rows; null if there is none.
pub(super) fn table_of(schema: &[u8]) -> Result<Value, Malformed> {
    if schema.is_empty() {
        return Ok(Value::Null);
    }
    let schema = serde_json::from_slice(schema).map_err(|cause| Malformed::new(format!("its `schema`: {cause}")))?;
    Ok(field(&schema, "after").clone())
}

pub(super) fn spell_record(record: &mut Record, described: &Value, declared: &Arc<Spelling>) {
    for (column, name) in record.columns.iter_mut().zip(record.fields.iter().map(|field| field.name())) {
        spell(column, field(described, name), declared);
    }
}

pub(super) fn spell(column: &mut Column, described: &Value, declared: &Arc<Spelling>) {
    match &mut column.values {
        Values::Structs(record) => spell_record(record, described, declared),
        Values::Lists { items, .. } => spell(items, &described["items"], declared),
        Values::Maps { pair, .. } => spell(&mut pair[1], &described["values"], declared),
        _ if described.is_null() => column.spell(declared),
        _ => column.spell(&Arc::new(spelling_of(described, declared))),
    }
}

fn spelling_of(described: &Value, declared: &Spelling) -> Spelling {
    let name = described["name"].as_str().unwrap_or_default();
    let unit = match name {
        "io.debezium.time.Timestamp" | "org.apache.kafka.connect.data.Timestamp" => Some(TimeUnit::Millisecond),
        "io.debezium.time.MicroTimestamp" => Some(TimeUnit::Microsecond),
        "io.debezium.time.NanoTimestamp" => Some(TimeUnit::Nanosecond),
        "" => declared.unit,
        _ => None,
    };
    let scale = described["parameters"]["scale"].as_str().and_then(|scale| scale.parse().ok());
    let decimals = match (name, scale) {
        ("org.apache.kafka.connect.data.Decimal", Some(scale)) => Decimals::Bytes(Some(scale)),
        _ if described["type"] == "string" => Decimals::Text,
        _ => Decimals::Unknown,
    };
    let counts_days = matches!(name, "io.debezium.time.Date" | "org.apache.kafka.connect.data.Date");
    Spelling { unit, decimals, counts_days, ..declared.clone() }
}

fn field<'a>(described: &'a Value, name: &str) -> &'a Value {
    described["fields"].as_array().into_iter().flatten().find(|field| field["field"] == name).unwrap_or(&Value::Null)
}
