//! A payment's fields, as functions of its number.

use super::PARTITIONS;
use super::batch_producer::partition_of;

pub const USERS: u64 = 100_000;
const MERCHANTS: u64 = 10_000;

/// Users come round in a fixed order, each this far on from the one before.
const STRIDE: u64 = 7919;
/// Undoes that order: `STRIDE * STRIDE_INVERSE % USERS == 1`.
const STRIDE_INVERSE: u64 = 17_679;

/// No workload reads it. It brings a message to about 158 bytes.
const NOTE: &str = "paid by card at the counter, no receipt requested";

#[derive(Clone, Copy)]
pub struct Payment {
    pub id: u64,
}

impl Payment {
    pub fn user(self) -> User {
        User(self.id % USERS * STRIDE % USERS)
    }

    /// 1 for its user's first payment.
    pub fn ordinal(self) -> u64 {
        self.id / USERS + 1
    }

    pub fn merchant(self) -> u64 {
        (self.noise() >> 32) % MERCHANTS
    }

    pub fn amount(self) -> u64 {
        self.noise() % 10_000 + 1
    }

    pub fn write_json(self, sent_us: u64, out: &mut Vec<u8>) {
        let mut digits = itoa::Buffer::new();
        let mut put = |before: &[u8], value: &[u8]| {
            out.extend_from_slice(before);
            out.extend_from_slice(value);
        };
        put(br#"{"id":"#, digits.format(self.id).as_bytes());
        put(br#","user_id":""#, &self.user().key());
        put(br#"","merchant_id":"#, digits.format(self.merchant()).as_bytes());
        put(br#","amount":"#, digits.format(self.amount()).as_bytes());
        put(br#","sent_us":"#, digits.format(sent_us).as_bytes());
        put(br#","note":""#, NOTE.as_bytes());
        out.extend_from_slice(br#""}"#);
    }

    fn noise(self) -> u64 {
        let stir = |n: u64| (n ^ (n >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        stir(stir(self.id + 1)) >> 8
    }
}

/// A number below [`USERS`]. Names sort as the numbers do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct User(pub u64);

impl User {
    pub fn named(name: &str) -> Option<Self> {
        name.strip_prefix("user-")?.parse().ok().filter(|&number| number < USERS).map(Self)
    }

    /// The name as bytes, with no allocation.
    pub fn key(self) -> [u8; 10] {
        let (mut key, mut rest) = (*b"user-00000", self.0);
        for digit in key[5..].iter_mut().rev() {
            *digit += (rest % 10) as u8;
            rest /= 10;
        }
        key
    }

    pub fn partition(self) -> i32 {
        partition_of(&self.key(), PARTITIONS)
    }

    pub fn name(self) -> String {
        String::from_utf8_lossy(&self.key()).into_owned()
    }

    /// The user's payment with this [ordinal](Payment::ordinal).
    pub fn payment(self, ordinal: u64) -> Payment {
        Payment { id: (ordinal - 1) * USERS + self.0 * STRIDE_INVERSE % USERS }
    }

    /// How many of the first `rows` payments are this user's.
    pub fn payments_among(self, rows: u64) -> u64 {
        rows.saturating_sub(self.payment(1).id).div_ceil(USERS)
    }
}

/// The table that `enrich` joins.
pub fn merchants_csv() -> String {
    let rows = (0..MERCHANTS).map(|id| format!("{id},merchant-{id}\n"));
    std::iter::once("merchant_id,merchant\n".to_owned()).chain(rows).collect()
}
