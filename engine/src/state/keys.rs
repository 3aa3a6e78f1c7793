//! Keys as bytes. Checkpoints store these bytes and routing hashes them, so the encoding must never change.
//!
//! A key is its columns one after another. Each is a byte 0 for NULL, or a byte 1 and the value: fixed-width
//! values in little-endian order, text and lists after their length as a varint, structs field by field.

use arrow::array::{Array, ArrayRef, AsArray, downcast_dictionary_array, downcast_primitive_array};
use arrow::datatypes::{DataType, Float32Type, Float64Type, ToByteSlice};

use crate::varint::put_length;
use crate::{Batch, Error, Result};

/// Also the most actors that one stateful step can have.
pub const KEY_GROUPS: usize = 128;

#[inline]
pub(crate) fn hash_key(key: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(key)
}

/// Takes middle bits, because hash tables use the lowest and the highest.
#[inline]
pub(crate) fn group_of(hash: u64) -> usize {
    (hash >> 32) as usize % KEY_GROUPS
}

#[inline]
pub(crate) fn owner_of(group: usize, actors: usize) -> usize {
    group * actors / KEY_GROUPS
}

/// The keys of a batch. Two rows of the same column types have equal bytes exactly when SQL groups them together.
#[derive(Debug)]
pub struct Keys {
    bytes: Vec<u8>,
    /// Where each key starts, and where the last one ends.
    bounds: Vec<usize>,
}

impl Keys {
    /// Fails for a type that cannot be a key, even with no rows.
    pub fn encode(columns: &[ArrayRef], rows: usize) -> Result<Self> {
        let encoders = columns.iter().map(|column| encoder(column)).collect::<Result<Vec<_>>>()?;
        let mut bytes = Vec::with_capacity(rows * columns.len() * 16);
        let mut bounds = Vec::with_capacity(rows + 1);
        bounds.push(0);
        for row in 0..rows {
            encoders.iter().for_each(|encode| encode(row, &mut bytes));
            bounds.push(bytes.len());
        }
        Ok(Self { bytes, bounds })
    }

    /// Each row's key, made of the columns with these numbers.
    pub fn of(batch: &Batch, columns: &[usize]) -> Result<Self> {
        let columns: Vec<_> = columns.iter().map(|&column| batch.rows.column(column).clone()).collect();
        Self::encode(&columns, batch.len())
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.bounds[row]..self.bounds[row + 1]]
    }

    /// For each row, which of a stage's `actors` holds its key.
    pub fn owners(&self, actors: usize) -> impl Iterator<Item = usize> {
        self.iter().map(move |(_, hash)| owner_of(group_of(hash), actors))
    }

    /// Each row's key and its hash.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        (0..self.len()).map(|row| self.get(row)).map(|key| (key, hash_key(key)))
    }
}

type Encoder<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

fn encoder(array: &dyn Array) -> Result<Encoder<'_>> {
    Ok(match array.data_type() {
        DataType::Null => Box::new(|_, out| out.push(0)),
        DataType::Boolean => {
            let flags = array.as_boolean();
            nullable(array, |row, out| out.push(flags.value(row).into()))
        }
        // Adding zero turns -0.0 into 0.0.
        DataType::Float32 => {
            let floats = array.as_primitive::<Float32Type>().values();
            nullable(array, |row, out| {
                out.extend(if floats[row].is_nan() { f32::NAN } else { floats[row] + 0.0 }.to_le_bytes())
            })
        }
        DataType::Float64 => {
            let floats = array.as_primitive::<Float64Type>().values();
            nullable(array, |row, out| {
                out.extend(if floats[row].is_nan() { f64::NAN } else { floats[row] + 0.0 }.to_le_bytes())
            })
        }
        DataType::Utf8 => sized(array.as_string::<i32>(), |texts, row| texts.value(row).as_bytes()),
        DataType::LargeUtf8 => sized(array.as_string::<i64>(), |texts, row| texts.value(row).as_bytes()),
        DataType::Utf8View => sized(array.as_string_view(), |texts, row| texts.value(row).as_bytes()),
        DataType::Binary => sized(array.as_binary::<i32>(), |values, row| values.value(row)),
        DataType::LargeBinary => sized(array.as_binary::<i64>(), |values, row| values.value(row)),
        DataType::BinaryView => sized(array.as_binary_view(), |values, row| values.value(row)),
        DataType::FixedSizeBinary(_) => sized(array.as_fixed_size_binary(), |values, row| values.value(row)),
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter().map(|field| encoder(field)).collect::<Result<Vec<_>>>()?;
            nullable(array, move |row, out| fields.iter().for_each(|encode| encode(row, out)))
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let (offsets, encode_item) = (lists.value_offsets(), encoder(lists.values())?);
            nullable(array, move |row, out| {
                let items = offsets[row] as usize..offsets[row + 1] as usize;
                put_length(out, items.len());
                items.for_each(|item| encode_item(item, out));
            })
        }
        DataType::Dictionary(..) => downcast_dictionary_array! {
            array => {
                let encode_value = encoder(array.values())?;
                Box::new(move |row, out| match array.key(row) {
                    Some(index) => encode_value(index, out),
                    None => out.push(0),
                })
            }
            _ => unreachable!("the type is a dictionary"),
        },
        _ => downcast_primitive_array! {
            array => nullable(array, |row, out| out.extend_from_slice(array.value(row).to_byte_slice())),
            other => return Err(Error::invalid(format!("a value of type {other} cannot be a key"))),
        },
    })
}

fn nullable<'a>(array: &'a dyn Array, encode_value: impl Fn(usize, &mut Vec<u8>) + 'a) -> Encoder<'a> {
    let nulls = array.nulls();
    Box::new(move |row, out| {
        let valid = nulls.is_none_or(|nulls| nulls.is_valid(row));
        out.push(valid.into());
        if valid {
            encode_value(row, out);
        }
    })
}

fn sized<'a, A: Array>(array: &'a A, bytes_of: impl Fn(&'a A, usize) -> &'a [u8] + 'a) -> Encoder<'a> {
    nullable(array, move |row, out| {
        let bytes = bytes_of(array, row);
        put_length(out, bytes.len());
        out.extend_from_slice(bytes);
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Float64Array, Int64Array, StringArray, StringViewArray};

    use super::*;

    #[test]
    fn keys_and_their_groups_are_pinned() {
        let users: ArrayRef = Arc::new(StringArray::from(vec![Some("ann"), Some(""), None]));
        let shops: ArrayRef = Arc::new(Int64Array::from(vec![Some(7), None, Some(-1)]));
        let keys = Keys::encode(&[users, shops], 3).unwrap();
        let found: Vec<_> = keys.iter().map(|(key, hash)| (key, hash, group_of(hash))).collect();
        let pinned: [(&[u8], u64, usize); 3] = [
            (b"\x01\x03ann\x01\x07\0\0\0\0\0\0\0", 0x9c606420b5d91546, 32),
            (b"\x01\0\0", 0xbac0c69c15810e04, 28),
            (b"\0\x01\xff\xff\xff\xff\xff\xff\xff\xff", 0x9e0ae4af2ab98b40, 47),
        ];
        assert_eq!(found, pinned);
    }

    #[test]
    fn the_layout_of_text_in_memory_does_not_change_its_key() {
        let plain = Keys::encode(&[Arc::new(StringArray::from(vec!["ann"]))], 1).unwrap();
        let view = Keys::encode(&[Arc::new(StringViewArray::from(vec!["ann"]))], 1).unwrap();
        assert_eq!(plain.get(0), view.get(0));
    }

    #[test]
    fn both_zeros_are_one_key_and_so_are_all_nans() {
        let keys = Keys::encode(&[Arc::new(Float64Array::from(vec![0.0, -0.0, f64::NAN, -f64::NAN]))], 4).unwrap();
        assert_eq!((keys.get(0), keys.get(2)), (keys.get(1), keys.get(3)));
        assert_ne!(keys.get(0), keys.get(2));
    }
}
