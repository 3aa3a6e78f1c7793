//! `SELECT DISTINCT`: passes the first of equal rows and drops the rest.

use arrow::buffer::BooleanBuffer;
use async_trait::async_trait;
use swiftwater_engine::state::{KeyedState, Keys, Slot, SlotVec, State, Values};
use swiftwater_engine::{Batch, FlowContext, Operator, OperatorPlan, Output, Result, StateIdentity};

use crate::Unwanted;

pub struct Distinct {
    pub identity: StateIdentity,
    /// The columns by which rows were routed here.
    pub key: Vec<usize>,
}

#[async_trait]
impl OperatorPlan for Distinct {
    fn describe(&self) -> String {
        "distinct".to_owned()
    }

    fn state_identity(&self) -> Option<StateIdentity> {
        Some(self.identity.clone())
    }

    async fn open(&self, _flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Operator>>> {
        let operator = || FirstOfEach { key: self.key.clone(), state: KeyedState::new(Seen::default()) };
        Ok((0..count).map(|_| Box::new(operator()) as _).collect())
    }
}

struct FirstOfEach {
    key: Vec<usize>,
    state: KeyedState<Seen>,
}

impl Operator for FirstOfEach {
    fn process(&mut self, batch: Batch, output: &mut Output) -> Result<()> {
        let keys = Keys::encode(batch.rows.project(&self.key)?.columns(), batch.len())?;
        let (slots, Seen(seen)) = self.state.update(&keys)?;
        let first = BooleanBuffer::collect_bool(slots.len(), |row| !std::mem::replace(&mut seen[slots[row]], true));
        output.emit(Unwanted::Drop.remove(&batch, first)?);
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.state)
    }
}

/// A saved key has been seen, so its value is empty.
#[derive(Default)]
struct Seen(SlotVec<bool>);

impl Values for Seen {
    fn push_empty(&mut self) -> Result<()> {
        self.0.push(false);
        Ok(())
    }

    fn save(&mut self, _slot: Slot, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn load(&mut self, slot: Slot, _saved: &[u8]) -> Result<()> {
        self.0[slot] = true;
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }
}
