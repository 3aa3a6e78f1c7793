//! State as rows, for people to read and query.

use std::sync::Arc;

use arrow::array::{ArrayRef, TimestampMicrosecondArray};
use arrow::datatypes::Fields;

use super::{KeyedState, Keys, Slot, Values};
use crate::Result;

/// Some of an operator's state. The names of its columns may repeat, and need not be SQL identifiers.
#[derive(Debug, Default)]
pub struct StateTable {
    /// Tells one operator's tables apart. Empty if it has only one.
    pub part: String,
    pub columns: Vec<(String, ArrayRef)>,
}

impl StateTable {
    pub fn of_part(part: &str) -> Self {
        Self { part: part.to_owned(), columns: Vec::new() }
    }

    pub fn with(mut self, name: &str, column: ArrayRef) -> Self {
        self.columns.push((name.to_owned(), column));
        self
    }

    /// The least and the greatest time stand for "none yet" and "never", and are shown as NULL.
    pub fn with_times(self, name: &str, micros: impl IntoIterator<Item = i64>) -> Self {
        let times = micros.into_iter().map(|time| (time != i64::MIN && time != i64::MAX).then_some(time));
        self.with(name, Arc::new(TimestampMicrosecondArray::from_iter(times).with_timezone("UTC")))
    }

    /// Puts the key's columns first. `owners` has the slot of each row.
    pub fn keyed(mut self, key: &Fields, state: &KeyedState<impl Values>, owners: &[Slot]) -> Result<Self> {
        let types: Vec<_> = key.iter().map(|field| field.data_type().clone()).collect();
        let columns = Keys::decode(&types, owners.iter().map(|&slot| state.key(slot)))?;
        self.columns.splice(..0, key.iter().map(|field| field.name().clone()).zip(columns));
        Ok(self)
    }
}
