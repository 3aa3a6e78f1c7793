//! The two numbers by which another program is tuned.

use std::fmt;
use std::str::FromStr;

/// Written `2x1000`.
#[derive(Clone, Copy)]
pub struct Tuning {
    /// The bare client's connections, or a peer's parallelism.
    pub workers: u64,
    /// How much each gathers before it writes: the bare client's rows, or a peer's milliseconds of linger.
    pub amount: u64,
}

impl FromStr for Tuning {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('x').map(|(workers, amount)| (workers.parse(), amount.parse())) {
            Some((Ok(workers @ 1..=64), Ok(amount))) => Ok(Self { workers, amount }),
            _ => Err("expected two numbers such as 2x100, the first from 1 to 64"),
        }
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.workers, self.amount)
    }
}
