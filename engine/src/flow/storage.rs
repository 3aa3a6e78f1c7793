//! The checkpoint store as async code uses it. A flow with no storage goes through the same steps and keeps nothing.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::checkpoint::{Manifest, Store};
use crate::{Error, Result};

pub struct Storage(Option<Arc<Mutex<Store>>>);

impl Storage {
    /// A full refresh only ignores the old checkpoint. It is replaced once the flow has started.
    pub async fn claim(folder: Option<PathBuf>, full_refresh: bool) -> Result<(Self, Manifest)> {
        let store = blocking(move || folder.as_deref().map(Store::claim).transpose()).await?;
        let storage = Self(store.map(|store| Arc::new(Mutex::new(store))));
        let saved = storage.with(None, move |store, saved| {
            *saved = if full_refresh { None } else { store.read_manifest()? };
            Ok(())
        });
        let manifest = saved.await?.unwrap_or_else(|| Manifest::fresh(!full_refresh));
        Ok((storage, manifest))
    }

    /// Lends `value` to `work` on a thread that may block, and gives it back.
    pub async fn with<T: Send + 'static>(
        &self,
        mut value: T,
        work: impl FnOnce(&mut Store, &mut T) -> Result<()> + Send + 'static,
    ) -> Result<T> {
        let Some(store) = self.0.clone() else { return Ok(value) };
        blocking(move || work(&mut store.lock(), &mut value).map(|()| value)).await
    }
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|error| error.try_into_panic().map_or_else(Error::internal, Error::from_panic))?
}
