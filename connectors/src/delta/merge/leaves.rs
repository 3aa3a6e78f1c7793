//! The range of keys that a file may hold.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, TimeUnit, TimestampMicrosecondType};
use arrow::json::ReaderBuilder;
use arrow::row::{OwnedRow, Rows};

use super::changes::{Keys, Sorted};
use crate::delta::DataFile;

#[derive(Clone)]
pub(super) struct KeyRange {
    pub low: OwnedRow,
    pub high: OwnedRow,
}

impl KeyRange {
    pub fn of<'a>(keys: impl IntoIterator<Item = &'a Rows> + Clone) -> Option<Self> {
        let rows = || keys.clone().into_iter().flatten();
        Some(Self { low: rows().min()?.owned(), high: rows().max()?.owned() })
    }

    pub fn holds_any(&self, changes: &Sorted) -> bool {
        let first = changes.first_from(self.low.row());
        first < changes.len() && changes.key(first) <= self.high.row()
    }

    /// From the statistics, if they bound every column of the key. The least values of the columns make a key that is
    /// no greater than any in the file, and likewise the greatest.
    pub fn from_statistics(file: &DataFile, keys: &Keys) -> Option<Self> {
        let fields = keys.columns.fields();
        let counts = fields.iter().map(|field| Field::new(field.name(), DataType::Int64, true)).collect::<Vec<_>>();
        let schema = Schema::new(vec![
            Field::new_struct("minValues", fields.clone(), true),
            Field::new_struct("maxValues", fields.clone(), true),
            Field::new_struct("nullCount", counts, true),
        ]);
        let mut reader =
            ReaderBuilder::new(Arc::new(schema)).with_batch_size(1).build(file.stats.as_ref()?.as_bytes()).ok()?;
        let parsed = reader.next()?.ok()?;
        let [least, greatest, nulls] = [0, 1, 2].map(|part| parsed.column(part).as_struct().columns());
        let (mut low, mut high) = (Vec::new(), Vec::new());
        for ((least, greatest), nulls) in least.iter().zip(greatest).zip(nulls) {
            let has_no_nulls = nulls.is_valid(0) && nulls.as_primitive::<Int64Type>().value(0) == 0;
            low.push(if has_no_nulls { least.clone() } else { new_null_array(least.data_type(), 1) });
            high.push(safely_above(greatest)?);
        }
        let key =
            |columns| Some(keys.of(&RecordBatch::try_new(keys.columns.clone(), columns).ok()?).ok()?.row(0).owned());
        Some(Self { low: key(low)?, high: key(high)? })
    }
}

/// Writers cut strings short, round times down to milliseconds, and pass fractions through floats.
fn safely_above(maximum: &ArrayRef) -> Option<ArrayRef> {
    match maximum.data_type() {
        _ if maximum.is_null(0) => None,
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Int64 | DataType::Date32 => {
            Some(maximum.clone())
        }
        DataType::Utf8 => {
            Some(Arc::new(StringArray::from(vec![format!("{}{}", maximum.as_string::<i32>().value(0), char::MAX)])))
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            let times = maximum.as_primitive::<TimestampMicrosecondType>();
            let later = times.unary::<_, TimestampMicrosecondType>(|time| time.saturating_add(999));
            Some(Arc::new(later.with_timezone_opt(zone.clone())))
        }
        _ => None,
    }
}
