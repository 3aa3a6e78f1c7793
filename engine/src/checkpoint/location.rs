//! Where a checkpoint is kept, as users write it.

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

use object_store::ObjectStoreScheme;
use url::Url;
use uuid::Uuid;

use super::bucket::Bucket;
use super::files::Files;
use super::folder::Folder;
use super::manifest::Manifest;
use super::ownership::taken_over;
use crate::{Error, Result};

const SCHEMES: [&str; 7] = ["s3", "s3a", "gs", "az", "azure", "abfs", "abfss"];
const FORMS: &str =
    "give the path of a folder, or `s3://bucket/prefix`, `gs://bucket/prefix` or `az://container/prefix`";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    /// A prefix in an object store. The URL holds no secret.
    Bucket(Url),
}

impl Location {
    /// Reads the value of `option`. Errors do not repeat it, since a URL may hold a secret.
    pub fn parse(option: &str, value: &Path) -> Result<Self> {
        let text = value.to_string_lossy();
        let is_scheme =
            |start: &str| start.len() > 1 && start.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        let parsed = match text.split_once(":/") {
            Some((scheme, _)) if SCHEMES.contains(&&*scheme.to_ascii_lowercase()) => parse_url(&text).map(Self::Bucket),
            Some((scheme, _)) if is_scheme(scheme) => Err(format!("is a `{scheme}:` URL, which is not supported")),
            _ if text.trim().is_empty() => Err("is empty".to_owned()),
            _ => Ok(Self::Folder(value.to_owned())),
        };
        parsed.map_err(|problem| Error::invalid(format!("`{option}` {problem}")).with_help(FORMS).for_option(option))
    }

    #[must_use]
    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::Folder(path) => Self::Folder(path.join(name)),
            Self::Bucket(url) => {
                let mut joined = url.clone();
                joined.set_path(&format!("{}/{name}", url.path()));
                Self::Bucket(joined)
            }
        }
    }

    /// Whether `other` is this place or lies inside it, going by their spelling.
    pub fn contains(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Folder(ours), Self::Folder(theirs)) => theirs.starts_with(ours),
            (Self::Bucket(ours), Self::Bucket(theirs)) => format!("{theirs}/").starts_with(&format!("{ours}/")),
            _ => false,
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Bucket(_))
    }

    /// Fails if a flow is running on a checkpoint in this folder. An object store cannot tell. Blocks.
    pub fn check_unused(&self) -> Result<()> {
        self.open().map(drop)
    }

    /// For writing. A folder comes with its lock.
    pub(super) fn open(&self) -> Result<(Files, Option<File>)> {
        match self {
            Self::Folder(path) => Folder::lock(path).map(|(folder, lock)| (Files::new(folder), Some(lock))),
            Self::Bucket(url) => Ok((Files::new(Bucket::connect(url)?), None)),
        }
    }

    /// For reading, beside an owner that may be writing. `None` if there is no such folder.
    pub(super) fn look(&self) -> Result<Option<Files>> {
        match self {
            Self::Folder(path) => Ok(Folder::look(path)?.map(Files::new)),
            Self::Bucket(url) => Ok(Some(Files::new(Bucket::connect(url)?))),
        }
    }

    /// Finds whether it can be read and whether what it holds `fits`, and writes nothing. Blocks.
    pub(crate) fn check(&self, fits: impl Fn(&Manifest) -> Result<()>) -> Result<()> {
        self.newest()?.as_ref().map_or(Ok(()), fits)
    }

    /// Blocks.
    pub(crate) fn confirm_owner(&self, run_id: Uuid) -> Result<()> {
        if self.newest()?.is_some_and(|saved| saved.run_id == run_id) { Ok(()) } else { Err(taken_over(self)) }
    }

    /// `None` if no flow has started there. Blocks.
    pub(crate) fn newest(&self) -> Result<Option<Manifest>> {
        self.look()?.map_or(Ok(None), |files| files.read_newest()?.1)
    }
}

fn parse_url(text: &str) -> Result<Url, String> {
    let mut url = Url::parse(text).map_err(|cause| format!("is not a valid URL: {cause}"))?;
    // Azure's `abfss://container@account.dfs.core.windows.net` has its container in the place of a user.
    let names_account = |host: &str| host.ends_with(".core.windows.net") || host.ends_with(".fabric.microsoft.com");
    let has_user = !url.username().is_empty() && !url.host_str().is_some_and(names_account);
    if has_user || url.password().is_some() || url.port().is_some() || url.query().or(url.fragment()).is_some() {
        return Err("has more than a bucket and a prefix: credentials and endpoints come from the environment".into());
    }
    let prefix = url.path().trim_end_matches('/').to_owned();
    url.set_path(&prefix);
    match ObjectStoreScheme::parse(&url) {
        Ok(_) => Ok(url),
        Err(_) if url.host_str().is_none() => Err("names no bucket".into()),
        Err(_) => Err("has an empty or invalid part in its prefix".into()),
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::Bucket(url) => url.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Location> {
        Location::parse("storage", Path::new(text))
    }

    #[test]
    fn a_flows_prefix_has_one_spelling() {
        for (storage, expected) in [
            ("s3://bucket", "s3://bucket/flow"),
            ("S3://bucket/a/b/", "s3://bucket/a/b/flow"),
            ("gs://bucket/", "gs://bucket/flow"),
            ("abfss://box@shop.dfs.core.windows.net/a", "abfss://box@shop.dfs.core.windows.net/a/flow"),
        ] {
            assert_eq!(parse(storage).unwrap().join("flow").to_string(), expected);
        }
    }

    #[test]
    fn a_prefix_contains_whole_names_only() {
        let contains = |other| parse("s3://bucket/a").unwrap().contains(&parse(other).unwrap());
        assert_eq!(["s3://bucket/a", "s3://bucket/a/b", "s3://bucket/ab"].map(contains), [true, true, false]);
    }

    #[test]
    fn a_bad_url_is_refused_and_not_repeated() {
        for (storage, cause) in [
            ("s3://key:hush@bucket/a", "come from the environment"),
            ("s3://hush@bucket/a", "come from the environment"),
            ("az://hush@box/a", "come from the environment"),
            ("abfss://hush@box/a", "come from the environment"),
            ("az://box/a?sig=hush", "come from the environment"),
            ("s3://localhost:9000/hush", "come from the environment"),
            ("s3:/hush", "names no bucket"),
            ("s3://bucket/a//hush", "empty or invalid part"),
            ("hdfs://hush/a", "`hdfs:` URL"),
        ] {
            let refusal = parse(storage).unwrap_err().to_string();
            assert!(refusal.contains(cause) && !refusal.contains("hush"), "{refusal}");
        }
    }
}
