//! A local folder or a prefix in an object store, with the few calls that tables and files need of it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fmt, path};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use swiftwater_engine::{Error, ErrorKind, Location, Result, store_client, store_failure};
use tokio::runtime::Runtime;
use url::Url;
use uuid::Uuid;

/// Ends the name of a local file while it is written. A crash may leave it behind.
pub(super) const PARTIAL: &str = ".partial";

/// Enough for the largest file that is written.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(2);
/// Retries only ride out a hiccup. A longer outage restarts the flow, which is visible.
const RETRY_WITHIN: Duration = Duration::from_secs(3);

/// Drives the connections, and decodes what the Delta kernel reads.
pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().thread_name("files").enable_all().build().expect("threads start")
});

/// Runs work that blocks on a thread that may.
pub async fn off_the_runtime<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let done = RUNTIME.spawn_blocking(work).await;
    done.map_err(Error::from_task)?
}

/// Names are relative, with `/` between their parts. Every call on a file blocks.
#[derive(Clone)]
pub struct Place {
    location: Location,
    store: Arc<dyn ObjectStore>,
    prefix: Key,
    url: Url,
}

impl Place {
    /// Reads the value of `option`: a folder, or a URL such as `s3://bucket/prefix`, whose credentials and endpoint
    /// come from the environment. Sends no request and creates nothing.
    pub fn parse(option: &str, value: impl AsRef<Path>) -> Result<Self> {
        Self::new(Location::parse(option, value.as_ref())?).map_err(|error| error.for_option(option))
    }

    pub fn new(location: Location) -> Result<Self> {
        let connect = || match &location {
            Location::Folder(path) => {
                let path = resolve(path).map_err(Error::invalid)?;
                let url = Url::from_directory_path(&path).expect("the path is absolute");
                let prefix = Key::from_url_path(url.path()).map_err(Error::invalid)?;
                Ok((Arc::new(LocalFileSystem::new()) as Arc<dyn ObjectStore>, prefix, url))
            }
            Location::Bucket(url) => {
                let retry = RetryConfig { retry_timeout: RETRY_WITHIN, ..RetryConfig::default() };
                let (store, prefix) = store_client(url, REQUEST_TIMEOUT, retry)?;
                Ok((store.into(), prefix, Url::parse(&format!("{url}/")).map_err(Error::invalid)?))
            }
        };
        let (store, prefix, url) = connect().map_err(|error: Error| error.context(format!("cannot use {location}")))?;
        Ok(Self { location, store, prefix, url })
    }

    /// The folder `name` in this one. It shares the connections.
    #[must_use]
    pub fn join(&self, name: &str) -> Self {
        let mut url = self.url.clone();
        url.path_segments_mut().expect("the URL has a path").pop_if_empty().extend(name.split('/')).push("");
        Self { location: self.location.join(name), store: self.store.clone(), prefix: self.key(name), url }
    }

    pub fn is_remote(&self) -> bool {
        self.location.is_remote()
    }

    /// Absolute, and ends with `/`.
    pub fn url(&self) -> &Url {
        &self.url
    }

    pub(super) fn store(&self) -> Arc<dyn ObjectStore> {
        self.store.clone()
    }

    /// `None` if there is no such file.
    pub fn read(&self, name: &str) -> Result<Option<Bytes>> {
        let key = self.key(name);
        self.call("read", name, async { if_found(async { self.store.get(&key).await?.bytes().await }.await) })
    }

    /// `None` if there is no such file.
    pub(crate) fn inspect(&self, name: &str) -> Result<Option<ObjectMeta>> {
        self.call("look for", name, async { if_found(self.store.head(&self.key(name)).await) })
    }

    /// The files directly in this folder, which need not exist.
    pub(crate) fn files(&self) -> Result<Vec<ObjectMeta>> {
        Ok(self.call("list", "", self.store.list_with_delimiter(Some(&self.prefix)))?.objects)
    }

    /// The names of the folders directly in this one, which need not exist.
    pub fn folders(&self) -> Result<Vec<String>> {
        let found = self.call("list", "", self.store.list_with_delimiter(Some(&self.prefix)))?;
        Ok(found.common_prefixes.iter().filter_map(Key::filename).map(str::to_owned).collect())
    }

    /// The file appears whole or not at all, and is durable on return. False if the name is taken by other contents.
    pub fn create(&self, name: &str, contents: Bytes) -> Result<bool> {
        let is_new = match self.local_path(name) {
            Some(path) => create_file(&path, &contents).map_err(|cause| self.failed("write", name, of_disk(&cause)))?,
            None => self.call("write", name, async {
                match self.store.put_opts(&self.key(name), contents.clone().into(), PutMode::Create.into()).await {
                    Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => {
                        Ok(false)
                    }
                    stored => stored.map(|_| true),
                }
            })?,
        };
        // A request that was sent twice finds its own file.
        Ok(is_new || self.read(name)? == Some(contents))
    }

    /// Durable on return. A crash may leave both names, so it can be done again.
    pub(crate) fn rename(&self, from: &str, to: &str) -> Result<()> {
        let Some((old, new)) = self.local_path(from).zip(self.local_path(to)) else {
            return self.call("move", from, self.store.rename(&self.key(from), &self.key(to)));
        };
        let moved = fs::rename(old, &new).and_then(|()| File::open(new.with_file_name(""))?.sync_all());
        moved.map_err(|cause| self.failed("move", from, of_disk(&cause)))
    }

    /// Files that are already gone are no error.
    pub fn remove(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let keys: Vec<_> = names.into_iter().map(|name| Ok(self.key(name.as_ref()))).collect();
        self.call("remove old files from", "", async {
            let mut outcomes = self.store.delete_stream(stream::iter(keys).boxed());
            while let Some(outcome) = outcomes.next().await {
                if_found(outcome)?;
            }
            Ok(())
        })
    }

    /// Removes every file in this folder, and in those within it.
    pub(super) fn clear(&self) -> Result<()> {
        let found: Vec<_> = self.call("list", "", async { self.store.list(Some(&self.prefix)).try_collect().await })?;
        let depth = self.prefix.as_ref().len();
        self.remove(found.iter().map(|file| file.location.as_ref()[depth..].trim_start_matches('/')))
    }

    fn local_path(&self, name: &str) -> Option<PathBuf> {
        let folder = (!self.is_remote()).then(|| self.url.to_file_path().expect("it was made from a path"))?;
        Some(folder.join(name))
    }

    fn key(&self, name: &str) -> Key {
        // Parsing keeps a name as a listing spells it, where joining would escape it.
        Key::parse(format!("{}/{name}", self.prefix)).unwrap_or_else(|_| self.prefix.clone().join(name))
    }

    fn call<T>(&self, verb: &str, name: &str, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        RUNTIME.block_on(request).map_err(|cause| self.failed(verb, name, of_store(&cause)))
    }

    fn failed(&self, verb: &str, name: &str, error: Error) -> Error {
        error.context(format!("cannot {verb} {self}/{name}"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(super) fn of_store(error: &object_store::Error) -> Error {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let on_disk = causes.filter_map(|cause| cause.downcast_ref()).next();
    match (error, on_disk) {
        (object_store::Error::Generic { store: "LocalFileSystem", .. }, Some(cause)) => of_disk(cause),
        _ => store_failure(error),
    }
}

/// A disk that is full, failing or unmounted may come back. Permissions and paths do not mend themselves.
fn of_disk(cause: &io::Error) -> Error {
    use io::ErrorKind::{AlreadyExists, NotADirectory, PermissionDenied};
    let is_lasting = matches!(cause.kind(), PermissionDenied | NotADirectory | AlreadyExists);
    Error::new(if is_lasting { ErrorKind::External } else { ErrorKind::Unavailable }, cause)
}

fn if_found<T>(outcome: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// An absolute path with no `..`, of a folder that may not exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = path::absolute(path)?;
    let real = |known: &Path| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?));
    Ok(path.ancestors().find_map(real).unwrap_or_else(|| path.clone()))
}

/// The object store library never syncs a local file.
fn create_file(path: &Path, contents: &[u8]) -> io::Result<bool> {
    let folder = path.parent().expect("the path is absolute");
    let new_folders = folder.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(folder)?;
    let partial = folder.join(format!(".{}{PARTIAL}", Uuid::new_v4()));
    let mut file = File::create(&partial)?;
    let written = file.write_all(contents).and_then(|()| file.sync_all());
    let linked = written.and_then(|()| fs::hard_link(&partial, path));
    fs::remove_file(&partial)?;
    if linked.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists) {
        return Ok(false);
    }
    linked?;
    folder.ancestors().take(new_folders + 1).try_for_each(|folder| File::open(folder)?.sync_all())?;
    Ok(true)
}
