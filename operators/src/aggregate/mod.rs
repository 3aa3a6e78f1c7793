//! `GROUP BY` on a stream.
//!
//! Every input row updates its group and comes out as that group's new result, with its own tag. So what follows,
//! such as `HAVING count(*) = 5`, never depends on how rows were batched.
//!
//! State is columnar: the engine maps each key to a slot, and each aggregate keeps a [`Column`](column::Column) with
//! a value for every slot. A batch goes through one column at a time, in a tight loop.
//!
//! The same columns serve three operators, which differ in the rows that a result covers: all of a key's ([`groups`]),
//! those in a window ([`windows`]), or those just before each row ([`trailing`]).

mod accumulated;
mod call;
mod column;
mod count;
mod groups;
mod picked;
mod running;
mod trailing;
mod unique;
mod windows;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type, SchemaRef};
use async_trait::async_trait;
pub use call::AggregateCall;
use column::{Columns, Rows};
use groups::Aggregator;
use swiftwater_engine::state::{KeyedState, Keys, Slot, StateTable, Values};
use swiftwater_engine::{Batch, Error, FlowContext, Operator, OperatorPlan, Output, Result, StateIdentity, Tag};
use trailing::TrailingAggregator;
use windows::WindowAggregator;
pub use windows::{Emit, WindowShape, Windows};

use crate::isolate::{Attempt, isolate};
use crate::stateless::conform;

#[derive(Clone)]
pub struct Aggregate {
    pub description: String,
    pub identity: StateIdentity,
    pub input: SchemaRef,
    /// The input columns by which rows were routed here.
    pub key: Vec<usize>,
    /// In the order in which their state is saved.
    pub calls: Vec<Arc<AggregateCall>>,
    /// One for each field of `schema`.
    pub outputs: Vec<AggregateOutput>,
    pub schema: SchemaRef,
    pub extent: Extent,
}

/// Which of a key's rows a result covers.
#[derive(Clone)]
pub enum Extent {
    /// All of them, unless the key is forgotten after `ttl` microseconds of the flow's clock with no row.
    All {
        ttl: Option<i64>,
    },
    Windows(Windows),
    /// Those within each call's range before a row, by the event time in this column.
    Trailing {
        time: usize,
    },
}

#[derive(Clone, Copy)]
pub enum AggregateOutput {
    /// The input column of this number.
    Key(usize),
    /// The result of the call of this number.
    Call(usize),
    Window,
}

#[async_trait]
impl OperatorPlan for Aggregate {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn state_identity(&self) -> Option<StateIdentity> {
        Some(self.identity.clone())
    }

    async fn open(&self, flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Operator>>> {
        let operator = |_| -> Box<dyn Operator> {
            match self.extent.clone() {
                Extent::All { ttl } => Box::new(Aggregator::new(self.clone(), ttl, flow.clock.now())),
                Extent::Windows(windows) => Box::new(WindowAggregator::new(self.clone(), windows)),
                Extent::Trailing { time } => Box::new(TrailingAggregator::new(self.clone(), time)),
            }
        };
        Ok((0..count).map(operator).collect())
    }
}

impl Aggregate {
    fn keys(&self, batch: &Batch) -> Result<Keys> {
        Keys::of(batch, &self.key)
    }

    /// A row of state for each of `owners`: its key, the columns of `table`, and the calls' `results`.
    fn show(
        &self,
        mut table: StateTable,
        results: Vec<ArrayRef>,
        state: &KeyedState<impl Values>,
        owners: &[Slot],
    ) -> Result<Vec<StateTable>> {
        table.columns.extend(self.calls.iter().map(|call| call.name()).zip(results));
        Ok(vec![table.keyed(self.input.project(&self.key)?.fields(), state, owners)?])
    }

    /// Adds each row to its slot, and emits it with the results that follow. Returns those that it rejected, in order.
    fn answer_each(&self, batch: &Batch, rows: Rows, columns: &mut Columns, output: &mut Output) -> Result<Vec<usize>> {
        // Parts come in order, so each starts where the last one that was settled ended.
        let (mut settled, mut rejected) = (0, Vec::new());
        isolate(batch, output, &mut |part, output| {
            let span = settled..settled + part.len();
            let (slots, times) = (&rows.slots[span.clone()], rows.times.get(span).unwrap_or_default());
            let outcome = columns.update(Rows { slots, times, ..rows.clone() }, part)?;
            if outcome.is_ok() || part.len() == 1 {
                rejected.extend(outcome.is_err().then_some(settled));
                settled += part.len();
            }
            let results = match outcome {
                Ok(results) => results,
                Err(cause) => return Ok(Attempt::Failed(cause)),
            };
            output.emit(self.assemble(|column| part.rows.columns().get(column), &results, None, part.tags.clone())?);
            Ok(Attempt::Done)
        })?;
        Ok(rejected)
    }

    fn assemble<'a>(
        &self,
        input: impl Fn(usize) -> Option<&'a ArrayRef>,
        results: &'a [ArrayRef],
        window: Option<&'a ArrayRef>,
        tags: Vec<Tag>,
    ) -> Result<Batch> {
        let columns = self.outputs.iter().zip(self.schema.fields()).map(|(output, field)| {
            let column = match *output {
                AggregateOutput::Key(column) => input(column),
                AggregateOutput::Call(call) => results.get(call),
                AggregateOutput::Window => window,
            };
            let missing = || Error::internal(format!("the aggregate does not make `{}`", field.name()));
            let column = column.ok_or_else(missing)?;
            // A trailing aggregate passes on rows, not groups.
            let is_key = matches!(output, AggregateOutput::Key(_)) && !matches!(self.extent, Extent::Trailing { .. });
            conform(if is_key { spelled_once(column) } else { column.clone() }, field.data_type())
        });
        Batch::new(self.schema.clone(), columns.collect::<Result<_>>()?, tags)
    }
}

/// Both zeros are one group, and so are all NaNs. A target that compares bits must see one key for each.
fn spelled_once(key: &ArrayRef) -> ArrayRef {
    match key.data_type() {
        DataType::Float32 => {
            let floats = key.as_primitive::<Float32Type>();
            Arc::new(floats.unary::<_, Float32Type>(|float| if float.is_nan() { f32::NAN } else { float + 0.0 }))
        }
        DataType::Float64 => {
            let floats = key.as_primitive::<Float64Type>();
            Arc::new(floats.unary::<_, Float64Type>(|float| if float.is_nan() { f64::NAN } else { float + 0.0 }))
        }
        _ => key.clone(),
    }
}

#[cfg(test)]
mod tests;
