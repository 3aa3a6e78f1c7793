//! A shuffle between processes: a topic with one partition for each share, whose messages are [frames](frame).
//!
//! **Repeats.** A sender that recovers sends rows again, in other batches and interleaved otherwise, and one that has
//! been replaced may go on sending beside its successor. But each of them starts at a checkpoint, all of whose rows are
//! stored, and sends each source partition's rows in order and with no gap. So a receiver needs only the highest
//! position that it has seen of each source partition, and drops whatever is not above it.
//!
//! That is exact only if the same messages always give the same rows. Any other part writes its frames in a
//! transaction, as an exactly-once sink does.
//!
//! **Time.** Every frame has its sender's watermark, which follows the frame's rows. A share that gets no rows gets
//! empty frames.

mod frame;
mod packer;
mod rows;
mod source;
#[cfg(test)]
mod tests;
mod unpacker;

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
pub use packer::Packer;
pub use source::ShuffleSource;

#[derive(Debug)]
pub struct Shuffle {
    /// Counts from 1.
    pub number: usize,
    pub schema: SchemaRef,
    pub key: Vec<usize>,
    /// For each part that writes here, whether its tasks are [siblings](crate::time::Mark::of_siblings).
    are_siblings: Vec<bool>,
}

impl Shuffle {
    pub fn new(number: usize, schema: &Schema, key: Vec<usize>, are_siblings: Vec<bool>) -> Self {
        let fields: Vec<_> = schema.fields().iter().map(|field| Field::clone(field).with_nullable(true)).collect();
        Self { number, schema: Arc::new(Schema::new(fields)), key, are_siblings }
    }

    /// As a source of the part that reads it.
    pub fn name(&self) -> String {
        format!("{NAME}{}", self.number)
    }
}

const NAME: &str = "shuffle #";

pub fn is_shuffle(source: &str) -> bool {
    source.starts_with(NAME)
}

/// What the sink of a sending part gets.
pub fn frames_schema() -> SchemaRef {
    static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
        let fields = [("partition", DataType::Int32), ("value", DataType::Binary)];
        Arc::new(Schema::new(fields.map(|(name, data_type)| Field::new(name, data_type, false)).to_vec()))
    });
    SCHEMA.clone()
}
