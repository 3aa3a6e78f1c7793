//! The publication of a reader that leaves nothing behind. Postgres has temporary slots, but no temporary publications,
//! and it refuses updates of a published table that has lost its replica identity.

use std::time::Duration;

use swiftwater_engine::{Error, Result};
use tokio::sync::oneshot;
use uuid::Uuid;

use crate::postgres::changes::{Control, Origin, Wire, publication};

const REMOVAL_DEADLINE: Duration = Duration::from_secs(3);

/// Dropping it removes the publication. A task must own it, since the runtime waits for that as it shuts down.
pub struct Transient {
    /// Of the publication, and of the slot.
    pub name: String,
    _alive: oneshot::Sender<()>,
}

impl Transient {
    /// Also removes what killed readers have left. Their names hold the process that served their `wire`.
    pub async fn new(origin: &Origin, control: &mut Control, wire: &mut Wire) -> Result<Self> {
        let abandoned = "SELECT to_json(pubname)::text FROM pg_publication
                         WHERE pubname ~ '^swiftwater_reader_[0-9]+_[0-9a-f]{32}$' AND pg_has_role(pubowner, 'USAGE')
                         AND split_part(pubname, '_', 3) NOT IN (SELECT pid::text FROM pg_stat_activity)";
        for name in control.all::<String>(abandoned, &[]).await? {
            publication::remove(control, &name).await?;
        }
        let process = wire.query("SELECT pg_backend_pid()").await?.concat();
        let name = format!("swiftwater_reader_{process}_{}", Uuid::new_v4().simple());
        let ((_alive, ended), origin, own) = (oneshot::channel(), origin.clone(), name.clone());
        tokio::task::spawn_blocking(move || {
            ended.blocking_recv().ok();
            if let Err(error) = remove(&origin, &own) {
                tracing::warn!("the publication `{own}` stays until the next reader starts: {}", error.message());
            }
        });
        Ok(Self { name, _alive })
    }
}

/// On a runtime of its own, as the reader's may be gone.
fn remove(origin: &Origin, name: &str) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::internal)?;
    runtime.block_on(async {
        let removed = tokio::time::timeout(REMOVAL_DEADLINE, publication::remove(&mut origin.control(), name)).await;
        removed.unwrap_or_else(|_| Err(Error::unavailable("the server did not answer")))
    })
}
