//! A change to one key, as bytes: a varint length and the key, then a varint of the value's length plus one and the
//! value. A second varint of 0 says that the key was removed.

/// A key with its new value, or with `None` if it was removed.
pub type Record<'a> = (&'a [u8], Option<&'a [u8]>);

pub fn put_record(out: &mut Vec<u8>, key: &[u8], value: Option<&[u8]>) {
    put_varint(out, key.len());
    out.extend_from_slice(key);
    put_varint(out, value.map_or(0, |value| value.len() + 1));
    out.extend_from_slice(value.unwrap_or_default());
}

pub fn take_record<'a>(bytes: &mut &'a [u8]) -> Option<Record<'a>> {
    let key_length = take_varint(bytes)?;
    let key = bytes.split_off(..key_length)?;
    let value = match take_varint(bytes)? {
        0 => None,
        length => Some(bytes.split_off(..length - 1)?),
    };
    Some((key, value))
}

#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let length = bytes.iter().position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..length)?.iter().rev().fold(0, |number, byte| number << 7 | usize::from(byte & 0x7f)))
}
