//! Sends the value of each key of an object to its column.

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, Fields};
use foldhash::HashMap;
use swiftwater_engine::Result;

use super::Malformed;
use super::column::{Column, Input};

pub(super) struct Object {
    fields: Fields,
    columns: Vec<Column>,
    keys: Keys,
}

impl Object {
    pub(super) fn new(fields: &Fields) -> Result<Self> {
        let column =
            |field: &FieldRef| Column::new(field).map_err(|error| error.context(format!("field `{}`", field.name())));
        let columns = fields.iter().map(column).collect::<Result<_>>()?;
        let by_name = fields.iter().enumerate().map(|(index, field)| (field.name().clone(), index)).collect();
        Ok(Self { fields: fields.clone(), columns, keys: Keys { by_name, last_order: Vec::new() } })
    }

    /// Reads the object that `input` is at into row `row`, the next of every column.
    pub(super) fn read(&mut self, input: &mut Input, row: usize) -> Result<(), Malformed> {
        let (mut place, mut filled) = (0, 0);
        let mut next = input.jiter.known_object()?;
        while let Some(key) = next {
            match self.keys.column_of(key, place) {
                Some(index) => {
                    let column = &mut self.columns[index];
                    if column.len() == row {
                        filled += 1;
                    } else {
                        // The last of two equal keys wins.
                        column.truncate(row);
                    }
                    column.read(input).map_err(|error| error.in_field(self.fields[index].name()))?;
                }
                None => input.jiter.next_skip()?,
            }
            place += 1;
            next = input.jiter.next_key()?;
        }
        self.complete(row, filled)
    }

    pub(super) fn width(&self) -> usize {
        self.columns.len()
    }

    pub(super) fn column_named(&self, key: &str) -> Option<usize> {
        self.keys.by_name.get(key).copied()
    }

    pub(super) fn column(&mut self, index: usize) -> &mut Column {
        &mut self.columns[index]
    }

    /// Ends a row of which `filled` columns have a value.
    #[inline]
    pub(super) fn complete(&mut self, row: usize, filled: usize) -> Result<(), Malformed> {
        if filled < self.columns.len() { self.fill_missing(row) } else { Ok(()) }
    }

    fn fill_missing(&mut self, row: usize) -> Result<(), Malformed> {
        let mut missing = self.columns.iter_mut().zip(&self.fields).filter(|(column, _)| column.len() == row);
        missing.try_for_each(|(column, field)| column.push_absent().map_err(|error| error.in_field(field.name())))
    }

    pub(super) fn push_null(&mut self) {
        self.columns.iter_mut().for_each(Column::push_null);
    }

    pub(super) fn truncate(&mut self, rows: usize) {
        self.columns.iter_mut().for_each(|column| column.truncate(rows));
    }

    pub(super) fn fields(&self) -> Fields {
        self.fields.clone()
    }

    pub(super) fn finish(&mut self) -> Vec<ArrayRef> {
        self.columns.iter_mut().map(Column::finish).collect()
    }
}

/// A producer writes its keys in the same order each time, so one comparison nearly always finds a key's column.
struct Keys {
    by_name: HashMap<String, usize>,
    last_order: Vec<(String, Option<usize>)>,
}

impl Keys {
    #[inline]
    fn column_of(&mut self, key: &str, place: usize) -> Option<usize> {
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
