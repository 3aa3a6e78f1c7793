//! The hash table of a join.
//!
//! It is a few layers of rows, which never move once they are built. A table that is loaded whole has one. A table that
//! follows its changes gains small ones, and its rows are marked with the version that removed them.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{filter_record_batch, interleave, take};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use swiftwater_engine::state::Keys;
use swiftwater_engine::{Error, Result};

/// Stands for "no row of the table".
pub const NONE: u32 = u32::MAX;

/// One version of the table. It has at least one layer, and its rows are numbered through all of them.
#[derive(Clone, Default)]
pub struct Lookup {
    pub layers: Vec<Arc<Layer>>,
    pub version: u64,
    /// Of the rows that this version has, how many there are, and how many a NULL key keeps from being found.
    pub rows: usize,
    pub null_keys: usize,
    hasher: RandomState,
}

pub struct Layer {
    /// The number of its first row in the table.
    start: u32,
    pub rows: RecordBatch,
    /// For each row, the first version without it. Empty if no row is ever removed.
    removed_in: Box<[AtomicU64]>,
    /// Null for the rows that cannot be found.
    known: Option<NullBuffer>,
    keys: Keys,
    /// The first row of each key.
    firsts: HashTable<u32>,
    /// For each row, the next one with the same key.
    next: Vec<u32>,
}

impl Lookup {
    /// Adds a layer.
    pub fn push(
        &mut self,
        rows: RecordBatch,
        key_columns: &[ArrayRef],
        nulls_match: bool,
        is_removable: bool,
    ) -> Result<()> {
        let start = self.end();
        if start as usize + rows.num_rows() >= NONE as usize {
            return Err(Error::invalid(format!("a joined table can have at most {} rows", NONE - 1)));
        }
        let keys = Keys::encode(key_columns, rows.num_rows())?;
        let nulls = key_columns.iter().filter(|_| !nulls_match).map(|column| column.logical_nulls());
        let known = nulls.fold(None, |known, nulls| NullBuffer::union(known.as_ref(), nulls.as_ref()));
        let (hasher, mut firsts, mut next) = (&self.hasher, HashTable::new(), vec![NONE; keys.len()]);
        // Backwards, so that each chain runs in the table's order.
        for row in (0..keys.len()).rev().filter(|&row| known.as_ref().is_none_or(|known| known.is_valid(row))) {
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
        self.rows += keys.len();
        self.null_keys += known.as_ref().map_or(0, NullBuffer::null_count);
        let removed_in = (0..if is_removable { keys.len() } else { 0 }).map(|_| AtomicU64::new(u64::MAX)).collect();
        self.layers.push(Arc::new(Layer { start, rows, removed_in, known, keys, firsts, next }));
        Ok(())
    }

    /// Takes a row out of this version and later ones. Earlier ones keep it.
    pub fn remove(&mut self, row: u32) {
        let (layer, row) = self.locate(row);
        let layer = &self.layers[layer];
        layer.removed_in[row].store(self.version, Ordering::Relaxed);
        self.rows -= 1;
        self.null_keys -= usize::from(layer.known.as_ref().is_some_and(|known| known.is_null(row)));
    }

    /// Takes off the layers from `first` on, and gives the rows that are left in them. Earlier versions keep them.
    pub fn pop_from(&mut self, first: usize) -> Result<Vec<RecordBatch>> {
        let mut popped = Vec::new();
        for layer in self.layers.split_off(first) {
            let is_left = BooleanBuffer::collect_bool(layer.rows.num_rows(), |row| layer.has(row, self.version));
            self.rows -= is_left.count_set_bits();
            self.null_keys -= layer.known.as_ref().map_or(0, |known| (&is_left & &!known.inner()).count_set_bits());
            popped.push(filter_record_batch(&layer.rows, &BooleanArray::new(is_left, None))?);
        }
        Ok(popped)
    }

    /// The number that the next row will get.
    pub fn end(&self) -> u32 {
        self.layers.last().map_or(0, |layer| layer.start + layer.rows.num_rows() as u32)
    }

    /// The rows that have this key.
    #[inline]
    pub fn find(&self, key: &[u8]) -> impl Iterator<Item = u32> {
        let hash = self.hasher.hash_one(key);
        self.layers.iter().flat_map(move |layer| {
            let first = layer.firsts.find(hash, |&row| layer.keys.get(row as usize) == key);
            std::iter::successors(first.copied(), |&row| Some(layer.next[row as usize]).filter(|&next| next != NONE))
                .filter(|&row| layer.has(row as usize, self.version))
                .map(|row| layer.start + row)
        })
    }

    pub fn width(&self) -> usize {
        self.layers[0].rows.num_columns()
    }

    /// These columns of these rows, and NULL where `rows` has one.
    pub fn take(&self, columns: impl Iterator<Item = usize>, rows: &UInt32Array) -> Result<Vec<ArrayRef>> {
        if let [only] = &self.layers[..] {
            return columns.map(|column| Ok(take(only.rows.column(column), rows, None)?)).collect();
        }
        let places: Vec<_> =
            rows.iter().map(|row| row.map_or((self.layers.len(), 0), |row| self.locate(row))).collect();
        let gather = |column| {
            let mut arrays: Vec<&dyn Array> = self.layers.iter().map(|layer| &**layer.rows.column(column)).collect();
            let null = new_null_array(arrays[0].data_type(), 1);
            arrays.push(&*null);
            Ok(interleave(&arrays, &places)?)
        };
        columns.map(gather).collect()
    }

    /// A row's layer, and its place there.
    fn locate(&self, row: u32) -> (usize, usize) {
        let layer = self.layers.partition_point(|layer| layer.start <= row) - 1;
        (layer, (row - self.layers[layer].start) as usize)
    }
}

impl Layer {
    #[inline]
    fn has(&self, row: usize, version: u64) -> bool {
        self.removed_in.get(row).is_none_or(|removed_in| version < removed_in.load(Ordering::Relaxed))
    }
}
