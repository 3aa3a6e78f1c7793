//! `GROUP BY` on a stream.
//!
//! Every input row updates its group and comes out as that group's new result, with its own tag. So what follows,
//! such as `HAVING count(*) = 5`, never depends on how rows were batched.
//!
//! State is columnar: the engine maps each key to a slot, and each aggregate keeps a [`Column`](column::Column) with
//! a value for every slot. A batch goes through one column at a time, in a tight loop.

mod accumulated;
mod call;
mod column;
mod running;
mod saved;
mod unique;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
pub use call::AggregateCall;
use column::Columns;
use swiftwater_engine::state::{KeyedState, Keys, Slot, State};
use swiftwater_engine::{Batch, FlowContext, Operator, OperatorPlan, Output, Result, StateIdentity};

use crate::isolate::{Attempt, isolate};
use crate::stateless::conform;

#[derive(Clone)]
pub struct Aggregate {
    pub description: String,
    pub identity: StateIdentity,
    /// The input columns by which rows were routed here.
    pub key: Vec<usize>,
    /// In the order in which their state is saved.
    pub calls: Vec<Arc<AggregateCall>>,
    /// One for each field of `schema`.
    pub outputs: Vec<AggregateOutput>,
    pub schema: SchemaRef,
}

#[derive(Clone, Copy)]
pub enum AggregateOutput {
    /// The input column of this number.
    Key(usize),
    /// The result of the call of this number.
    Call(usize),
}

#[async_trait]
impl OperatorPlan for Aggregate {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn state_identity(&self) -> Option<StateIdentity> {
        Some(self.identity.clone())
    }

    async fn open(&self, _flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Operator>>> {
        let operator = || {
            let columns = Columns(self.calls.iter().map(|call| call.new_column()).collect());
            Aggregator { plan: self.clone(), state: KeyedState::new(columns) }
        };
        Ok((0..count).map(|_| Box::new(operator()) as _).collect())
    }
}

struct Aggregator {
    plan: Aggregate,
    state: KeyedState<Columns>,
}

impl Operator for Aggregator {
    fn process(&mut self, batch: Batch, output: &mut Output) -> Result<()> {
        let plan = &self.plan;
        let key_columns: Vec<_> = plan.key.iter().map(|&column| batch.rows.column(column).clone()).collect();
        let (slots, columns) = self.state.update(&Keys::encode(&key_columns, batch.len())?)?;
        // Parts come in order, so each starts where the last one that was settled ended.
        let mut settled = 0;
        isolate(&batch, output, &mut |part, output| {
            let attempt = plan.attempt(part, &slots[settled..settled + part.len()], columns, output)?;
            if matches!(attempt, Attempt::Done) || part.len() == 1 {
                settled += part.len();
            }
            Ok(attempt)
        })
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.state)
    }
}

impl Aggregate {
    /// Columns that can be undone go first, so that the others only ever see rows that are good.
    fn attempt(
        &self,
        batch: &Batch,
        slots: &[Slot],
        Columns(columns): &mut Columns,
        output: &mut Output,
    ) -> Result<Attempt> {
        let mut results: Vec<Option<ArrayRef>> = vec![None; columns.len()];
        for can_undo in [true, false] {
            for (index, call) in self.calls.iter().enumerate().filter(|(_, call)| call.can_undo() == can_undo) {
                match call.update(&mut *columns[index], slots, &batch.rows) {
                    Ok(result) => results[index] = Some(result),
                    Err(error) if can_undo => {
                        columns[..=index].iter_mut().for_each(|column| column.undo());
                        return Ok(Attempt::Failed(error));
                    }
                    Err(error) => {
                        return Err(error.context(format!("in the {} rows from {}", batch.len(), batch.tags[0])));
                    }
                }
            }
        }
        let outputs = self.outputs.iter().filter_map(|output| match *output {
            AggregateOutput::Key(column) => Some(batch.rows.column(column).clone()),
            AggregateOutput::Call(call) => results[call].take(),
        });
        let outputs = outputs.zip(self.schema.fields()).map(|(column, field)| conform(column, field.data_type()));
        output.emit(Batch::new(self.schema.clone(), outputs.collect::<Result<_>>()?, batch.tags.clone())?);
        Ok(Attempt::Done)
    }
}

#[cfg(test)]
mod tests;
