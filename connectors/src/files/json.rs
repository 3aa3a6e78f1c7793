//! JSON lines: one object on each line, decoded exactly as a Kafka message is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use async_trait::async_trait;
use swiftwater_engine::{Destination, Error, Result, Sink, Source, Table};

use super::sink::{self, Encoding};
use super::table::{self, BATCH_ROWS, Format, Reject};
use super::{Emit, file_options, source};
use crate::formats::text::read_lines;
use crate::formats::{JsonDecoder, JsonSample, Malformed, Spelling};
use crate::{IntoDestination, IntoSink, IntoSource, IntoTable, OptionReader};

file_options! {
    /// Files of JSON lines.
    Json
}

impl Json {
    /// The columns, spelled like `id BIGINT, name STRING`. By default they are inferred from every row.
    pub fn schema(self, ddl: &str) -> Self {
        self.option("schema", ddl)
    }
}

#[async_trait]
impl IntoTable for Json {
    async fn into_table(self) -> Result<Arc<dyn Table>> {
        let mut options = self.0.reader();
        table::open(JsonLines(Arc::new(Spelling::read(&mut options))), options).await
    }
}

impl IntoSource for Json {
    fn into_source(self) -> Result<Arc<dyn Source>> {
        let mut options = self.0.reader();
        source::open(JsonLines(Arc::new(Spelling::read(&mut options))), options)
    }
}

impl IntoDestination for Json {
    fn into_destination(self) -> Result<Arc<dyn Destination>> {
        let mut options = self.0.reader();
        sink::destination(read_encoding(&mut options), options)
    }
}

impl IntoSink for Json {
    fn into_sink(self) -> Result<Arc<dyn Sink>> {
        let mut options = self.0.reader();
        sink::open(read_encoding(&mut options), options)
    }
}

fn read_encoding(options: &mut OptionReader) -> Encoding {
    Encoding::Json { ignore_null_fields: options.flag("ignoreNullFields").unwrap_or(true) }
}

struct JsonLines(Arc<Spelling>);

impl Format for JsonLines {
    const NAME: &str = "json";

    fn infer(&self, files: &[PathBuf]) -> Result<SchemaRef> {
        let schema = Arc::new(Schema::new(fields_in(files)?));
        if schema.fields().is_empty() {
            let problem = format!("{} has no fields from which to infer a schema", files[0].display());
            return Err(Error::invalid(problem).with_help("set `schema`"));
        }
        Ok(schema)
    }

    fn read(&self, file: &Path, schema: &SchemaRef, emit: Emit) -> Result<()> {
        let mut unfilled = Vec::from_iter(0..schema.fields().len());
        self.sift(file, schema, &mut |error, _| Err(error), &mut |rows| {
            unfilled.retain(|&column| is_unfilled(&rows, column));
            emit(rows)
        })?;
        if unfilled.is_empty() { Ok(()) } else { check_keys(file, schema.fields(), &fields_in(&[file.to_owned()])?) }
    }

    fn sift(&self, file: &Path, schema: &SchemaRef, reject: Reject, emit: Emit) -> Result<()> {
        let mut decoder = JsonDecoder::spelled(schema.fields(), &self.0)?;
        in_batches(file, |lines| {
            let mut rows = lines.len();
            for (number, line) in lines {
                if let Err(cause) = decoder.push(line.as_bytes()) {
                    reject(broken_line(file, *number, line, &cause), line)?;
                    rows -= 1;
                }
            }
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            emit(RecordBatch::try_new_with_options(schema.clone(), decoder.finish(), &options)?)
        })
    }
}

fn fields_in(files: &[PathBuf]) -> Result<Fields> {
    let mut sample = JsonSample::default();
    for file in files {
        in_batches(file, |lines| {
            lines.iter().try_for_each(|&(number, line)| {
                sample.add(line.as_bytes()).map_err(|cause| broken_line(file, number, line, &cause))
            })
        })?;
    }
    Ok(sample.plain_fields())
}

/// A column that the file has only in another letter case would be null in every row.
pub(crate) fn check_letter_case(file: &Path, batches: &[RecordBatch], keys: impl Fn() -> Result<Fields>) -> Result<()> {
    let Some(columns) = batches.first().map(|batch| batch.schema_ref().fields()) else { return Ok(()) };
    if !(0..columns.len()).any(|column| batches.iter().all(|rows| is_unfilled(rows, column))) {
        return Ok(());
    }
    check_keys(file, columns, &keys()?)
}

fn is_unfilled(rows: &RecordBatch, column: usize) -> bool {
    rows.column(column).null_count() == rows.num_rows()
}

fn check_keys(file: &Path, columns: &Fields, keys: &Fields) -> Result<()> {
    let only_in = |these: &Fields, those: &Fields| {
        Vec::from_iter(these.iter().map(|field| field.name().clone()).filter(|name| those.find(name).is_none()))
    };
    let skipped = only_in(keys, columns);
    for column in only_in(columns, keys) {
        if let Some(key) = skipped.iter().find(|key| key.to_lowercase() == column.to_lowercase()) {
            let problem = format!("{} has the key `{key}`, but the column is `{column}`", file.display());
            return Err(Error::invalid(problem).with_help("give it the same letter case in `schema`"));
        }
    }
    Ok(())
}

fn broken_line(file: &Path, number: usize, line: &str, cause: &Malformed) -> Error {
    let error = Error::invalid(format!("{}, line {number}: {cause}", file.display()));
    if line.starts_with('{') && line.ends_with('}') {
        return error;
    }
    error.with_help("put one whole object on each line, with no commas or array around them")
}

/// Gives `take` the lines that are not blank, with their numbers.
fn in_batches(file: &Path, mut take: impl FnMut(&[(usize, &str)]) -> Result<()>) -> Result<()> {
    read_lines(file, |lines| {
        let numbered = (lines.before + 1..).zip(lines.text.lines().flat_map(|line| line.split('\r')).map(str::trim));
        Vec::from_iter(numbered.filter(|(_, line)| !line.is_empty())).chunks(BATCH_ROWS).try_for_each(&mut take)?;
        Ok(lines.text.len())
    })
}
