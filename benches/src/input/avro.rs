//! A payment in Avro's binary encoding.

use super::Payment;
use super::message::NOTE;

pub const AVRO_SCHEMA: &str = r#"{"type": "record", "name": "Payment", "fields": [
    {"name": "id", "type": "long"}, {"name": "user_id", "type": "string"}, {"name": "merchant_id", "type": "long"},
    {"name": "amount", "type": "long"}, {"name": "sent_us", "type": "long"}, {"name": "note", "type": "string"}
]}"#;

pub fn write(payment: Payment, sent_us: u64, out: &mut Vec<u8>) {
    long(payment.id, out);
    string(&payment.user().key(), out);
    for number in [payment.merchant(), payment.amount(), sent_us] {
        long(number, out);
    }
    string(NOTE, out);
}

/// Zigzag, which doubles a positive number, and then seven bits to a byte.
fn long(number: u64, out: &mut Vec<u8>) {
    let mut rest = number << 1;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn string(text: &[u8], out: &mut Vec<u8>) {
    long(text.len() as u64, out);
    out.extend_from_slice(text);
}
