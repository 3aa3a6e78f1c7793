//! The threads that all actors of the process share: one for each core.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, mpsc};

use actix::{Arbiter, ArbiterHandle, System};

static ARBITERS: LazyLock<Vec<ArbiterHandle>> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel();
    // An actix system needs a thread that is in no other runtime, and users call us from inside tokio.
    std::thread::spawn(move || {
        let system = System::new();
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        sender.send((0..cores).map(|_| Arbiter::new().handle()).collect()).ok();
        system.run()
    });
    receiver.recv().expect("the arbiters' threads start")
});

/// Places one flow's actors. The same index in each stage gets the same thread, so neighbours pass rows without
/// waking another; flows begin on different threads.
#[derive(Clone, Copy)]
pub struct Placement(usize);

impl Placement {
    pub fn next() -> Self {
        static FLOWS: AtomicUsize = AtomicUsize::new(0);
        Self(FLOWS.fetch_add(1, Ordering::Relaxed))
    }

    pub fn arbiter(self, index: usize) -> &'static ArbiterHandle {
        &ARBITERS[(self.0 + index) % ARBITERS.len()]
    }
}
