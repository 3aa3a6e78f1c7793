//! The checkpoint store as async code uses it. A flow with no storage goes through the same steps and keeps nothing.

use std::sync::Arc;

use tokio::sync::Mutex;
use uuid::Uuid;

use crate::checkpoint::{Claim, Location, Manifest, Store};
use crate::{Dataflow, Error, Result};

#[derive(Clone)]
pub struct Storage(Option<Arc<Mutex<Store>>>);

impl Storage {
    pub async fn open(location: Option<Location>, run_id: Uuid) -> Result<Self> {
        let store = blocking(move || location.map(|location| Store::open(&location, run_id)).transpose()).await?;
        Ok(Self(store.map(|store| Arc::new(Mutex::new(store)))))
    }

    /// Makes this run the owner, unless the checkpoint does not fit `flow`. Returns the manifest to go on from.
    ///
    /// A full refresh only ignores the old checkpoint. It is replaced once the flow has started.
    pub async fn claim(&self, claim: Claim, flow: &Dataflow) -> Result<Manifest> {
        let fits = flow.checkpoint_test();
        let fresh = Manifest { generation: 1, ..Manifest::fresh(false) };
        let claimed = self.with(fresh, move |store, manifest| {
            match claim {
                Claim::FullRefresh => drop(store.claim(claim, |_| Ok(()))?),
                _ => *manifest = store.claim(claim, fits)?,
            }
            Ok(())
        });
        claimed.await
    }

    pub async fn confirm_ownership(&self) -> Result<()> {
        self.with((), |store, ()| store.confirm_ownership()).await
    }

    /// Lends `value` to `work` on a thread that may block, and gives it back.
    pub async fn with<T: Send + 'static>(
        &self,
        mut value: T,
        work: impl FnOnce(&mut Store, &mut T) -> Result<()> + Send + 'static,
    ) -> Result<T> {
        let Some(store) = self.0.clone() else { return Ok(value) };
        // Locked before the thread starts, so that work which a failed run left behind cannot follow a restart's.
        let mut store = store.lock_owned().await;
        blocking(move || work(&mut store, &mut value).map(|()| value)).await
    }
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::from_task)?
}
