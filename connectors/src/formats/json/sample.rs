//! Proposes a schema under which every one of some JSON messages can be read with nothing lost.

use std::mem;

use arrow::datatypes::{DataType, Field, Fields};
use indexmap::IndexMap;
use jiter::{Jiter, Peek};
use swiftwater_engine::{Error, Result};

use super::faults;
use crate::formats::{Malformed, scalars};

/// Whatever lies deeper is kept as text.
const MAX_DEPTH: usize = 60;
/// An inner object with more keys than this has data for keys.
const MAX_STRUCT_FIELDS: usize = 100;
const MAX_COLUMNS: usize = 1000;

/// The fields of the messages so far, in the order in which they first appeared.
#[derive(Default)]
pub struct JsonSample {
    fields: Shapes,
    count: usize,
}

pub struct ProposedColumn {
    /// Its name and type, as a schema spells them.
    pub ddl: String,
    /// A sentence on each guess that deserves a look.
    pub remarks: Vec<String>,
}

type Shapes = IndexMap<String, Shape>;

#[derive(Clone, Default, PartialEq)]
enum Shape {
    #[default]
    Null,
    Boolean,
    /// One that a DOUBLE would hold exactly.
    SmallInteger,
    Integer,
    /// Beyond 64 bits.
    HugeInteger,
    Float,
    Date,
    Time,
    Text,
    Array(Box<Shape>),
    Object(Shapes),
    /// Only its JSON text keeps it whole.
    Irregular,
}

impl JsonSample {
    /// A message that is not one JSON object leaves no trace.
    pub fn add(&mut self, message: &[u8]) -> Result<(), Malformed> {
        let mut json = Jiter::new(message).with_allow_inf_nan();
        if !matches!(json.peek(), Ok(Peek::Object)) {
            return Err(faults::not_an_object(message));
        }
        let fields = read_fields(&mut json, 0)?;
        json.finish()?;
        merge_fields(&mut self.fields, fields);
        self.count += 1;
        Ok(())
    }

    /// How many messages have been added.
    pub fn count(&self) -> usize {
        self.count
    }

    /// With JSON's own types only: a date stays text, and so does a number beyond 64 bits.
    pub(crate) fn plain_fields(&self) -> Fields {
        plain_fields(&self.fields)
    }

    pub fn columns(&self) -> Result<Vec<ProposedColumn>> {
        if self.fields.len() > MAX_COLUMNS {
            return Err(Error::invalid(format!("the messages have more than {MAX_COLUMNS} different keys"))
                .with_help("read the raw value, and use `from_json` with a `MAP` or the fields that you need"));
        }
        let column = |(name, shape): (&String, &Shape)| {
            let mut remarks = Vec::new();
            ProposedColumn { ddl: format!("{} {}", spell_name(name), shape.spell(name, &mut remarks)), remarks }
        };
        Ok(self.fields.iter().map(column).collect())
    }
}

fn read_fields(json: &mut Jiter, depth: usize) -> Result<Shapes, Malformed> {
    let mut fields = Shapes::new();
    let mut next = json.known_object()?.map(str::to_owned);
    while let Some(key) = next {
        let peek = json.peek()?;
        fields.entry(key).or_default().merge(Shape::read(json, peek, depth + 1)?);
        next = json.next_key()?.map(str::to_owned);
    }
    Ok(fields)
}

fn merge_fields(fields: &mut Shapes, others: Shapes) {
    others.into_iter().for_each(|(name, shape)| fields.entry(name).or_default().merge(shape));
}

fn plain_fields(fields: &Shapes) -> Fields {
    fields.iter().map(|(name, shape)| Field::new(name, shape.plain_type(), true)).collect()
}

fn spell_name(name: &str) -> String {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

impl Shape {
    fn read(json: &mut Jiter, peek: Peek, depth: usize) -> Result<Self, Malformed> {
        Ok(match peek {
            Peek::String => Self::of_text(json.known_str()?),
            Peek::Object if depth < MAX_DEPTH => Self::Object(read_fields(json, depth)?),
            Peek::Array if depth < MAX_DEPTH => {
                let (mut element, mut next) = (Self::Null, json.known_array()?);
                while let Some(peek) = next {
                    element.merge(Self::read(json, peek, depth + 1)?);
                    next = json.array_step()?;
                }
                Self::Array(Box::new(element))
            }
            _ => {
                let start = json.current_index();
                json.known_skip(peek)?;
                Self::of_literal(&String::from_utf8_lossy(json.slice_to_current(start)))
            }
        })
    }

    fn of_text(text: &str) -> Self {
        let has_dashes = matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, ..]);
        match has_dashes.then(|| scalars::timestamp(text, true)).flatten() {
            Some(_) if text.len() == "yyyy-mm-dd".len() => Self::Date,
            Some(_) => Self::Time,
            None => Self::Text,
        }
    }

    fn of_literal(text: &str) -> Self {
        match (text, text.parse::<i64>()) {
            ("null", _) => Self::Null,
            ("true" | "false", _) => Self::Boolean,
            (_, Ok(number)) if number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => Self::SmallInteger,
            (_, Ok(_)) => Self::Integer,
            _ if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') => {
                scalars::decimal(text, 38, 0).map_or(Self::Irregular, |_| Self::HugeInteger)
            }
            _ if scalars::special_float(text).is_some() => Self::Float,
            // A larger one may be an identifier, whose digits a DOUBLE would lose.
            _ if text.parse::<f64>().is_ok_and(|number| number.abs() < i64::MAX as f64) => Self::Float,
            _ => Self::Irregular,
        }
    }

    /// Becomes the narrowest shape that holds both.
    fn merge(&mut self, other: Self) {
        use Shape::*;
        *self = match (mem::take(self), other) {
            (Null, shape) | (shape, Null) => shape,
            (Array(mut element), Array(other)) => {
                element.merge(*other);
                Array(element)
            }
            (Object(mut fields), Object(others)) => {
                merge_fields(&mut fields, others);
                Object(fields)
            }
            (one, other) if one == other => one,
            (SmallInteger, wider @ (Integer | HugeInteger | Float))
            | (wider @ (Integer | HugeInteger | Float), SmallInteger) => wider,
            (Integer | HugeInteger, Integer | HugeInteger) => HugeInteger,
            (Date | Time, Date | Time) => Time,
            (Date | Time | Text, Date | Time | Text) => Text,
            _ => Irregular,
        };
    }

    fn plain_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::SmallInteger | Self::Integer => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Array(element) => DataType::new_list(element.plain_type(), true),
            Self::Object(fields) if !fields.is_empty() => DataType::Struct(plain_fields(fields)),
            _ => DataType::Utf8,
        }
    }

    fn spell(&self, path: &str, remarks: &mut Vec<String>) -> String {
        let mut as_text = |why: &str| {
            remarks.push(format!("`{path}` {why}, so it is read as text."));
            "STRING".to_owned()
        };
        match self {
            Self::Null => as_text("never had a value"),
            Self::Irregular => as_text("has values that no one type holds exactly"),
            Self::Object(fields) if fields.is_empty() => as_text("was always an empty object"),
            Self::Boolean => "BOOLEAN".to_owned(),
            Self::SmallInteger | Self::Integer => "BIGINT".to_owned(),
            Self::HugeInteger => "DECIMAL(38,0)".to_owned(),
            Self::Float => "DOUBLE".to_owned(),
            Self::Date => "DATE".to_owned(),
            Self::Time => "TIMESTAMP".to_owned(),
            Self::Text => "STRING".to_owned(),
            Self::Array(element) => format!("ARRAY<{}>", element.spell(&format!("{path}[]"), remarks)),
            Self::Object(fields) if fields.len() > MAX_STRUCT_FIELDS => {
                let mut value = Self::Null;
                fields.values().for_each(|shape| value.merge(shape.clone()));
                format!("MAP<STRING, {}>", value.spell(&format!("{path}.*"), remarks))
            }
            Self::Object(fields) => {
                let field = |(name, shape): (&String, &Self)| {
                    format!("{}: {}", spell_name(name), shape.spell(&format!("{path}.{name}"), remarks))
                };
                format!("STRUCT<{}>", fields.iter().map(field).collect::<Vec<_>>().join(", "))
            }
        }
    }
}
