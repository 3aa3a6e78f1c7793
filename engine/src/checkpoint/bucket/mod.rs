//! Checkpoint files under a prefix in S3, Google Cloud Storage or Azure Blob Storage.

pub mod client;
pub mod failure;
mod upload;

use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, PutMode, PutPayload, RetryConfig};
use tokio::runtime::Runtime;
use url::Url;

use super::backend::{Backend, Contents, to_bytes};
use crate::time::format_duration;
use crate::{Error, ErrorKind, Result};

/// A request gets this long, and a second more for each `SLOWEST_TRANSFER` bytes.
const DEADLINE: Duration = Duration::from_secs(10);
const SLOWEST_TRANSFER: u64 = 1 << 20;

/// Retries only ride out a hiccup. A longer outage restarts the flow, which is visible.
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_times(5);
const RETRY_WITHIN: Duration = Duration::from_secs(3);

/// Drives the connections. The user's runtime may be busy, or shut down under a compaction.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("object-store").enable_all().build().expect("a thread starts")
});

pub struct Bucket {
    client: Box<dyn ObjectStore>,
    prefix: Path,
    url: Url,
}

impl Bucket {
    /// Sends no request yet.
    pub fn connect(url: &Url) -> Result<Self> {
        // The library does not retry a conditional put, and has one timeout for files of any size. So both are ours.
        let no_retries = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let (client, prefix) = client::from_environment(url, Duration::from_hours(24), no_retries)
            .map_err(|error| error.context(format!("cannot use {url}")))?;
        Ok(Self { client, prefix, url: url.clone() })
    }

    fn key_of(&self, name: &str) -> Path {
        self.prefix.clone().join(name)
    }

    fn call<T, F: Future<Output = Result<T>>>(&self, verb: &str, name: &str, request: impl Fn() -> F) -> Result<T> {
        let started = Instant::now();
        let may_pass = |error: &Error| error.kind() == ErrorKind::Unavailable && started.elapsed() < RETRY_WITHIN;
        let outcome = RUNTIME.block_on(request.retry(RETRIES).when(may_pass));
        outcome.map_err(|error| self.failed(verb, name, error))
    }

    fn failed(&self, verb: &str, name: &str, error: Error) -> Error {
        error.context(format!("cannot {verb} {}", self.path_of(name)))
    }

    fn get(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Vec<u8>>> {
        let (key, options) = (&self.key_of(name), &GetOptions { range: range.map(Into::into), ..Default::default() });
        let find = || async move {
            match self.client.get_opts(key, options.clone()).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                found => found.map(Some),
            }
        };
        self.call("read", name, || async move {
            let Some(found) = in_time(0, find()).await? else { return Ok(None) };
            Ok(Some(in_time(found.range.end - found.range.start, found.bytes()).await?.into()))
        })
    }
}

impl Backend for Bucket {
    fn path_of(&self, name: &str) -> String {
        format!("{}/{name}", self.url)
    }

    fn list(&self) -> Result<Vec<String>> {
        let list = || async { self.client.list_with_delimiter(Some(&self.prefix)).await };
        let found = self.call("list", "", || in_time(0, list()))?;
        Ok(found.objects.iter().filter_map(|object| object.location.filename()).map(str::to_owned).collect())
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.get(name, None)
    }

    fn read_range(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        self.get(name, Some(range))
    }

    fn draft(&self, name: &str, contents: Contents) -> Result<()> {
        upload::upload(self, name, contents)
    }

    fn publish(&self, name: &str, contents: Contents) -> Result<()> {
        self.draft(name, contents)
    }

    /// Drafts are durable already.
    fn create(&self, name: &str, contents: Contents, _after: &[&str]) -> Result<bool> {
        let (key, payload) = (&self.key_of(name), &PutPayload::from(to_bytes(contents)?));
        let put = || async move {
            match self.client.put_opts(key, payload.clone(), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => Ok(false),
                stored => stored.map(|_| true),
            }
        };
        self.call("write", name, || in_time(payload.content_length() as u64, put()))
    }

    fn remove(&self, names: &[String]) -> Result<()> {
        let remove = || {
            let keys: Vec<_> = names.iter().map(|name| Ok(self.key_of(name))).collect();
            let outcomes = self.client.delete_stream(stream::iter(keys).boxed());
            let is_news = |outcome: &_| !matches!(outcome, Err(object_store::Error::NotFound { .. }));
            outcomes.filter(move |outcome| std::future::ready(is_news(outcome))).try_collect::<Vec<_>>()
        };
        self.call("remove old files from", "", || in_time(0, remove())).map(drop)
    }
}

async fn in_time<T>(bytes: u64, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
    let deadline = DEADLINE + Duration::from_secs(bytes / SLOWEST_TRANSFER);
    match tokio::time::timeout(deadline, request).await {
        Ok(outcome) => outcome.map_err(|error| failure::of_request(&error)),
        Err(_) => Err(Error::unavailable(format!("the store did not answer in {}", format_duration(deadline)))),
    }
}
