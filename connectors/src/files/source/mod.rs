//! The files that appear in a folder, as a stream. Each is read once, and the checkpoint keeps their names.

mod finder;
mod pattern;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use finder::NewFiles;
use pattern::Pattern;
use swiftwater_engine::{Error, FlowContext, OpenSource, ReadLimits, ReadRequest, Result, Source};

use super::queue::{self, Pace, Piece, Pieces};
use super::table::Format;
use crate::OptionReader;
use crate::formats::parse_schema;

/// Takes the options that `format` has left.
pub(super) fn open<F: Format>(format: F, mut options: OptionReader) -> Result<Arc<dyn Source>> {
    let path = options.required("path");
    let schema = options.parsed("schema", parse_schema);
    let (pace, ignore_changes) = (Pace::read(&mut options, false), options.flag("ignoreChanges").unwrap_or(false));
    options.finish()?;
    let pattern = Pattern::new(&path).map_err(|error| error.for_option("path"))?;
    let first_file = || Ok::<_, Error>(pattern.list()?.into_iter().next().map(|file| pattern.path_of(&file.name)));
    let schema = match schema {
        Some(schema) => schema,
        None => match F::HAS_SCHEMA.then(first_file).transpose()?.flatten() {
            Some(file) => format.infer(&[file])?,
            None => return Err(Error::invalid("option `schema` is required, since the files are yet to come")),
        },
    };
    Ok(Arc::new(FileSource { format: Arc::new(format), path, pattern, schema, pace, ignore_changes }))
}

struct FileSource<F> {
    format: Arc<F>,
    path: String,
    pattern: Pattern,
    schema: SchemaRef,
    pace: Pace,
    ignore_changes: bool,
}

#[async_trait]
impl<F: Format> Source for FileSource<F> {
    fn describe(&self) -> String {
        format!("{} files in {}", F::NAME, self.path)
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn limits(&self) -> ReadLimits {
        self.pace.limits()
    }

    async fn open(&self, _: &FlowContext, request: ReadRequest) -> Result<OpenSource> {
        let (format, schema, columns) = (self.format.clone(), self.schema(), request.columns.clone());
        let read = move |file: PathBuf| -> Pieces {
            // Bad rows come first, so that a flow which stops at one has read nothing of the file, and it can be mended.
            let (mut pieces, mut sound) = (Vec::new(), Vec::new());
            let mut reject = |error: Error, text: &str| {
                pieces.push(Ok(Piece::BadRow { reason: error.to_string(), text: text.to_owned() }));
                Ok(())
            };
            let sifted = format.sift(&file, &schema, &mut reject, &mut |rows| {
                sound.push(Ok(Piece::Rows(rows.project(&columns)?)));
                Ok(())
            });
            match sifted {
                Ok(()) => pieces.extend(sound),
                Err(error) => pieces = vec![Err(error)],
            }
            Box::new(pieces.into_iter())
        };
        let notes = queue::saved_notes(&request);
        let finder = NewFiles::new(self.pattern.clone(), &notes, self.ignore_changes, Arc::new(read));
        queue::open(finder, notes, self.pace, &request)
    }
}
