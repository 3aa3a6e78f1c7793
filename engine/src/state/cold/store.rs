//! A map from names to bytes that is mostly on disk.
//!
//! Changes gather in an [`Outbox`]. A full one is written to the [`Tree`] on another thread while the next fills.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use lsm_tree::Slice;
use tokio::sync::oneshot;

use super::outbox::Outbox;
use super::tree::Tree;
use crate::state::scratch::{self, Folder};
use crate::{Error, Result};

pub struct Store {
    outbox: Outbox,
    outbox_bytes: usize,
    cache_bytes: usize,
    writing: Option<(Arc<Outbox>, Job)>,
    compacting: Option<Job>,
    /// From the first write on.
    disk: Option<(Tree, Folder)>,
}

impl Store {
    /// Touches no disk yet.
    pub fn new(outbox_bytes: usize, cache_bytes: usize) -> Self {
        Self { outbox: Outbox::default(), outbox_bytes, cache_bytes, writing: None, compacting: None, disk: None }
    }

    #[inline]
    pub fn warm(&self, hash: u64) {
        self.outbox.warm(hash);
    }

    pub fn put(&mut self, name: &[u8], value: &[u8]) {
        self.outbox.put(name, Some(value));
    }

    pub fn remove(&mut self, name: &[u8]) {
        self.outbox.put(name, None);
    }

    /// May wait for the disk.
    pub fn get(&self, name: &[u8]) -> Result<Option<Slice>> {
        match (self.outboxes().find_map(|outbox| outbox.get(name)), &self.disk) {
            (Some(change), _) => Ok(change.map(Slice::from)),
            (None, Some((tree, _))) => tree.get(name),
            (None, None) => Ok(None),
        }
    }

    /// Keeps the work in the background going, and is ready when the outbox can take more.
    pub fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        if let Some(compaction) = &mut self.compacting
            && compaction.poll(cx)?.is_ready()
        {
            self.compacting = None;
        }
        let is_full = self.outbox.bytes() > self.outbox_bytes;
        if let Some((_, write)) = &mut self.writing {
            if write.poll(cx)?.is_pending() {
                return if is_full { Poll::Pending } else { Poll::Ready(Ok(())) };
            }
            self.writing = None;
            if self.compacting.is_none() {
                let tree = self.tree()?;
                self.compacting = Some(Job::start(move || tree.compact())?);
            }
        }
        if is_full {
            let (tree, next) = (self.tree()?, self.outbox.successor());
            let full = Arc::new(std::mem::replace(&mut self.outbox, next));
            self.writing = Some((full.clone(), Job::start(move || tree.add(&full))?));
        }
        Poll::Ready(Ok(()))
    }

    pub fn bytes(&self) -> usize {
        let cached = self.disk.as_ref().map_or(0, |(tree, _)| tree.cached_bytes());
        self.outboxes().map(Outbox::bytes).sum::<usize>() + cached
    }

    pub fn disk_bytes(&self) -> u64 {
        self.disk.as_ref().map_or(0, |(tree, _)| tree.disk_bytes())
    }

    /// The newer first.
    fn outboxes(&self) -> impl Iterator<Item = &Outbox> {
        std::iter::once(&self.outbox).chain(self.writing.as_ref().map(|(outbox, _)| &**outbox))
    }

    fn tree(&mut self) -> Result<Tree> {
        if let Some((tree, _)) = &self.disk {
            return Ok(tree.clone());
        }
        let folder = Folder::new().map_err(scratch::failure)?;
        Ok(self.disk.insert((Tree::create(&folder, self.cache_bytes)?, folder)).0.clone())
    }
}

/// Work on a thread of its own. No one waits for it at the end: it fails once its folder is gone.
struct Job(oneshot::Receiver<Result<()>>);

impl Job {
    fn start(work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<Self> {
        let (done, outcome) = oneshot::channel();
        let thread = std::thread::Builder::new().name("state-on-disk".into());
        thread.spawn(move || done.send(work()).ok()).map_err(scratch::failure)?;
        Ok(Self(outcome))
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(ready!(self.0.poll_unpin(cx)).map_err(|_| Error::internal("the store of cold state panicked"))?)
    }
}
