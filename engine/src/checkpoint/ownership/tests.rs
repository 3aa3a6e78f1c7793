//! Two owners on one set of files, with the first interrupted between any two of its requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::*;
use crate::checkpoint::backend::{Backend, Contents, to_bytes};
use crate::checkpoint::manifest::SavedOperator;
use crate::state::Delta;

type Shelf = Arc<Mutex<BTreeMap<String, Vec<u8>>>>;

/// Calls `before_request` before each request.
struct Memory<F> {
    shelf: Shelf,
    before_request: Mutex<F>,
}

impl<F: FnMut() + Send> Memory<F> {
    fn request<T>(&self, work: impl FnOnce(&mut BTreeMap<String, Vec<u8>>) -> T) -> Result<T> {
        self.before_request.lock()();
        Ok(work(&mut self.shelf.lock()))
    }
}

impl<F: FnMut() + Send> Backend for Memory<F> {
    fn path_of(&self, name: &str) -> String {
        name.to_owned()
    }

    fn list(&self) -> Result<Vec<String>> {
        self.request(|shelf| shelf.keys().cloned().collect())
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.request(|shelf| shelf.get(name).cloned())
    }

    fn read_range(&self, _: &str, _: std::ops::Range<u64>) -> Result<Option<Vec<u8>>> {
        unreachable!("ownership reads no state")
    }

    fn draft(&self, name: &str, contents: Contents) -> Result<()> {
        self.create(name, contents, &[]).map(drop)
    }

    fn create(&self, name: &str, contents: Contents, _after: &[&str]) -> Result<bool> {
        let bytes = to_bytes(contents)?;
        self.request(|shelf| !shelf.contains_key(name) && shelf.insert(name.to_owned(), bytes).is_none())
    }

    fn remove(&self, names: &[String]) -> Result<()> {
        self.request(|shelf| shelf.retain(|name, _| !names.contains(name)))
    }
}

struct Owner {
    ownership: Ownership,
    manifest: Manifest,
}

impl Owner {
    fn start(shelf: &Shelf, before_request: impl FnMut() + Send + 'static) -> Result<Self> {
        let files = Files::new(Memory { shelf: shelf.clone(), before_request: Mutex::new(before_request) });
        let mut ownership = Ownership::new(files, Uuid::new_v4());
        Ok(Self { manifest: ownership.claim(Claim::Start, |_| Ok(()))?, ownership })
    }

    /// Replaces the one state file with a new one.
    fn checkpoint(&mut self) -> Result<()> {
        let files = vec![self.ownership.files.draft_state(&Delta::default())?];
        let saved = SavedOperator { files, ..SavedOperator::new(String::new()) };
        self.manifest.committed.operators.insert(String::new(), saved);
        self.manifest.committed.epochs += 1;
        self.ownership.write(&self.manifest, None).map(|()| self.ownership.remove_garbage())
    }

    fn can_read_its_state(&self) -> bool {
        self.manifest.state_files().all(|file| self.ownership.files.read_delta(file).is_ok())
    }
}

#[test]
fn an_owner_paused_before_any_request_commits_and_removes_nothing_that_its_successor_does_not_know() {
    for (pause_before, successors_checkpoints) in (0..12).flat_map(|request| (0..3).map(move |count| (request, count)))
    {
        let (shelf, successor) = (Shelf::default(), Arc::new(Mutex::new(None)));
        let (shared, slot, mut requests) = (shelf.clone(), successor.clone(), 0..);
        let pause = move || {
            // The first four requests are the claim.
            if requests.next() == Some(4 + pause_before) {
                let mut new = Owner::start(&shared, || ()).unwrap();
                let inherited = new.manifest.committed.epochs;
                (0..successors_checkpoints).for_each(|_| new.checkpoint().unwrap());
                *slot.lock() = Some((new, inherited));
            }
        };
        let mut old = Owner::start(&shelf, pause).unwrap();
        let committed = (0..10).take_while(|_| old.checkpoint().is_ok()).count() as u64;

        let (mut new, inherited) = successor.lock().take().unwrap();
        assert!(committed <= inherited && new.can_read_its_state());
        assert_eq!(old.ownership.confirm(), Err(old.ownership.fenced()));
        assert_eq!(old.ownership.claim(Claim::Restart, |_| Ok(())), Err(old.ownership.fenced()));
        (0..2).for_each(|_| new.checkpoint().unwrap());
        assert_eq!(shelf.lock().len(), 2, "only a manifest and its state file are left");
    }
}

#[test]
fn a_refused_claim_leaves_the_owner_alone() {
    let shelf = Shelf::default();
    let mut owner = Owner::start(&shelf, || ()).unwrap();
    let mut stranger = Ownership::new(owner.ownership.files.clone(), Uuid::new_v4());
    assert!(stranger.claim(Claim::Start, |_| Err(Error::checkpoint("does not fit"))).is_err());
    owner.checkpoint().unwrap();
}

#[test]
fn a_restart_goes_on_from_a_write_of_its_own_whose_answer_was_lost() {
    let mut owner = Owner::start(&Shelf::default(), || ()).unwrap();
    owner.manifest.committed.epochs = 7;
    assert!(owner.ownership.files.write_manifest(2, &owner.manifest, &[]).unwrap());
    assert_eq!(owner.ownership.claim(Claim::Restart, |_| Ok(())).unwrap().committed.epochs, 7);
}
