//! JSON in and out. Both directions are on the data path of nearly every flow.

mod column;
mod decoder;
mod encoder;
mod leaves;
mod malformed;
mod object;
mod sample;
mod template;
#[cfg(test)]
mod tests;
mod write;

pub use decoder::JsonDecoder;
pub use encoder::{JsonEncoder, JsonRows, JsonValues, json_values};
pub use malformed::Malformed;
pub use sample::{JsonSample, ProposedColumn};
