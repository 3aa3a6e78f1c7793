//! Swiftwater's runtime. It knows nothing of SQL, Kafka or Postgres.
//!
//! A [`Dataflow`] names a [`Source`], some [`Operator`]s and a [`Sink`]. [`Dataflow::start`] turns it into actors
//! that all run at once and pass [`Batch`]es down bounded lanes. Barriers in those lanes end epochs, and each epoch
//! leaves a checkpoint from which the flow can go on.

mod actors;
mod bad_row;
mod batch;
mod checkpoint;
pub mod cluster;
mod context;
mod dataflow;
mod dead_letter;
mod destination;
mod error;
mod explain;
mod flow;
mod operator;
mod positions;
mod predicate;
pub mod progress;
pub mod secrets;
mod sink;
mod source;
pub mod state;
mod table;
pub mod time;
mod trigger;
pub mod varint;

pub use bad_row::{BadContent, BadRow, OnBadRow};
pub use batch::{Batch, Partition, Tag};
pub use checkpoint::{Location, OperatorSnapshot, Snapshot, store_client, store_failure};
pub use context::{FlowContext, Trouble};
pub use dataflow::{Dataflow, Routing, Stage, StageInput};
pub use dead_letter::dead_letter_schema;
pub use destination::{BatchWrite, Destination, SaveMode, Written, write_rows, write_rows_until};
pub use error::{Error, ErrorKind, Result};
pub use flow::{FlowHandle, FlowStatus};
pub use operator::{Load, Now, Operator, OperatorPlan, Output, Standing, StateIdentity, Timed};
pub use positions::Positions;
pub use predicate::{Comparison, Literal, Predicate};
pub use sink::{
    AcceptMarker, Commit, Delivery, Marker, Parcel, RowKind, Sink, SinkInput, SinkPlan, SinkQueue, SinkTerms, Work,
    Writer,
};
pub use source::{OpenSource, Read, ReadLimits, ReadRequest, Reader, Source, Tracker};
pub use table::{Part, PartitionedTable, RowStream, Scan, Table, TableChange};
pub use trigger::Trigger;
