//! One local file as the destination of a batch write. It is written under a hidden name, and then renamed.

use std::fs::{self, Permissions};
use std::io::{self, Write as _};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::TryStreamExt;
use parking_lot::Mutex;
use swiftwater_engine::{BatchWrite, Destination, Error, Result, RowStream, SaveMode};
use tempfile::NamedTempFile;

use super::encoding::{Encoder, Encoding};
use crate::OptionReader;
use crate::delta::off_the_runtime;

/// Takes the options that `encoding` has left.
pub fn destination(encoding: Encoding, mut options: OptionReader) -> Result<Arc<dyn Destination>> {
    let path = options.required("path");
    if path.contains("://") {
        let error = Error::invalid("a batch write makes one local file").for_option("path");
        options.fail(error.with_help("for an object store, use the format `delta`"));
    }
    options.finish()?;
    Ok(Arc::new(OneFile { path: path.into(), encoding }))
}

#[derive(Clone)]
struct OneFile {
    path: PathBuf,
    encoding: Encoding,
}

impl OneFile {
    fn plan(&self, schema: &SchemaRef, mode: SaveMode) -> Result<Option<Encoder>> {
        let path = self.path.display();
        if self.path.is_dir() {
            return Err(
                Error::invalid(format!("{path} is a folder, and a batch write makes one file")).for_option("path")
            );
        }
        if mode == SaveMode::Append {
            return Err(Error::invalid("a file is written whole, and cannot be appended to")
                .with_help("use the mode `overwrite`, or the format `delta`")
                .for_option("mode"));
        }
        let writes = !self.path.exists() || mode.writes_to_existing(path)?;
        writes.then(|| self.encoding.start(schema)).transpose()
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::external(format!("cannot write {}: {cause}", self.path.display()))
    }

    fn hidden_twin(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let permissions = fs::metadata(&self.path).map_or(Permissions::from_mode(0o666), |old| old.permissions());
        tempfile::Builder::new().permissions(permissions).tempfile_in(folder)
    }
}

#[async_trait]
impl Destination for OneFile {
    fn describe(&self) -> String {
        format!("{} {}", self.encoding.extension(), self.path.display())
    }

    async fn check(&self, schema: &SchemaRef, mode: SaveMode) -> Result<()> {
        self.plan(schema, mode).map(drop)
    }

    async fn begin(&self, schema: &SchemaRef, mode: SaveMode) -> Result<Option<Box<dyn BatchWrite>>> {
        let Some(mut encoder) = self.plan(schema, mode)? else { return Ok(None) };
        // A CSV file with no rows still gets its header.
        encoder.write(&RecordBatch::new_empty(schema.clone()))?;
        let file = self.hidden_twin().map_err(|cause| self.failed(cause))?;
        Ok(Some(Box::new(Write { target: self.clone(), mode, open: Arc::new(Mutex::new(Some((encoder, file)))) })))
    }
}

#[derive(Clone)]
struct Write {
    target: OneFile,
    mode: SaveMode,
    open: Arc<Mutex<Option<(Encoder, NamedTempFile)>>>,
}

fn ended() -> Error {
    Error::internal("the write has already ended")
}

#[async_trait]
impl BatchWrite for Write {
    async fn write(&self, mut rows: RowStream) -> Result<()> {
        while let Some(batch) = rows.try_next().await? {
            let Self { target, open, .. } = self.clone();
            off_the_runtime(move || {
                let mut open = open.lock();
                let (encoder, file) = open.as_mut().ok_or_else(ended)?;
                encoder.write(&batch)?;
                file.write_all(&encoder.drain()).map_err(|cause| target.failed(cause))
            })
            .await?;
        }
        Ok(())
    }

    async fn commit(&self) -> Result<()> {
        let Self { target, mode, open } = self.clone();
        off_the_runtime(move || {
            let (encoder, mut file) = open.lock().take().ok_or_else(ended)?;
            let rest = encoder.finish()?;
            let publish = || {
                file.write_all(&rest)?;
                file.as_file().sync_all()?;
                match mode {
                    SaveMode::Overwrite => file.persist(&target.path)?,
                    _ => file.persist_noclobber(&target.path)?,
                };
                Ok(())
            };
            publish().map_err(|cause| target.failed(cause))
        })
        .await
    }

    async fn abort(&self) -> Result<()> {
        self.open.lock().take();
        Ok(())
    }
}
