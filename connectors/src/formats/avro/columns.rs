//! The columns of a schema, and a schema for columns.

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use serde_json::{Value, json};
use swiftwater_engine::{Error, Result};

use super::schema::{Schema, Type, TypeId};
use crate::formats::binary::Allowance;
use crate::formats::cells::{in_column, plain_type};
use crate::formats::columns::{map_type, pair_of};
use crate::formats::type_name;

pub(super) fn fields_of(schema: &Schema) -> Result<Fields> {
    let DataType::Struct(columns) = data_type(schema, schema.root, &mut Vec::new(), &mut Allowance::default())? else {
        unreachable!("the root is a record")
    };
    let Type::Record(fields) = &schema[schema.root] else { unreachable!("the root is a record") };
    let nullable = fields.iter().map(|field| schema.is_nullable(field.type_id));
    Ok(columns.iter().zip(nullable).map(|(column, nullable)| Field::clone(column).with_nullable(nullable)).collect())
}

/// A record within itself keeps its bytes, since no column could be as deep as its values.
fn data_type(schema: &Schema, id: TypeId, outer: &mut Vec<TypeId>, allowance: &mut Allowance) -> Result<DataType> {
    let branches = schema.branches(id);
    let id = if let [only] = branches[..] { only } else { id };
    if outer.contains(&id) {
        return Ok(DataType::Binary);
    }
    allowance.spend(outer.len())?;
    outer.push(id);
    let mut inner = |id| data_type(schema, id, outer, allowance);
    let found = match &schema[id] {
        _ if branches.is_empty() => DataType::Utf8,
        Type::Leaf(leaf) => leaf.data_type(),
        Type::Array(item) => DataType::new_list(inner(*item)?, true),
        Type::Map(value) => map_type(DataType::Utf8, inner(*value)?),
        Type::Record(fields) => {
            let fields = fields.iter().map(|field| Ok(Field::new(&field.name, inner(field.type_id)?, true)));
            DataType::Struct(fields.collect::<Result<_>>()?)
        }
        Type::Null | Type::Union(_) => {
            let members = branches.iter().map(|&branch| Ok(Field::new(schema.name(branch), inner(branch)?, true)));
            let members: Fields = members.collect::<Result<_>>()?;
            if members.iter().enumerate().any(|(at, member)| members[..at].iter().any(|m| m.name() == member.name())) {
                return Err(Error::invalid("two types of a union differ only in their namespaces"));
            }
            DataType::Struct(members)
        }
    };
    outer.pop();
    Ok(found)
}

/// Every field may be null and has a default, so that columns can come and go under any rule of compatibility.
pub(super) fn schema_for(fields: &Fields) -> Result<Value> {
    record(fields, "swiftwater")
}

fn record(fields: &Fields, namespace: &str) -> Result<Value> {
    let field = |field: &FieldRef| {
        let name = field.name();
        let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|sign| sign.is_ascii_alphanumeric() || sign == '_');
        if !is_name {
            return Err(Error::invalid(format!("`{name}` cannot be the name of an Avro field"))
                .with_help("rename it with `AS`, in letters, digits and `_`"));
        }
        let optional = optional(field.data_type(), &format!("{namespace}.{name}")).map_err(in_column(name))?;
        Ok(json!({"name": name, "type": optional, "default": null}))
    };
    let fields: Vec<_> = fields.iter().map(field).collect::<Result<_>>()?;
    Ok(json!({"type": "record", "name": "Row", "namespace": namespace, "fields": fields}))
}

fn optional(data_type: &DataType, namespace: &str) -> Result<Value> {
    let logical = |base: &str, name: &str| json!({"type": base, "logicalType": name});
    let present = match (data_type, plain_type(data_type)) {
        (DataType::Null, _) => return Ok(json!("null")),
        (DataType::Int8 | DataType::Int16 | DataType::Int32, _) => json!("int"),
        (DataType::Float32, _) => json!("float"),
        (_, DataType::Boolean) => json!("boolean"),
        (_, DataType::Int64) => json!("long"),
        (_, DataType::Float64) => json!("double"),
        (_, DataType::Utf8) => json!("string"),
        (_, DataType::Binary) => json!("bytes"),
        (_, DataType::Date32) => logical("int", "date"),
        (_, DataType::Timestamp(_, Some(_))) => logical("long", "timestamp-micros"),
        (_, DataType::Timestamp(_, None)) => logical("long", "local-timestamp-micros"),
        (_, DataType::Decimal128(precision, scale @ 0..)) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        (_, DataType::List(item)) => json!({"type": "array", "items": optional(item.data_type(), namespace)?}),
        (_, DataType::Map(entry, _)) => {
            json!({"type": "map", "values": optional(pair_of(&entry)[1].data_type(), namespace)?})
        }
        (_, DataType::Struct(fields)) => record(&fields, namespace)?,
        _ => return Err(Error::invalid(format!("Avro has no type for {}", type_name(data_type)))),
    };
    Ok(json!(["null", present]))
}
