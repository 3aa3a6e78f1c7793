//! Waiting for a condition, so that no test sleeps for a guessed time.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// How long anything is waited for. It is generous because only a failing test spends it.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Returns once `condition` holds. Panics with `what` if it never does.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let mut pauses = Pauses::new();
    while !condition().await {
        assert!(pauses.next().await, "gave up waiting for: {what}");
    }
}

/// Returns once `actual` gives `expected`. Panics with its last answer if it never does.
pub async fn eventually_eq<A, E>(expected: E, mut actual: impl AsyncFnMut() -> A)
where
    A: PartialEq<E> + Debug,
    E: Debug,
{
    let mut pauses = Pauses::new();
    loop {
        let found = actual().await;
        if found == expected {
            return;
        }
        assert!(pauses.next().await, "gave up waiting for {expected:?}; last saw {found:?}");
    }
}

/// Pauses that lengthen: a short wait ends promptly, and a long one costs little CPU.
pub(crate) struct Pauses {
    started: Instant,
}

impl Pauses {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now() }
    }

    /// Pauses once. False when patience has run out.
    pub(crate) async fn next(&mut self) -> bool {
        let waited = self.started.elapsed();
        tokio::time::sleep((waited / 8).clamp(Duration::from_millis(5), Duration::from_millis(100))).await;
        waited < PATIENCE
    }
}

/// Runs a blocking call without stalling the test's runtime, on which a pipeline may be running.
pub(crate) async fn blocking<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(call).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
