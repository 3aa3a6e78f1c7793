//! Numbers in as few bytes as they need: seven bits to a byte, lowest first, with the top bit set in all but the last.

#[inline]
pub fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..length)?.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

#[inline]
pub fn put_length(out: &mut Vec<u8>, length: usize) {
    put(out, length as u64);
}

pub fn take_length(bytes: &mut &[u8]) -> Option<usize> {
    take(bytes)?.try_into().ok()
}
