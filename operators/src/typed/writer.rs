//! From the user's values to columns.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use swiftwater_engine::{Error, Result};

use super::shape::{is_tuple, trace};
use super::timestamp::AsNumbers;
use super::{name_of, reason_of};

/// Writes structs as rows, with a column for each field.
pub struct RowWriter<T> {
    schema: SchemaRef,
    writes: PhantomData<fn(T)>,
}

impl<T: Serialize + DeserializeOwned> RowWriter<T> {
    pub fn new() -> Result<Self> {
        Self::traced().map_err(|error| {
            error.context(format!("`{}` cannot be a row", name_of::<T>())).with_help(
                "use a struct of numbers, text, times, enums without fields, and options, lists, maps and structs of \
                 these, with no `flatten`, `alias` or `skip_deserializing`",
            )
        })
    }

    fn traced() -> Result<Self> {
        let (shape, sample) = trace::<T>().map_err(Error::invalid)?;
        let fields = match shape.data_type() {
            DataType::Struct(fields) if !is_tuple(fields) && !shape.is_nullable() => columns_for(fields)?,
            _ => return Err(Error::invalid("it is not a struct with named fields")),
        };
        // serde_arrow would leave such a field out in silence.
        let json = serde_json::to_value(&sample).unwrap_or_default();
        let mut written = json.as_object().into_iter().flat_map(|object| object.keys());
        if let Some(name) = written.find(|name| fields.find(name).is_none()) {
            return Err(Error::invalid(format!("its field `{name}` is serialized but not deserialized")));
        }
        let writer = Self { schema: Arc::new(Schema::new(fields)), writes: PhantomData };
        writer.write(&[sample])?;
        Ok(writer)
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn write(&self, rows: &[T]) -> Result<RecordBatch> {
        self.write_alike(rows)
    }

    /// For rows that serialize as a `T` does.
    fn write_alike(&self, rows: &[impl Serialize]) -> Result<RecordBatch> {
        let _numbers = AsNumbers::begin();
        let columns = serde_arrow::to_arrow(self.schema.fields(), rows).map_err(|error| {
            Error::invalid(format!("a `{}` cannot be written: {}", name_of::<T>(), reason_of(error)))
        })?;
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }
}

/// The values as one column. Those of a type that no column fits, such as an enum with fields, become JSON text.
pub fn column_of<'a, T: Serialize + DeserializeOwned + 'a>(values: impl Iterator<Item = &'a T>) -> Result<ArrayRef> {
    #[derive(Serialize, Deserialize)]
    struct Cell<T> {
        value: T,
    }
    let cells: Vec<_> = values.map(|value| Cell { value }).collect();
    if let Ok(rows) = RowWriter::<Cell<T>>::new().and_then(|writer| writer.write_alike(&cells)) {
        return Ok(rows.column(0).clone());
    }
    let texts = cells.iter().map(|cell| serde_json::to_string(cell.value)).collect::<Result<Vec<_>, _>>();
    let unfit = |cause| Error::invalid(format!("a `{}` fits neither a column nor JSON: {cause}", name_of::<T>()));
    Ok(Arc::new(StringArray::from(texts.map_err(unfit)?)))
}

fn columns_for(fields: &Fields) -> Result<Fields> {
    fields.iter().map(|field| column_for(field)).collect()
}

/// As in a parsed schema, anything but a map's key may be NULL.
fn column_for(field: &Field) -> Result<Field> {
    let data_type = match field.data_type() {
        DataType::Null => return Err(Error::invalid(format!("`{}` has no one type", field.name()))),
        DataType::List(item) => DataType::List(Arc::new(column_for(item)?)),
        DataType::Struct(fields) => DataType::Struct(columns_for(fields)?),
        DataType::Map(entries, sorted) if let DataType::Struct(pair) = entries.data_type() => {
            let pair = vec![column_for(&pair[0])?.with_nullable(false), column_for(&pair[1])?];
            DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), *sorted)
        }
        other => other.clone(),
    };
    Ok(Field::new(field.name(), data_type, true))
}
