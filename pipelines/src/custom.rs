//! All that a connector of your own needs: `use swiftwater::custom::*`. `docs/custom-connectors.md` is the guide.
//!
//! | Role | Implement | Or, for full control |
//! | --- | --- | --- |
//! | Stream to read | [`SimpleSource`] | [`Source`] |
//! | Sink of a flow | [`SimpleSink`] | [`Sink`] |
//! | Static table | [`Table`] | [`PartitionedTable`] |
//! | Destination of a batch write | [`Destination`] | |
//!
//! The bundled connectors implement the same traits. [`conformance`](crate::conformance) tests any of them.

pub use arrow::array::RecordBatch;
pub use arrow::datatypes::SchemaRef;
pub use async_trait::async_trait;
pub use futures;
pub use swiftwater_connectors::formats::{JsonDecoder, JsonEncoder, parse_schema};
pub use swiftwater_connectors::simple::{Page, Simple, SimpleSink, SimpleSource};
pub use swiftwater_connectors::{
    IntoDestination, IntoSink, IntoSource, IntoTable, OptionReader, Options, with_options,
};
pub use swiftwater_engine::{
    BatchWrite, Comparison, Destination, Error, Literal, Part, PartitionedTable, Predicate, Result, RowStream,
    SaveMode, Scan, Sink, SinkInput, Source, Table,
};

pub use crate::Format;
