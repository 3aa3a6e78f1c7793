//! A payment's fields, as functions of its number.

use std::ops::Deref;

use super::Shape;
use super::batch_producer::partition_of;
use super::shape::STRIDE;

/// How many users there usually are.
pub const USERS: u64 = 100_000;

#[derive(Clone, Copy)]
pub struct Payment {
    pub id: u64,
    pub shape: &'static Shape,
}

impl Payment {
    pub fn user(self) -> User {
        User(self.id % self.shape.users * STRIDE % self.shape.users)
    }

    /// 1 for its user's first payment.
    pub fn ordinal(self) -> u64 {
        self.id / self.shape.users + 1
    }

    /// Its user's payments before it.
    pub fn earlier(self) -> impl Iterator<Item = Self> {
        (self.id % self.shape.users..self.id).step_by(self.shape.users as usize).map(|id| self.shape.payment(id))
    }

    /// Where a Java producer would put it.
    pub fn partition(self) -> i32 {
        partition_of(&self.user().key(), self.shape.partitions)
    }

    pub fn merchant(self) -> u64 {
        (self.noise() >> 32) % self.shape.merchants
    }

    pub fn amount(self) -> u64 {
        self.noise() % 10_000 + 1
    }

    fn noise(self) -> u64 {
        let stir = |n: u64| (n ^ (n >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        stir(stir(self.id + 1)) >> 8
    }
}

/// A number below a billion. Up to [`USERS`], names sort as the numbers do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct User(pub u64);

impl User {
    pub fn named(name: &str, shape: &Shape) -> Option<Self> {
        name.strip_prefix("user-")?.parse().ok().filter(|&number| number < shape.users).map(Self)
    }

    pub fn key(self) -> Key {
        let digits = self.0.max(10_000).ilog10() as usize + 1;
        let (mut key, mut rest) = (Key { bytes: *b"user-000000000", length: 5 + digits }, self.0);
        for digit in key.bytes[5..key.length].iter_mut().rev() {
            *digit += (rest % 10) as u8;
            rest /= 10;
        }
        key
    }

    pub fn name(self) -> String {
        String::from_utf8_lossy(&self.key()).into_owned()
    }
}

/// A user's name as bytes, with no allocation.
pub struct Key {
    bytes: [u8; 14],
    length: usize,
}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}
