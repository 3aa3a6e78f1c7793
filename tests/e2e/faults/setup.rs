//! What the lanes differ in.

use Delivery::{AtLeastOnce, ExactlyOnce};
use Sink::{Inserts, Topic, Upserts};
use Storage::{Bucket, Disk};

#[derive(Clone, Copy, Debug)]
pub struct Setup(pub Sink, pub Delivery, pub Storage);

pub const SETUPS: [Setup; 8] = [
    Setup(Topic, ExactlyOnce, Disk),
    Setup(Topic, ExactlyOnce, Bucket),
    Setup(Topic, AtLeastOnce, Disk),
    Setup(Inserts, ExactlyOnce, Disk),
    Setup(Inserts, ExactlyOnce, Bucket),
    Setup(Inserts, AtLeastOnce, Bucket),
    Setup(Upserts, ExactlyOnce, Disk),
    Setup(Upserts, AtLeastOnce, Disk),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sink {
    Topic,
    /// A Postgres table with no key, which keeps every update.
    Inserts,
    /// One with a key, which keeps the last.
    Upserts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    AtLeastOnce,
    ExactlyOnce,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Disk,
    Bucket,
}

/// What a lane must have for a fault to strike it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    Nothing,
    Disk,
    Bucket,
    Transactions,
    Kafka,
    KafkaTransactions,
    Postgres,
    PostgresTransactions,
    PostgresAutocommit,
}

impl Setup {
    pub fn has(self, needs: Needs) -> bool {
        let Self(sink, delivery, storage) = self;
        match needs {
            Needs::Nothing => true,
            Needs::Disk => storage == Disk,
            Needs::Bucket => storage == Bucket,
            Needs::Transactions => delivery == ExactlyOnce,
            Needs::Kafka => sink == Topic,
            Needs::KafkaTransactions => sink == Topic && delivery == ExactlyOnce,
            Needs::Postgres => sink != Topic,
            Needs::PostgresTransactions => sink != Topic && delivery == ExactlyOnce,
            Needs::PostgresAutocommit => sink != Topic && delivery == AtLeastOnce,
        }
    }
}
