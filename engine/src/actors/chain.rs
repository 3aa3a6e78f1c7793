//! The operators that are fused into one actor, and where their rows go.

use std::task::{Context, Poll};
use std::time::Instant;

use super::activity::{Activity, StepActivity, Stopwatch};
use super::bad_rows::BadRows;
use super::barrier::{Barrier, Part};
use super::outlet::Outlet;
use super::partition_watermarks::PartitionWatermarks;
use super::worker::{Measures, StateMeasures};
use crate::time::Mark;
use crate::{Batch, Load, Now, Operator, Output, Result, Standing};

pub struct Step {
    operator: Box<dyn Operator>,
    /// The name of the operator's state, if it has any.
    state_name: Option<String>,
    watermark: i64,
    late_rows: u64,
    activity: StepActivity,
    /// Runs while the operator waits for calls of its own or for the disk, and takes no rows.
    full: Stopwatch,
}

impl Step {
    pub fn new(operator: Box<dyn Operator>, state_name: Option<String>, saved_watermark: i64) -> Self {
        let (activity, full) = Default::default();
        Self { operator, state_name, watermark: saved_watermark, late_rows: 0, activity, full }
    }

    fn add_activity_to(&mut self, all: &mut Activity) {
        let mut done = std::mem::take(&mut self.activity);
        done.busy = done.busy.max(self.full.take());
        let holds_rows = self.state_name.is_some() || self.operator.timed().is_some();
        *(if holds_rows { &mut all.account.absorbed } else { &mut all.account.filtered }) += done.fewer;
        all.account.added += done.more;
        all.account.late += done.late_rows;
        all.busy = all.busy.max(done.busy);
        all.steps.push(done);
    }

    fn measure(&mut self) -> Option<StateMeasures> {
        let (name, size) = (self.state_name.clone()?, self.operator.state()?.size());
        Some(StateMeasures { name, size, late_rows: self.late_rows })
    }
}

/// A step whose state a barrier still waits for.
struct Snapshot {
    step: usize,
    watermark: i64,
    barrier: Barrier,
}

pub struct Chain {
    steps: Vec<Step>,
    /// Present after a source with event time.
    pub watermarks: Option<PartitionWatermarks>,
    outlet: Outlet,
    bad_rows: BadRows,
    snapshots: Vec<Snapshot>,
    /// Taken in since the last report.
    rows: u64,
    blocked: Stopwatch,
}

impl Chain {
    pub fn new(steps: Vec<Step>, watermarks: Option<PartitionWatermarks>, outlet: Outlet, bad_rows: BadRows) -> Self {
        // Only readers, which have partitions of their own, fall idle one by one.
        if watermarks.is_none() {
            outlet.join_siblings();
        }
        Self { steps, watermarks, outlet, bad_rows, snapshots: Vec::new(), rows: 0, blocked: Stopwatch::default() }
    }

    pub fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let is_blocked = self.outlet.poll_room(cx).is_pending() || self.bad_rows.poll_room(cx).is_pending();
        self.blocked.run_if(is_blocked);
        if is_blocked { Poll::Pending } else { Poll::Ready(()) }
    }

    pub fn uses_disk(&mut self) -> bool {
        self.steps.iter_mut().filter_map(|step| step.operator.state()).any(|state| state.uses_disk())
    }

    pub fn push_read(&mut self, read: Output) -> Result<()> {
        self.rows += read.bad_rows.len() as u64;
        self.bad_rows.handle("source", &read.bad_rows)?;
        read.batches.into_iter().try_for_each(|batch| self.push(batch))
    }

    pub fn push(&mut self, batch: Batch) -> Result<()> {
        self.rows += batch.len() as u64;
        self.push_to(0, batch)
    }

    fn push_to(&mut self, index: usize, mut batch: Batch) -> Result<()> {
        if let Some(watermarks) = self.watermarks.as_mut().filter(|watermarks| watermarks.position() == index) {
            let from_the_future;
            (batch, from_the_future) = watermarks.stamp(batch)?;
            self.bad_rows.set_aside("future", &from_the_future)?;
            if batch.is_empty() {
                return Ok(());
            }
        }
        let Some(step) = self.steps.get_mut(index) else { return self.outlet.send(batch) };
        let (rows, started, mut output) = (batch.len(), Instant::now(), Output::default());
        step.operator.process(batch, &mut output)?;
        step.activity.note(rows, &output, started);
        self.pass_on(index, output)
    }

    fn pass_on(&mut self, index: usize, output: Output) -> Result<()> {
        self.bad_rows.handle("operator", &output.bad_rows)?;
        self.bad_rows.leave_out("late", &output.late_rows)?;
        self.steps[index].late_rows += output.late_rows.len() as u64;
        output.batches.into_iter().try_for_each(|batch| self.push_to(index + 1, batch))
    }

    /// Tells each timed step the time. A watermark gets past a step only behind the rows that it releases there.
    pub fn advance(&mut self, clock: i64, input: Mark, cx: &mut Context<'_>) -> Result<Standing> {
        let mut all = Standing { load: Load::Settled, watermark: input.time, wake_at: None };
        for index in 0..self.steps.len() {
            let step = &mut self.steps[index];
            let now = Now { clock, watermark: step.watermark.max(all.watermark) };
            if let Some(timed) = step.operator.timed() {
                step.watermark = now.watermark;
                let (started, mut output) = (Instant::now(), Output::default());
                let standing = timed.advance(now, cx, &mut output)?;
                step.activity.note(0, &output, started);
                step.full.run_if(standing.load == Load::Full);
                self.pass_on(index, output)?;
                if standing.load == Load::Due {
                    return Ok(standing);
                }
                let wake_at = all.wake_at.into_iter().chain(standing.wake_at).min();
                all = Standing { load: all.load.max(standing.load), watermark: standing.watermark, wake_at };
            }
            let step = &mut self.steps[index];
            if let Some(state) = step.operator.state() {
                let standing = state.tend(now, cx)?;
                step.full.run_if(standing.load == Load::Full);
                if standing.load != Load::Settled {
                    return Ok(standing);
                }
                all.wake_at = all.wake_at.into_iter().chain(standing.wake_at).min();
            }
        }
        self.send_watermark(Mark { time: all.watermark, idle: input.idle && all.load == Load::Settled });
        Ok(all)
    }

    pub fn send_watermark(&mut self, mark: Mark) {
        self.outlet.send_watermark(mark);
    }

    pub fn pass_barrier(&mut self, barrier: &Barrier) {
        for (index, step) in self.steps.iter_mut().enumerate() {
            if let Some(state) = step.operator.state() {
                state.begin_snapshot();
                self.snapshots.push(Snapshot { step: index, watermark: step.watermark, barrier: barrier.clone() });
            }
        }
        self.outlet.send_barrier(barrier);
        self.bad_rows.send_barrier(barrier);
    }

    /// Saves a little more state for the last barrier, and says whether there was any to save.
    pub fn continue_snapshot(&mut self) -> Result<bool> {
        let Some(Snapshot { step, watermark, barrier }) = self.snapshots.last() else { return Ok(false) };
        let Step { operator, state_name, .. } = &mut self.steps[*step];
        if let (Some(state), Some(name)) = (operator.state(), state_name)
            && let Some(delta) = state.continue_snapshot()?
        {
            barrier.hand_in(Part::State { operator: name.clone(), delta, watermark: *watermark });
            self.snapshots.pop();
        }
        Ok(true)
    }

    pub fn measure(&mut self) -> Measures {
        Measures {
            states: self.steps.iter_mut().filter_map(Step::measure).collect(),
            watermarks: self.watermarks.iter().flat_map(PartitionWatermarks::marks).collect(),
            read: None,
        }
    }

    pub fn take_activity(&mut self) -> Activity {
        let (rows, blocked) = (std::mem::take(&mut self.rows), self.blocked.take());
        let mut activity = Activity { rows, blocked, ..self.bad_rows.take_activity() };
        self.steps.iter_mut().for_each(|step| step.add_activity_to(&mut activity));
        activity
    }
}
