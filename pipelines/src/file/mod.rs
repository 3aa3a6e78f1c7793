//! The pipeline file: TOML and SQL that call the Rust API, and have no logic of their own.
//!
//! The text becomes a [`Document`] of plain options. Each section is then handed to the API, whose errors name the
//! option that they blame; that is how they find their way back to a line.

mod assembly;
mod culprit;
mod definitions;
mod document;
mod flow;
mod jobs;
mod mistakes;
mod sql_place;
mod values;
mod watermark;

use std::path::Path;

use assembly::Purpose;
use document::Document;
use mistakes::Mistakes;
use swiftwater_connectors::formats::read_text;
use swiftwater_engine::{Error, ErrorKind, Result};
pub(crate) use values::{Reference, anchor_path, expand, references};

use crate::Pipeline;
use crate::registry::Registry;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The text of `what`, with any line ending as `\n`.
pub(crate) fn read_small_file(path: &Path, what: &str) -> Result<String> {
    if path.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
        return Err(Error::invalid(format!("{} is over 1 MiB, the limit for {what}", path.display())));
    }
    Ok(read_text(path)?.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A file that has been read, kept so that later errors can still point into it.
pub(crate) struct PipelineFile {
    document: Document,
    mistakes: Mistakes,
}

impl PipelineFile {
    /// Fails with every mistake that can be found. A file with none connects to nothing but its tables.
    pub(crate) async fn load(path: &Path, registry: Registry) -> Result<(Self, Pipeline)> {
        Self::load_for(path, registry, Purpose::Run).await
    }

    /// The same for a query, which needs no flow or job in the file.
    pub(crate) async fn load_tables(path: &Path, registry: Registry) -> Result<Pipeline> {
        Self::load_for(path, registry, Purpose::Query).await.map(|(_, pipeline)| pipeline)
    }

    async fn load_for(path: &Path, registry: Registry, purpose: Purpose) -> Result<(Self, Pipeline)> {
        let text = read_small_file(path, "a pipeline file")?;
        let guard = &registry.connections()?.guard;
        let mut mistakes = Mistakes::new(path.display().to_string(), text.clone());
        let Some(document) = Document::parse(&text, path.parent().unwrap_or(path), guard, &mut mistakes) else {
            return Err(mistakes.into_error());
        };
        let default_name = path.file_stem().unwrap_or_default().to_string_lossy();
        let pipeline = assembly::assemble(&document, &default_name, registry, purpose, &mut mistakes).await;
        let file = Self { document, mistakes };
        if file.mistakes.is_empty() {
            return Ok((file, pipeline));
        }
        // The flows that could be put together may have more.
        if pipeline.flow_names().next().is_some()
            && let Err(error) = pipeline.check().await
        {
            return Err(file.point_at(error));
        }
        Err(file.mistakes.into_error())
    }

    /// Like [`point_at`](Self::point_at), but leaves alone a failure that no edit of the file would mend.
    pub(crate) fn explain_failure(self, error: Error) -> Error {
        if error.kind() == ErrorKind::Invalid || error.option().is_some() { self.point_at(error) } else { error }
    }

    /// Shows the pipeline's errors beside their lines.
    pub(crate) fn point_at(mut self, errors: Error) -> Error {
        for error in errors.into_parts() {
            let (section, error) = self.document.culprit(error);
            section.report::<()>(Err(error), &mut self.mistakes);
        }
        self.mistakes.into_error()
    }
}
