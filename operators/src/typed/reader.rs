//! From columns to the user's values.

use std::marker::PhantomData;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde::de::value::{self, MapDeserializer, UnitDeserializer};
use swiftwater_engine::{Error, Result};

use super::fit::{find, fit};
use super::shape::{is_tuple, trace};
use super::{name_of, reason_of};

/// Reads rows of one schema as `T`.
pub struct RowReader<T> {
    /// The columns that `T` reads, as it needs them to be.
    fields: Vec<FieldRef>,
    /// The number of each in the schema, and whether it may be NULL.
    sources: Vec<(usize, bool)>,
    /// `T` is the one column's value, and not a row.
    is_bare: bool,
    reads: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> RowReader<T> {
    /// A struct finds its columns by name and ignores the rest. A tuple takes all of them, in order. Any other type
    /// takes the only one. A type that cannot be traced, as with `#[serde(flatten)]`, is offered them all unchecked.
    pub fn new(columns: &Fields) -> Result<Self> {
        let shape = trace::<T>().map_or_else(|_| Field::new("", DataType::Null, true), |(shape, _)| shape);
        Self::of_shape(&shape, columns).map_err(|error| error.context(format!("`{}` does not fit", name_of::<T>())))
    }

    fn of_shape(shape: &Field, columns: &Fields) -> Result<Self> {
        let mut reader = Self { fields: Vec::new(), sources: Vec::new(), is_bare: false, reads: PhantomData };
        let mut add = |want: &Field, index: usize| {
            reader.fields.push(fit(want.data_type(), &columns[index])?);
            reader.sources.push((index, want.is_nullable()));
            Ok(())
        };
        let wrong_count = |count: usize| {
            Error::invalid(format!("it takes {count} of the columns, and there are {}", columns.len()))
                .with_help("use a struct with a field for each column that you need")
        };
        match shape.data_type() {
            DataType::Struct(wanted) if !is_one_struct_column(wanted, columns) => {
                if is_tuple(wanted) && wanted.len() != columns.len() {
                    return Err(wrong_count(wanted.len()));
                }
                let added = wanted.iter().enumerate().map(|(at, want)| add(want, find(want, at, wanted, columns)?));
                Error::all(added.filter_map(Result::err))?;
            }
            DataType::Null | DataType::Map(..) => {
                (0..columns.len()).try_for_each(|index| add(&Field::new("", DataType::Null, true), index))?;
            }
            _ if columns.len() == 1 => {
                add(shape, 0)?;
                reader.is_bare = true;
            }
            _ => return Err(wrong_count(1)),
        }
        Ok(reader)
    }

    /// The numbers of the columns that it reads.
    pub fn used_columns(&self) -> impl Iterator<Item = usize> {
        self.sources.iter().map(|&(index, _)| index)
    }

    /// Picks and casts the columns for [`RowReader::rows`].
    pub fn prepare(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let prepare = |(index, field): (usize, &FieldRef)| Ok(cast(&columns[index], field.data_type())?);
        self.used_columns().zip(&self.fields).map(prepare).collect()
    }

    pub fn rows<'a>(&'a self, prepared: &'a [ArrayRef]) -> Result<Rows<'a, T>> {
        let deserializer = serde_arrow::Deserializer::from_arrow(&self.fields, prepared)
            .map_err(|error| Error::invalid(format!("`{}` cannot be read: {}", name_of::<T>(), reason_of(error))))?;
        let columns = prepared.iter().zip(&self.fields).zip(&self.sources);
        let forbidden_nulls = columns
            .filter(|((column, _), (_, may_be_null))| !may_be_null && column.null_count() > 0)
            .filter_map(|((column, field), _)| Some((field.name().as_str(), column.nulls()?)))
            .collect();
        Ok(Rows { reader: self, deserializer, forbidden_nulls })
    }
}

/// Whether a struct stands for the value of the only column, as when a stream is grouped by a struct.
fn is_one_struct_column(wanted: &Fields, columns: &Fields) -> bool {
    matches!(&columns[..], [only] if matches!(only.data_type(), DataType::Struct(_)) && wanted.find(only.name()).is_none())
}

/// One batch, ready to be read a row at a time.
pub struct Rows<'a, T> {
    reader: &'a RowReader<T>,
    deserializer: serde_arrow::Deserializer<'a>,
    forbidden_nulls: Vec<(&'a str, &'a NullBuffer)>,
}

impl<T: DeserializeOwned> Rows<'_, T> {
    /// The value, or why the row is a bad one.
    #[inline]
    pub fn get(&self, row: usize) -> Result<T, String> {
        if let Some((name, _)) = self.forbidden_nulls.iter().find(|(_, nulls)| nulls.is_null(row)) {
            return Err(format!("`{name}` is NULL, and `{}` has no `Option` for it", name_of::<T>()));
        }
        let value = match self.deserializer.get(row) {
            Some(item) if self.reader.is_bare => <(T,)>::deserialize(item).map(|(value,)| value).map_err(reason_of),
            Some(item) => T::deserialize(item).map_err(reason_of),
            None => from_no_columns().map_err(|error| error.to_string()),
        };
        value.map_err(|reason| format!("the row does not fit `{}`: {reason}", name_of::<T>()))
    }
}

fn from_no_columns<T: DeserializeOwned>() -> Result<T, value::Error> {
    let no_fields = || MapDeserializer::new(std::iter::empty::<((), ())>());
    T::deserialize(UnitDeserializer::<value::Error>::new()).or_else(|_| T::deserialize(no_fields()))
}
