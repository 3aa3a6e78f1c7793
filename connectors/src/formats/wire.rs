//! The numbers and lengths of Avro and Protobuf. A length is only ever used to look at bytes that are there.

use super::Malformed;

/// How deep a value that no column wants may nest.
pub(super) const MAX_SKIPPED_DEPTH: usize = 200;

/// What is left of a message.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub(super) fn varint(&mut self) -> Result<u64, Malformed> {
        let mut value = 0;
        for (index, &byte) in self.0.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 && (index < 9 || byte < 2) {
                self.0 = &self.0[index + 1..];
                return Ok(value);
            }
        }
        Err(if self.0.len() < 10 { cut_short() } else { Malformed::new("a number has more than 64 bits") })
    }

    #[inline]
    pub(super) fn zigzag(&mut self) -> Result<i64, Malformed> {
        self.varint().map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
    }

    #[inline]
    pub(super) fn take(&mut self, length: u64) -> Result<&'a [u8], Malformed> {
        usize::try_from(length).ok().and_then(|length| self.0.split_off(..length)).ok_or_else(cut_short)
    }

    #[inline]
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        Ok(self.take(N as u64)?.try_into().expect("as many bytes as were asked for"))
    }
}

#[cold]
fn cut_short() -> Malformed {
    Malformed::new("the message ends too soon")
}

#[cold]
pub(super) fn too_deep() -> Malformed {
    Malformed::new(format!("values nest more than {MAX_SKIPPED_DEPTH} deep"))
}

#[inline]
pub(super) fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub(super) fn write_zigzag(value: i64, out: &mut Vec<u8>) {
    write_varint(((value << 1) ^ (value >> 63)) as u64, out);
}
