//! Rows made up for a schema.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int32Array, RecordBatch, StringArray};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Field, SchemaRef};
use swiftwater_engine::{Error, Result};

const ROWS: i32 = 36;

/// They sort one way by their bytes and another under most collations, and need escaping nearly everywhere.
const WORDS: [&str; 7] = ["apple", "Apple", "Zoë", "it's", "a, \"b\"", "50%_\\", "雨"];

pub(super) fn make_up(schema: SchemaRef) -> Result<RecordBatch> {
    let columns = (0..).zip(schema.fields()).map(|(place, field)| column(place, field)).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(schema, columns)?)
}

fn column(place: i32, field: &Field) -> Result<ArrayRef> {
    // The first column counts; the others jump about and repeat.
    let numbers = (0..ROWS).map(|row| if place == 0 { row + 1 } else { (row * 7 + place) % 11 - 3 });
    let values: ArrayRef = match field.data_type() {
        DataType::Utf8 | DataType::Binary => Arc::new(StringArray::from_iter_values(numbers.map(|number| {
            let word = WORDS[number.rem_euclid(WORDS.len() as i32) as usize];
            if place == 0 { format!("{word}{number}") } else { word.to_owned() }
        }))),
        _ => Arc::new(Int32Array::from_iter_values(numbers)),
    };
    let values = cast(&values, field.data_type()).ok().filter(|values| values.null_count() == 0).ok_or_else(|| {
        Error::invalid(format!("no values can be made up for column `{}`", field.name()))
            .with_help("give rows of your own to `Conformance::with_rows`")
    })?;
    let is_null = (0..ROWS).map(|row| place > 0 && field.is_nullable() && (row + place) % 5 == 0);
    Ok(nullif(&values, &BooleanArray::from(Vec::from_iter(is_null)))?)
}
