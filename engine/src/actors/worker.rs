//! The actix actor that runs a source's, operator's or sink's task in short turns.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::task::{self, Poll};
use std::time::{Duration, Instant};

use actix::{Actor, ActorContext, ActorFuture, AsyncContext, Context, Handler, Message, MessageResult};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::activity::Activity;
use crate::cluster::Lease;
use crate::state::StateSize;
use crate::time::Mark;
use crate::{Error, Partition, Positions, Result};

/// After this long, an actor lets the others on its arbiter run.
pub const TURN: Duration = Duration::from_micros(250);

pub trait Task: Unpin + 'static {
    /// Does one piece of work, such as a batch, or waits for some.
    fn poll_step(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<()>>;

    fn measure(&mut self) -> Measures;

    fn take_activity(&mut self) -> Activity;
}

/// How an actor stands. Counts run from the flow's start.
#[derive(Default)]
pub struct Measures {
    pub read: Option<ReadMeasures>,
    pub states: Vec<StateMeasures>,
    pub watermarks: Vec<(Partition, Mark)>,
}

pub struct StateMeasures {
    pub name: String,
    pub size: StateSize,
    pub late_rows: u64,
}

pub struct ReadMeasures {
    pub source: String,
    pub positions: Positions,
}

/// An actor's tie to its flow. When the last one is dropped, the flow knows that its actors are gone.
#[derive(Clone)]
pub struct Tether {
    pub failures: mpsc::UnboundedSender<Error>,
    /// Once set, no actor moves another row.
    pub ended: CancellationToken,
    /// In a cluster, none does either once this has lapsed.
    pub lease: Option<Lease>,
}

/// How a task's turn ended.
pub enum Turn {
    /// It must take no further step.
    Last,
    Waiting,
    TimeIsUp,
}

impl Tether {
    /// Steps `task` until it has to wait or has had its time, which is added to `busy`.
    pub fn give_turn(&self, task: &mut impl Task, busy: &mut Duration, cx: &mut task::Context<'_>) -> Turn {
        if self.ended.is_cancelled() {
            return Turn::Last;
        }
        let started = Instant::now();
        let turn = self.guarded(|| {
            self.lease.as_ref().map_or(Ok(()), Lease::check)?;
            while task.poll_step(cx)?.is_ready() {
                if started.elapsed() >= TURN {
                    return Ok(Turn::TimeIsUp);
                }
            }
            Ok(Turn::Waiting)
        });
        *busy += started.elapsed();
        turn.unwrap_or(Turn::Last)
    }

    /// Turns an error or a panic into the failure of this flow, and no other.
    fn guarded<R>(&self, work: impl FnOnce() -> Result<R>) -> Option<R> {
        let outcome = catch_unwind(AssertUnwindSafe(work));
        outcome.map_err(Error::from_panic).flatten().map_err(|error| self.failures.send(error)).ok()
    }
}

pub struct Worker<T> {
    task: T,
    tether: Tether,
    /// Its turns since the last report.
    busy: Duration,
}

impl<T: Task> Worker<T> {
    pub fn new(task: T, tether: Tether) -> Self {
        Self { task, tether, busy: Duration::ZERO }
    }

    pub fn guarded<R>(&mut self, work: impl FnOnce(&mut T) -> Result<R>) -> Option<R> {
        self.tether.guarded(|| work(&mut self.task))
    }
}

impl<T: Task> Actor for Worker<T> {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(Pump);
    }
}

/// Runs the task. Actix polls it whenever a lane, a client or the mailbox wakes the actor.
struct Pump;

impl<T: Task> ActorFuture<Worker<T>> for Pump {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        worker: &mut Worker<T>,
        _: &mut Context<Worker<T>>,
        cx: &mut task::Context<'_>,
    ) -> Poll<()> {
        match worker.tether.give_turn(&mut worker.task, &mut worker.busy, cx) {
            Turn::Last => return Poll::Ready(()),
            Turn::Waiting => {}
            // Unlike waking ourselves, this lets the arbiter look at its sockets and timers first.
            Turn::TimeIsUp => _ = pin!(tokio::task::yield_now()).poll(cx),
        }
        Poll::Pending
    }
}

pub struct Measure;

impl Message for Measure {
    type Result = Measures;
}

impl<T: Task> Handler<Measure> for Worker<T> {
    type Result = MessageResult<Measure>;

    fn handle(&mut self, _: Measure, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.guarded(|task| Ok(task.measure())).unwrap_or_default())
    }
}

/// Asks for an actor's share of a progress report.
pub struct EndPeriod;

impl Message for EndPeriod {
    type Result = (Measures, Activity);
}

impl<T: Task> Handler<EndPeriod> for Worker<T> {
    type Result = MessageResult<EndPeriod>;

    fn handle(&mut self, _: EndPeriod, _: &mut Context<Self>) -> Self::Result {
        let (measures, mut activity) =
            self.guarded(|task| Ok((task.measure(), task.take_activity()))).unwrap_or_default();
        activity.busy = activity.busy.max(std::mem::take(&mut self.busy));
        MessageResult((measures, activity))
    }
}

pub struct Halt;

impl Message for Halt {
    type Result = ();
}

impl<T: Task> Handler<Halt> for Worker<T> {
    type Result = ();

    fn handle(&mut self, _: Halt, context: &mut Context<Self>) {
        context.stop();
    }
}
