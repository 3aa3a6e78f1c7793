//! JSON lines: one object on each line, decoded exactly as a Kafka message is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use async_trait::async_trait;
use serde_json::{Map, Value};
use swiftwater_engine::{Error, Result, Table};

use super::file_options;
use super::table::{self, BATCH_ROWS, Format};
use crate::IntoTable;
use crate::formats::{JsonDecoder, read_text};

file_options! {
    /// A table in files of JSON lines.
    Json
}

impl Json {
    /// The columns, spelled like `id BIGINT, name STRING`. By default they are inferred from every row.
    pub fn schema(self, ddl: &str) -> Self {
        self.option("schema", ddl)
    }
}

#[async_trait]
impl IntoTable for Json {
    async fn into_table(self) -> Result<Arc<dyn Table>> {
        table::open(JsonLines, self.0.reader()).await
    }
}

struct JsonLines;

impl Format for JsonLines {
    const NAME: &str = "json";

    fn infer(&self, files: &[PathBuf]) -> Result<SchemaRef> {
        let mut members = Members::default();
        for file in files {
            for (number, line) in lines(&read_text(file)?) {
                let Ok(row) = serde_json::from_str(line) else {
                    // The decoder explains broken lines best. One that it accepts has a `NaN`, or is very deep.
                    self.read(file, &Arc::new(Schema::empty()))?;
                    let problem = format!("{}, line {number}: no types can be inferred from this", file.display());
                    return Err(Error::invalid(problem).with_help("set `schema`"));
                };
                members.widen(row);
            }
        }
        let schema = Arc::new(Schema::new(members.into_fields()));
        if schema.fields().is_empty() {
            let problem = format!("{} has no fields from which to infer a schema", files[0].display());
            return Err(Error::invalid(problem).with_help("set `schema`"));
        }
        Ok(schema)
    }

    fn read(&self, file: &Path, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let (text, mut decoder) = (read_text(file)?, JsonDecoder::new(schema.fields())?);
        let batch = |lines: &[(usize, &str)]| {
            for (number, line) in lines {
                decoder.push(line.as_bytes()).map_err(|cause| {
                    let error = Error::invalid(format!("{}, line {number}: {cause}", file.display()));
                    if line.starts_with('{') && line.ends_with('}') {
                        return error;
                    }
                    error.with_help("put one whole object on each line, with no commas or array around them")
                })?;
            }
            let options = RecordBatchOptions::new().with_row_count(Some(lines.len()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), decoder.finish(), &options)?)
        };
        lines(&text).collect::<Vec<_>>().chunks(BATCH_ROWS).map(batch).collect()
    }
}

/// The lines that are not blank, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim)).filter(|(_, line)| !line.is_empty())
}

/// The narrowest type for the values seen so far. Text is the widest, since it holds any value's JSON.
#[derive(Default)]
enum Shape {
    #[default]
    Unknown,
    Boolean,
    /// `wide` says that a DOUBLE would change one of them.
    Integer {
        wide: bool,
    },
    Float,
    Text,
    List(Box<Shape>),
    Object(Members),
}

#[derive(Default)]
struct Members(Vec<(String, Shape)>);

impl Members {
    fn widen(&mut self, object: Map<String, Value>) {
        for (key, value) in object {
            let index = self.0.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
                self.0.push((key, Shape::Unknown));
                self.0.len() - 1
            });
            self.0[index].1.widen(value);
        }
    }

    fn into_fields(self) -> Fields {
        self.0.into_iter().map(|(name, shape)| Field::new(name, shape.into_type(), true)).collect()
    }
}

impl Shape {
    fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Unknown,
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) => match (number.as_i64(), number.as_f64()) {
                (Some(integer), _) => Self::Integer { wide: integer.unsigned_abs() > 1 << f64::MANTISSA_DIGITS },
                (None, Some(float)) if float.abs() < i64::MAX as f64 => Self::Float,
                // Perhaps an identifier too long for 64 bits, whose digits a DOUBLE would lose.
                _ => Self::Text,
            },
            Value::String(_) => Self::Text,
            Value::Array(_) => Self::List(Box::default()),
            Value::Object(_) => Self::Object(Members::default()),
        }
    }

    fn widen(&mut self, value: Value) {
        *self = match (std::mem::take(self), Self::of(&value)) {
            (Self::Unknown, shape) | (shape, Self::Unknown) => shape,
            (Self::Integer { wide: a }, Self::Integer { wide: b }) => Self::Integer { wide: a || b },
            (Self::Float | Self::Integer { wide: false }, Self::Float | Self::Integer { wide: false }) => Self::Float,
            (known, new) if std::mem::discriminant(&known) == std::mem::discriminant(&new) => known,
            _ => Self::Text,
        };
        match (self, value) {
            (Self::List(item), Value::Array(values)) => values.into_iter().for_each(|value| item.widen(value)),
            (Self::Object(members), Value::Object(object)) => members.widen(object),
            _ => {}
        }
    }

    fn into_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer { .. } => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::List(item) => DataType::new_list(item.into_type(), true),
            Self::Object(members) if !members.0.is_empty() => DataType::Struct(members.into_fields()),
            Self::Unknown | Self::Text | Self::Object(_) => DataType::Utf8,
        }
    }
}
