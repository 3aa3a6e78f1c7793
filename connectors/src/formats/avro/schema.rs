//! Avro schemas. Types refer to each other by position, since a record may hold itself.

use std::collections::HashMap;
use std::ops::Index;

use arrow::datatypes::TimeUnit;
use serde_json::Value;
use swiftwater_engine::{Error, Result};

use super::leaf::Leaf;
use crate::formats::registry::SchemaText;
use crate::formats::scalars::excerpt;

pub(super) type TypeId = usize;

#[derive(Default)]
pub(super) struct Schema {
    /// Each with the name by which a union tells it apart: its own without a namespace, or its kind's.
    types: Vec<(String, Type)>,
    by_full_name: HashMap<String, TypeId>,
    /// A record.
    pub root: TypeId,
}

pub(super) enum Type {
    Null,
    Leaf(Leaf),
    Array(TypeId),
    Map(TypeId),
    Union(Vec<TypeId>),
    Record(Vec<Field>),
}

pub(super) struct Field {
    pub name: String,
    pub aliases: Vec<String>,
    pub type_id: TypeId,
    pub default: Option<Value>,
}

impl Index<TypeId> for Schema {
    type Output = Type;

    fn index(&self, id: TypeId) -> &Type {
        &self.types[id].1
    }
}

impl Schema {
    pub(super) fn parse(text: &SchemaText) -> Result<Self> {
        let mut schema = Self::default();
        for document in &text.documents {
            let json = serde_json::from_str(&document.text);
            schema.root = schema.add(&json.map_err(|cause| Error::invalid(format!("invalid JSON: {cause}")))?, "")?;
        }
        match schema[schema.root] {
            Type::Record(_) => Ok(schema),
            _ => Err(Error::invalid(format!("a row is a record, but the schema is `{}`", schema.name(schema.root)))),
        }
    }

    pub(super) fn name(&self, id: TypeId) -> &str {
        &self.types[id].0
    }

    /// The types that a value of this one can have, other than null.
    pub(super) fn branches(&self, id: TypeId) -> Vec<TypeId> {
        let mut branches = if let Type::Union(branches) = &self[id] { branches.clone() } else { vec![id] };
        branches.retain(|&branch| !matches!(self[branch], Type::Null));
        branches
    }

    pub(super) fn is_nullable(&self, id: TypeId) -> bool {
        match &self[id] {
            Type::Union(branches) => branches.iter().any(|&branch| self.is_nullable(branch)),
            other => matches!(other, Type::Null),
        }
    }

    fn add(&mut self, json: &Value, namespace: &str) -> Result<TypeId> {
        let kind = match json {
            Value::Array(branches) => return self.add_union(branches, namespace),
            Value::String(name) => name,
            _ => match &json["type"] {
                Value::String(kind) => kind,
                Value::Null => return Err(mistake("this has no `type`", json)),
                inner => return self.add(inner, namespace),
            },
        };
        let parsed = match kind.as_str() {
            "record" | "error" | "enum" | "fixed" if json.is_object() => return self.add_named(kind, json, namespace),
            "array" if json.is_object() => Type::Array(self.add(member(json, "items")?, namespace)?),
            "map" if json.is_object() => Type::Map(self.add(member(json, "values")?, namespace)?),
            "null" => Type::Null,
            name => match Leaf::primitive(name) {
                Some(leaf) => Type::Leaf(with_logical_type(leaf, json)),
                None => {
                    let known = self.by_full_name.get(&full_name(name, namespace)).or(self.by_full_name.get(name));
                    return known.copied().ok_or_else(|| Error::invalid(format!("unknown type `{name}`")));
                }
            },
        };
        Ok(self.push(kind, parsed))
    }

    fn add_union(&mut self, branches: &[Value], namespace: &str) -> Result<TypeId> {
        let branches = branches.iter().map(|branch| self.add(branch, namespace)).collect::<Result<Vec<_>>>()?;
        if branches.iter().any(|&branch| matches!(self[branch], Type::Union(_))) {
            return Err(Error::invalid("a union holds a union"));
        }
        Ok(self.push("union", Type::Union(branches)))
    }

    fn add_named(&mut self, kind: &str, json: &Value, outer: &str) -> Result<TypeId> {
        let name = json["name"].as_str().ok_or_else(|| mistake("this has no `name`", json))?;
        let full_name = full_name(name, json["namespace"].as_str().unwrap_or(outer));
        let (namespace, name) = full_name.rsplit_once('.').unwrap_or(("", &full_name));
        let id = self.push(name, Type::Record(Vec::new()));
        self.by_full_name.insert(full_name.clone(), id);
        self.types[id].1 = match kind {
            "enum" => Type::Leaf(Leaf::Enum(names(member(json, "symbols")?).into())),
            "fixed" => {
                let size = json["size"].as_u64().ok_or_else(|| mistake("this has no `size`", json))?;
                Type::Leaf(with_logical_type(Leaf::Bytes { size: Some(size) }, json))
            }
            _ => {
                let fields = json["fields"].as_array().ok_or_else(|| mistake("this has no `fields`", json))?;
                let fields: Vec<_> = fields.iter().map(|field| self.field(field, namespace)).collect::<Result<_>>()?;
                let mut seen = std::collections::HashSet::new();
                if let Some(twice) = fields.iter().find(|field| !seen.insert(&field.name)) {
                    return Err(Error::invalid(format!("record `{name}` has two fields named `{}`", twice.name)));
                }
                Type::Record(fields)
            }
        };
        Ok(id)
    }

    fn field(&mut self, json: &Value, namespace: &str) -> Result<Field> {
        let name = json["name"].as_str().ok_or_else(|| mistake("this field has no `name`", json))?;
        let type_id = self.add(member(json, "type")?, namespace).map_err(|e| e.context(format!("field `{name}`")))?;
        Ok(Field {
            name: name.into(),
            aliases: names(&json["aliases"]),
            type_id,
            default: json.get("default").cloned(),
        })
    }

    fn push(&mut self, name: &str, parsed: Type) -> TypeId {
        self.types.push((name.to_owned(), parsed));
        self.types.len() - 1
    }
}

/// A logical type that is unknown, or beyond a column's range, leaves the type as it is.
fn with_logical_type(leaf: Leaf, json: &Value) -> Leaf {
    let logical = json["logicalType"].as_str().unwrap_or_default();
    let timestamp = |unit| Leaf::Timestamp { unit, zoned: !logical.starts_with("local-") };
    match (leaf, logical.trim_start_matches("local-")) {
        (Leaf::Int, "date") => Leaf::Date,
        (Leaf::Long, "timestamp-millis") => timestamp(TimeUnit::Millisecond),
        (Leaf::Long, "timestamp-micros") => timestamp(TimeUnit::Microsecond),
        (Leaf::Long, "timestamp-nanos") => timestamp(TimeUnit::Nanosecond),
        (Leaf::Bytes { size }, "decimal") => match (json["precision"].as_u64(), json["scale"].as_u64().unwrap_or(0)) {
            (Some(precision @ 1..), scale @ ..=38) if scale <= precision => {
                Leaf::Decimal { size, precision: precision.min(38) as u8, scale: scale as i8 }
            }
            _ => Leaf::Bytes { size },
        },
        (leaf, _) => leaf,
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn names(json: &Value) -> Vec<String> {
    json.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

fn member<'a>(json: &'a Value, key: &str) -> Result<&'a Value> {
    json.get(key).ok_or_else(|| mistake(&format!("this has no `{key}`"), json))
}

fn mistake(problem: &str, json: &Value) -> Error {
    Error::invalid(format!("{problem}: {}", excerpt(&json.to_string())))
}
