//! What all formats share: finding the files, fixing the schema, and reading on a thread that may block.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use swiftwater_engine::{Error, Part, PartitionedTable, Result, Scan, Table};

use super::{Emit, blocking_part};
use crate::OptionReader;
use crate::delta::off_the_runtime;
use crate::formats::parse_schema;
use crate::formats::text::unreadable;

pub(crate) const BATCH_ROWS: usize = 8192;

pub(super) trait Format: Send + Sync + 'static {
    const NAME: &str;
    /// Whether a file says what its columns are, so that they need no guessing and can be read apart.
    const HAS_SCHEMA: bool = false;

    /// The schema that fits `files`, of which there is at least one.
    fn infer(&self, files: &[PathBuf]) -> Result<SchemaRef>;

    /// Finds what would stop [`Format::read`].
    fn check(&self, file: &Path, schema: &SchemaRef) -> Result<()> {
        self.read(file, schema, &mut |_| Ok(()))
    }

    /// Fails at the first row that does not fit.
    fn read(&self, file: &Path, schema: &SchemaRef, emit: Emit) -> Result<()> {
        self.sift(file, schema, &mut |error, _| Err(error), emit)
    }

    /// Leaves out each row that does not fit, if `reject` lets it.
    fn sift(&self, file: &Path, schema: &SchemaRef, reject: Reject, emit: Emit) -> Result<()>;
}

/// Hears what is wrong with a row, and its text.
pub(super) type Reject<'a> = &'a mut dyn FnMut(Error, &str) -> Result<()>;

/// Takes the options that `format` has left, and checks the files so that their mistakes show before a flow starts.
pub(super) async fn open(format: impl Format, mut options: OptionReader) -> Result<Arc<dyn Table>> {
    let path = PathBuf::from(options.required("path"));
    let schema = options.parsed("schema", parse_schema);
    let refresh_interval = options.refresh_interval();
    options.finish()?;
    let table = off_the_runtime(move || {
        let files = files_at(&path)?;
        let schema = schema.map_or_else(|| format.infer(&files), Ok)?;
        files.iter().try_for_each(|file| format.check(file, &schema))?;
        Ok(FileTable { format: Arc::new(format), path, schema, refresh_interval })
    });
    Ok(Arc::new(table.await.map_err(|error| error.for_option("path"))?))
}

struct FileTable<F> {
    format: Arc<F>,
    path: PathBuf,
    schema: SchemaRef,
    refresh_interval: Option<Duration>,
}

#[async_trait]
impl<F: Format> PartitionedTable for FileTable<F> {
    fn describe(&self) -> String {
        format!("{} {}", F::NAME, self.path.display())
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn refresh_interval(&self) -> Option<Duration> {
        self.refresh_interval
    }

    async fn stored_bytes(&self) -> Result<Option<u64>> {
        let path = self.path.clone();
        let size = |file: PathBuf| Ok(Some(fs::metadata(&file).map_err(|cause| unreadable(&file, cause))?.len()));
        off_the_runtime(move || files_at(&path)?.into_iter().map(size).sum()).await
    }

    /// One part, so that rows keep their order.
    async fn parts(&self, scan: &Scan) -> Result<Vec<Part>> {
        let (format, path) = (self.format.clone(), self.path.clone());
        let files = off_the_runtime(move || files_at(&path)).await?;
        let (schema, columns) = match F::HAS_SCHEMA {
            true => (Arc::new(self.schema.project(&scan.columns)?), (0..scan.columns.len()).collect()),
            false => (self.schema.clone(), scan.columns.clone()),
        };
        Ok(vec![blocking_part(move |emit| {
            files.iter().try_for_each(|file| format.read(file, &schema, &mut |rows| emit(rows.project(&columns)?)))
        })])
    }
}

/// Leaves out hidden files and markers such as Spark's `_SUCCESS`.
fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = fs::read_dir(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.map_err(|cause| unreadable(path, cause))?;
    if entries.iter().any(|entry| entry.file_name() == "_delta_log") {
        return Err(unreadable(path, "it is a Delta table, whose files include rows that were deleted"));
    }
    entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']));
    let mut files: Vec<_> = entries.iter().map(fs::DirEntry::path).collect();
    files.sort();
    if files.is_empty() { Err(unreadable(path, "the folder has no files")) } else { Ok(files) }
}
