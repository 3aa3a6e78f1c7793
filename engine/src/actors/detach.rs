//! Takes an actor's work off its arbiter once its state is partly on disk, where any step may have to wait.
//!
//! The actor stays where it is, to answer its mail. Its task goes on at the same lanes from a thread of its own.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::{poll_fn, select};
use futures::task::AtomicWaker;
use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::activity::Activity;
use super::operator_task::OperatorTask;
use super::worker::{Measures, Task, Tether, Turn};
use crate::{Error, Result};

pub struct Detachable {
    /// Dropped before `thread`, which so is the one to clear the disk.
    shared: Arc<Mutex<Shared>>,
    thread: Option<Thread>,
    tether: Tether,
}

struct Thread {
    waker: Arc<AtomicWaker>,
    _ends_it: DropGuard,
}

struct Shared {
    task: OperatorTask,
    /// On the thread, since the last report.
    busy: Duration,
}

impl Detachable {
    pub fn new(task: OperatorTask, tether: Tether) -> Self {
        Self { shared: Arc::new(Mutex::new(Shared { task, busy: Duration::ZERO })), thread: None, tether }
    }

    fn detach(&mut self) -> Result<()> {
        let (shared, tether, halted) = (self.shared.clone(), self.tether.clone(), CancellationToken::new());
        let waker = Arc::new(AtomicWaker::new());
        self.thread = Some(Thread { waker: waker.clone(), _ends_it: halted.clone().drop_guard() });
        // A handler finds the same runtime as on the arbiter.
        let runtime = tokio::runtime::Handle::current();
        let run = move || {
            runtime.block_on(async {
                let work = poll_fn(|cx| {
                    waker.register(cx.waker());
                    poll_steps(&shared, &tether, &halted, cx)
                });
                select(work, std::pin::pin!(halted.cancelled())).await;
                halted.cancelled().await;
            });
            // The flow has ended only when the last tether is gone.
            drop((shared, tether));
        };
        std::thread::Builder::new().name("state-actor".into()).spawn(run).map(drop).map_err(Error::internal)
    }
}

/// Ready when the task must take no further step.
fn poll_steps(shared: &Mutex<Shared>, tether: &Tether, halted: &CancellationToken, cx: &mut Context<'_>) -> Poll<()> {
    while !halted.is_cancelled() {
        let mut guard = shared.lock();
        let Shared { task, busy } = &mut *guard;
        let turn = tether.give_turn(task, busy, cx);
        // A report waits for one turn at most.
        MutexGuard::unlock_fair(guard);
        match turn {
            Turn::Last => break,
            Turn::Waiting => return Poll::Pending,
            Turn::TimeIsUp => {}
        }
    }
    Poll::Ready(())
}

impl Task for Detachable {
    fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        if let Some(thread) = &self.thread {
            // An alarm that was set before the move still wakes the actor.
            thread.waker.wake();
            return Poll::Pending;
        }
        let mut shared = self.shared.lock();
        if !shared.task.uses_disk() {
            return shared.task.poll_step(cx);
        }
        drop(shared);
        self.detach()?;
        Poll::Pending
    }

    fn measure(&mut self) -> Measures {
        self.shared.lock().task.measure()
    }

    fn take_activity(&mut self) -> Activity {
        let mut shared = self.shared.lock();
        let activity = shared.task.take_activity();
        Activity { busy: activity.busy.max(std::mem::take(&mut shared.busy)), ..activity }
    }
}
