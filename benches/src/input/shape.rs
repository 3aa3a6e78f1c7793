//! What can differ between one input and another.

use super::{PARTITIONS, Payment, USERS, User};

/// Users come round in a fixed order, each this far on from the one before.
pub(super) const STRIDE: u64 = 7919;
/// Undoes that order for any number of users that divides [`MOST_USERS`]: the product of the two leaves 1.
const STRIDE_INVERSE: u64 = 940_017_679;
pub const MOST_USERS: u64 = 1_000_000_000;

pub struct Shape {
    /// Backlogs of one name and size are shared.
    pub name: &'static str,
    /// Must divide [`MOST_USERS`].
    pub users: u64,
    pub merchants: u64,
    /// Of the output too.
    pub partitions: i32,
    /// Of the output too.
    pub compression: &'static str,
    pub body: Body,
    /// In place of JSON. Only for the usual body.
    pub is_avro: bool,
    /// How many usual payments one of these counts as, so that every backlog takes about as long.
    pub weight: u64,
}

/// What a message holds after a payment's five fields.
#[derive(Clone, Copy)]
pub enum Body {
    /// A note of this many bytes.
    Note(usize),
    /// This many more columns, of four types.
    Columns(u64),
    /// An object in an object, and an array of objects.
    Nested,
}

impl Shape {
    /// JSON of about 158 bytes.
    pub const USUAL: Self = Self {
        name: "usual",
        users: USERS,
        merchants: 10_000,
        partitions: PARTITIONS,
        compression: "none",
        body: Body::Note(49),
        is_avro: false,
        weight: 1,
    };

    pub fn payment(&'static self, id: u64) -> Payment {
        Payment { id, shape: self }
    }

    /// A user's payment with this [ordinal](Payment::ordinal).
    pub fn payment_of(&'static self, user: User, ordinal: u64) -> Payment {
        self.payment((ordinal - 1) * self.users + user.0 * STRIDE_INVERSE % self.users)
    }

    /// How many of the first `rows` payments are a user's.
    pub fn payments_of(&'static self, user: User, rows: u64) -> u64 {
        rows.saturating_sub(self.payment_of(user, 1).id).div_ceil(self.users)
    }

    /// The table that `enrich` joins.
    pub fn merchants_csv(&self) -> String {
        let rows = (0..self.merchants).map(|id| format!("{id},merchant-{id}\n"));
        std::iter::once("merchant_id,merchant\n".to_owned()).chain(rows).collect()
    }
}
