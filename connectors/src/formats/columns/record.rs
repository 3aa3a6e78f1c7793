//! The columns of a row or a struct, found by name.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, Fields};
use foldhash::HashMap;
use swiftwater_engine::Result;

use super::Column;
use crate::formats::{Malformed, Spelling};

pub(crate) struct Record {
    pub fields: Fields,
    pub columns: Vec<Column>,
    pub keys: Keys,
}

impl Record {
    pub(crate) fn new(fields: &Fields) -> Result<Self> {
        let column =
            |field: &FieldRef| Column::new(field).map_err(|error| error.context(format!("field `{}`", field.name())));
        let columns = fields.iter().map(column).collect::<Result<_>>()?;
        let by_name = fields.iter().enumerate().map(|(index, field)| (field.name().clone(), index)).collect();
        Ok(Self { fields: fields.clone(), columns, keys: Keys { by_name, last_order: Vec::new() } })
    }

    pub(crate) fn spelled(mut self, spelling: &Arc<Spelling>) -> Self {
        self.columns.iter_mut().for_each(|column| column.spell(spelling));
        self
    }

    pub(crate) fn column_named(&self, key: &str) -> Option<usize> {
        self.keys.by_name.get(key).copied()
    }

    /// Ends a row of which `filled` columns have a value.
    #[inline]
    pub(crate) fn complete(&mut self, row: usize, filled: usize) -> Result<(), Malformed> {
        if filled < self.columns.len() { self.fill_missing(row) } else { Ok(()) }
    }

    fn fill_missing(&mut self, row: usize) -> Result<(), Malformed> {
        let mut missing = self.columns.iter_mut().zip(&self.fields).filter(|(column, _)| column.len == row);
        missing.try_for_each(|(column, field)| column.push_absent().map_err(|error| error.in_field(field.name())))
    }

    pub(crate) fn push_null(&mut self) {
        self.columns.iter_mut().for_each(Column::push_null);
    }

    pub(crate) fn truncate(&mut self, rows: usize) {
        self.columns.iter_mut().for_each(|column| column.truncate(rows));
    }

    pub(crate) fn finish(&mut self) -> Vec<ArrayRef> {
        self.columns.iter_mut().map(Column::finish).collect()
    }
}

/// A producer writes its keys in the same order each time, so one comparison nearly always finds a key's column.
pub(crate) struct Keys {
    by_name: HashMap<String, usize>,
    last_order: Vec<(String, Option<usize>)>,
}

impl Keys {
    #[inline]
    pub(crate) fn column_of(&mut self, key: &str, place: usize) -> Option<usize> {
        match self.last_order.get(place) {
            Some((last, column)) if last == key => *column,
            _ => self.learn(key, place),
        }
    }

    fn learn(&mut self, key: &str, place: usize) -> Option<usize> {
        if place == self.last_order.len() {
            self.last_order.push(Default::default());
        }
        let (last, column) = &mut self.last_order[place];
        key.clone_into(last);
        *column = self.by_name.get(key).copied();
        *column
    }
}
