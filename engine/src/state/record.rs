//! A change to one key, as bytes: a varint length and the key, then a varint of the value's length plus one and the
//! value. A second varint of 0 says that the key was removed.

use crate::varint::{put_length, take_length};

/// A key with its new value, or with `None` if it was removed.
pub type Record<'a> = (&'a [u8], Option<&'a [u8]>);

pub fn put_record(out: &mut Vec<u8>, key: &[u8], value: Option<&[u8]>) {
    put_length(out, key.len());
    out.extend_from_slice(key);
    put_length(out, value.map_or(0, |value| value.len() + 1));
    out.extend_from_slice(value.unwrap_or_default());
}

pub fn take_record<'a>(bytes: &mut &'a [u8]) -> Option<Record<'a>> {
    let key_length = take_length(bytes)?;
    let key = bytes.split_off(..key_length)?;
    let value = match take_length(bytes)? {
        0 => None,
        length => Some(bytes.split_off(..length - 1)?),
    };
    Some((key, value))
}
