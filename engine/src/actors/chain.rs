//! The operators that are fused into one actor, and where their rows go.

use std::task::{Context, Poll, ready};

use super::bad_rows::BadRows;
use super::barrier::{Barrier, Part};
use super::outlet::Outlet;
use super::worker::Measures;
use crate::{Batch, Operator, Output, Result};

pub struct Step {
    pub operator: Box<dyn Operator>,
    /// The name of the operator's state, if it has any.
    pub state_name: Option<String>,
}

pub struct Chain {
    steps: Vec<Step>,
    outlet: Outlet,
    bad_rows: BadRows,
    /// The steps whose state the last barrier still waits for.
    snapshots: Vec<(usize, Barrier)>,
}

impl Chain {
    pub fn new(steps: Vec<Step>, outlet: Outlet, bad_rows: BadRows) -> Self {
        Self { steps, outlet, bad_rows, snapshots: Vec::new() }
    }

    pub fn poll_room(&self, cx: &mut Context<'_>) -> Poll<()> {
        ready!(self.outlet.poll_room(cx));
        self.bad_rows.poll_room(cx)
    }

    pub fn is_drained(&self) -> bool {
        self.outlet.is_drained()
    }

    pub fn push_read(&mut self, read: Output) -> Result<()> {
        self.bad_rows.handle("source", &read.bad_rows)?;
        read.batches.into_iter().try_for_each(|batch| self.push(batch))
    }

    pub fn push(&mut self, batch: Batch) -> Result<()> {
        self.push_from(0, batch)
    }

    fn push_from(&mut self, index: usize, batch: Batch) -> Result<()> {
        let Some(step) = self.steps.get_mut(index) else { return self.outlet.send(batch) };
        let mut output = Output::default();
        step.operator.process(batch, &mut output)?;
        self.bad_rows.handle("operator", &output.bad_rows)?;
        output.batches.into_iter().try_for_each(|batch| self.push_from(index + 1, batch))
    }

    pub fn pass_barrier(&mut self, barrier: &Barrier) {
        for (index, step) in self.steps.iter_mut().enumerate() {
            if let Some(state) = step.operator.state() {
                state.begin_snapshot();
                self.snapshots.push((index, barrier.clone()));
            }
        }
        self.outlet.send_barrier(barrier);
        self.bad_rows.send_barrier(barrier);
    }

    /// Saves a little more state for the last barrier, and says whether there was any to save.
    pub fn continue_snapshot(&mut self) -> Result<bool> {
        let Some((index, barrier)) = self.snapshots.last() else { return Ok(false) };
        let Step { operator, state_name } = &mut self.steps[*index];
        if let (Some(state), Some(name)) = (operator.state(), state_name)
            && let Some(delta) = state.continue_snapshot()?
        {
            barrier.hand_in(Part::State { operator: name.clone(), delta });
            self.snapshots.pop();
        }
        Ok(true)
    }

    pub fn measure(&mut self) -> Measures {
        let size = |step: &mut Step| Some((step.state_name.clone()?, step.operator.state()?.size()));
        let states = self.steps.iter_mut().filter_map(size).collect();
        Measures { states, bad_rows: self.bad_rows.count(), ..Measures::default() }
    }
}
