//! The first SIGINT or SIGTERM asks for a clean stop. The second ends the process, which is safe: it is a crash.

use std::time::{Duration, Instant};

use swiftwater_engine::{Error, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// `timeout` and some init systems signal a process and then its group, which is one request.
const ECHO: Duration = Duration::from_millis(200);

/// Listens until dropped.
pub struct Signals {
    first: CancellationToken,
    listener: JoinHandle<()>,
}

impl Signals {
    pub fn listen() -> Result<Self> {
        let listen =
            |kind| signal(kind).map_err(|cause| Error::internal(format!("cannot listen for signals: {cause}")));
        let (mut interrupts, mut terminations) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        let first = CancellationToken::new();
        let heard = first.clone();
        let listener = tokio::spawn(async move {
            let mut first_at = None;
            loop {
                let kind = tokio::select! {
                    Some(()) = interrupts.recv() => SignalKind::interrupt(),
                    Some(()) = terminations.recv() => SignalKind::terminate(),
                    else => return,
                };
                if first_at.get_or_insert_with(Instant::now).elapsed() > ECHO {
                    // The status by which shells report a death by signal.
                    std::process::exit(128 + kind.as_raw_value());
                }
                tracing::info!("stopping after a last checkpoint; another signal ends the process at once");
                heard.cancel();
            }
        });
        Ok(Self { first, listener })
    }

    pub async fn first(&self) {
        self.first.cancelled().await;
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.listener.abort();
    }
}
