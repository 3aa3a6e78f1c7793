//! Takes an actor's work off its arbiter once its state is partly on disk, where any step may have to wait.
//!
//! The actor stays where it is, to answer its mail. Its task goes on at the same lanes from a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures::future::{poll_fn, select};
use futures::task::AtomicWaker;
use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::activity::Activity;
use super::operator_task::OperatorTask;
use super::worker::{Measures, Task, Tether};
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
    while !tether.ended.is_cancelled() && !halted.is_cancelled() {
        let (mut shared, started) = (shared.lock(), Instant::now());
        let step = catch_unwind(AssertUnwindSafe(|| shared.task.poll_step(cx)));
        shared.busy += started.elapsed();
        // A report waits for one step at most.
        MutexGuard::unlock_fair(shared);
        if let Err(error) = ready!(step.unwrap_or_else(|panic| Poll::Ready(Err(Error::from_panic(panic))))) {
            tether.failures.send(error).ok();
            break;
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
