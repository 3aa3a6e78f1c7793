//! JSON in and out. Both directions are on the data path of nearly every flow.

mod decoder;
mod encoder;
mod faults;
mod leaves;
mod read;
mod sample;
mod template;
#[cfg(test)]
mod tests;
pub(super) mod write;

pub use decoder::JsonDecoder;
pub use encoder::{JsonEncoder, JsonValues, json_values};
pub(super) use read::{Input, check_keys};
pub use sample::{JsonSample, ProposedColumn};
