//! A history has every column that its table ever had, each in a type that holds every value that it ever had.

use std::collections::HashSet;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use swiftwater_engine::Result;

use super::NULLED;
use crate::postgres::changes::catalog::{Description, common_type};
use crate::postgres::changes::rows::{SYSTEM_COLUMNS, with_system_columns};

/// Spark refuses these in a column's name.
const FORBIDDEN: [char; 10] = [' ', '\t', '\n', ',', ';', '{', '}', '(', ')', '='];

pub struct Columns {
    /// Ends with the system columns.
    pub schema: SchemaRef,
    /// What Postgres calls each of the others, if it still has it.
    pub sources: Vec<Option<String>>,
}

impl Columns {
    pub fn fit(history: Option<&Schema>, table: &Description) -> Self {
        let mut taken: HashSet<_> = SYSTEM_COLUMNS.map(|(name, _)| name.to_owned()).into();
        let present = history.iter().flat_map(|schema| schema.fields()).filter(|field| !taken.contains(field.name()));
        let mut columns: Vec<(FieldRef, _)> = present.map(|field| (field.clone(), None)).collect();
        taken.insert(NULLED.to_owned());
        for column in &table.columns {
            // Delta's names ignore letter case.
            let mut names = numbered(column.name.replace(FORBIDDEN, "_"));
            let name = names.find(|name| taken.insert(name.to_lowercase())).expect("the names have no end");
            let source = Some(column.name.clone());
            match columns.iter_mut().find(|(field, _)| field.name().to_lowercase() == name.to_lowercase()) {
                Some(known) => {
                    let data_type = common_type(known.0.data_type(), &column.data_type());
                    *known = (Arc::new(Field::new(known.0.name(), data_type, true)), source);
                }
                None => columns.push((Arc::new(Field::new(name, column.data_type(), true)), source)),
            }
        }
        let (fields, sources): (Vec<_>, _) = columns.into_iter().unzip();
        Self { schema: with_system_columns(fields), sources }
    }

    /// The columns of `history` in their order, with the types that they need now.
    pub(super) fn widened(&self, history: &Schema) -> SchemaRef {
        let now = |field: &FieldRef| self.schema.fields().find(field.name()).map_or(field, |(_, now)| now).clone();
        Arc::new(Schema::new(history.fields().iter().map(now).collect::<Vec<_>>()))
    }
}

/// `name`, `name_1`, `name_2` and so on.
pub(super) fn numbered(name: String) -> impl Iterator<Item = String> {
    (0_u64..).map(move |nth| if nth == 0 { name.clone() } else { format!("{name}_{nth}") })
}

/// The same rows in the columns of `schema`, which are as wide or wider. One that they lack is null.
pub(super) fn convert(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let column = |field: &FieldRef| match (rows.column_by_name(field.name()), field.data_type()) {
        (None, data_type) => Ok(new_null_array(data_type, rows.num_rows())),
        (Some(bytes), DataType::Utf8) if *bytes.data_type() == DataType::Binary => Ok(in_hex(bytes)),
        (Some(values), to) => cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() }),
    };
    Ok(RecordBatch::try_new(schema.clone(), schema.fields().iter().map(column).collect::<Result<_, _>>()?)?)
}

fn in_hex(bytes: &ArrayRef) -> ArrayRef {
    let spell = |bytes: &[u8]| format!(r"\x{}", hex::encode(bytes));
    Arc::new(bytes.as_binary::<i32>().iter().map(|value| value.map(spell)).collect::<StringArray>())
}
