//! The hash table of a join.

use std::hash::BuildHasher;

use arrow::array::{ArrayRef, RecordBatch};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use swiftwater_engine::state::Keys;
use swiftwater_engine::{Error, Result};

/// Stands for "no row of the table".
pub const NONE: u32 = u32::MAX;

pub struct Lookup {
    pub rows: RecordBatch,
    /// Whether a row was left out for having a NULL key.
    pub has_null_key: bool,
    keys: Keys,
    hasher: RandomState,
    /// The first row of each key.
    firsts: HashTable<u32>,
    /// For each row, the next one with the same key.
    next: Vec<u32>,
}

impl Lookup {
    pub fn new(rows: RecordBatch, key_columns: &[ArrayRef], nulls_match: bool) -> Result<Self> {
        if rows.num_rows() >= NONE as usize {
            return Err(Error::invalid(format!("a joined table can have at most {} rows", NONE - 1)));
        }
        let keys = Keys::encode(key_columns, rows.num_rows())?;
        let nulls: Vec<_> =
            key_columns.iter().filter(|_| !nulls_match).filter_map(|column| column.logical_nulls()).collect();
        let hasher = RandomState::default();
        let (mut firsts, mut next, mut has_null_key) = (HashTable::new(), vec![NONE; keys.len()], false);
        // Backwards, so that each chain runs in the table's order.
        for row in (0..keys.len()).rev() {
            if nulls.iter().any(|nulls| nulls.is_null(row)) {
                has_null_key = true;
                continue;
            }
            let (key, key_of) = (keys.get(row), |row: &u32| keys.get(*row as usize));
            match firsts.entry(
                hasher.hash_one(key),
                |first| key_of(first) == key,
                |first| hasher.hash_one(key_of(first)),
            ) {
                Entry::Occupied(mut first) => next[row] = std::mem::replace(first.get_mut(), row as u32),
                Entry::Vacant(first) => drop(first.insert(row as u32)),
            }
        }
        Ok(Self { rows, has_null_key, keys, hasher, firsts, next })
    }

    /// The rows that have this key.
    #[inline]
    pub fn find(&self, key: &[u8]) -> impl Iterator<Item = u32> {
        let first = self.firsts.find(self.hasher.hash_one(key), |&row| self.keys.get(row as usize) == key);
        std::iter::successors(first.copied(), |&row| Some(self.next[row as usize]).filter(|&next| next != NONE))
    }
}
