//! An S3-compatible server: MinIO, with one bucket and dummy keys.

use std::path::PathBuf;
use std::process::Command;

use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::sync::OnceCell;

use crate::folder::cache_folder;
use crate::process::look_for_program;
use crate::wait::blocking;
use crate::{Folder, Process, conda, free_port};

pub const S3_BUCKET: &str = "checkpoints";
const ACCESS_KEY: &str = "dummy-access-key";
const SECRET_KEY: &str = "dummy-secret-key";

pub struct S3Server {
    port: u16,
    _process: Process,
    _folder: Folder,
}

/// The shared server. Tests keep apart by taking a [`unique`](crate::unique) prefix.
pub async fn s3() -> &'static S3Server {
    static SERVER: OnceCell<S3Server> = OnceCell::const_new();
    SERVER.get_or_init(S3Server::start).await
}

/// The variables that point a program at an S3 server on this loopback port, and at nothing else.
pub fn s3_environment(port: u16) -> [(&'static str, String); 3] {
    [
        ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}")),
        ("AWS_ACCESS_KEY_ID", ACCESS_KEY.to_owned()),
        ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.to_owned()),
    ]
}

/// The server's program. micromamba fetches it the first time, unless it is on `PATH`.
fn minio() -> PathBuf {
    let home = cache_folder().join("minio");
    look_for_program("minio", &[&home.join("bin")]).unwrap_or_else(|| {
        conda::fetch("minio-server>=2025", &home);
        home.join("bin/minio")
    })
}

impl S3Server {
    async fn start() -> Self {
        let (folder, port) = (Folder::new("minio"), free_port());
        let data = folder.path().join("data");
        std::fs::create_dir_all(data.join(S3_BUCKET)).expect("create the bucket");
        let mut command = Command::new(blocking(minio).await);
        command.args(["server", "--quiet", "--address", &format!("127.0.0.1:{port}")]).arg(data);
        command.env_clear().env("HOME", folder.path());
        command.envs([("MINIO_ROOT_USER", ACCESS_KEY), ("MINIO_ROOT_PASSWORD", SECRET_KEY)]);
        // It must not ask the internet for updates, nor open a second port.
        command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
        let (mut process, client) = (Process::spawn(&mut command), client(port));
        process.wait_until("MinIO to answer", async |_| client.list_with_delimiter(None).await.is_ok()).await;
        Self { port, _process: process, _folder: folder }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The keys of the objects in the folder `prefix`, in order.
    pub async fn keys(&self, prefix: &str) -> Vec<String> {
        let objects = client(self.port).list(Some(&prefix.into()));
        objects.map_ok(|object| object.location.to_string()).try_collect().await.expect("list objects")
    }

    pub async fn read(&self, key: &str) -> Vec<u8> {
        let object = client(self.port).get(&Path::from(key)).await.expect("find an object");
        object.bytes().await.expect("read an object").into()
    }

    pub async fn write(&self, key: &str, contents: Vec<u8>) {
        client(self.port).put(&Path::from(key), contents.into()).await.expect("write an object");
    }
}

/// A client's connections belong to one runtime, and each test has its own.
fn client(port: u16) -> AmazonS3 {
    let builder = s3_environment(port).into_iter().fold(AmazonS3Builder::new(), |builder, (name, value)| {
        builder.with_config(name.to_lowercase().parse().expect("a setting of the client"), value)
    });
    let no_retries = RetryConfig { max_retries: 0, ..RetryConfig::default() };
    builder.with_bucket_name(S3_BUCKET).with_allow_http(true).with_retry(no_retries).build().expect("an S3 client")
}
