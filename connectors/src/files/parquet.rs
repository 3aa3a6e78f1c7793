//! Parquet files, which carry their own schema.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use swiftwater_engine::{Destination, Result, Sink, Source, Table};

use super::sink::{self, Encoding};
use super::table::{self, BATCH_ROWS, Format, Reject};
use super::{Emit, file_options, source};
use crate::formats::text::unreadable;
use crate::formats::type_name;
use crate::{IntoDestination, IntoSink, IntoSource, IntoTable};

file_options! {
    /// Parquet files.
    Parquet
}

#[async_trait]
impl IntoTable for Parquet {
    async fn into_table(self) -> Result<Arc<dyn Table>> {
        let mut options = self.0.reader();
        options.refuse("schema", "does not apply to Parquet, which has its own: choose and cast columns in SQL");
        table::open(ParquetFormat, options).await
    }
}

impl IntoSource for Parquet {
    fn into_source(self) -> Result<Arc<dyn Source>> {
        source::open(ParquetFormat, self.0.reader())
    }
}

impl IntoDestination for Parquet {
    fn into_destination(self) -> Result<Arc<dyn Destination>> {
        sink::destination(Encoding::Parquet, self.0.reader())
    }
}

impl IntoSink for Parquet {
    fn into_sink(self) -> Result<Arc<dyn Sink>> {
        sink::open(Encoding::Parquet, self.0.reader())
    }
}

struct ParquetFormat;

impl Format for ParquetFormat {
    const NAME: &str = "parquet";
    const HAS_SCHEMA: bool = true;

    /// Every column may be null, because another file or a later version of this one may differ in that.
    fn infer(&self, files: &[PathBuf]) -> Result<SchemaRef> {
        let nullable = |field: &FieldRef| Field::new(field.name(), field.data_type().clone(), true);
        Ok(Arc::new(Schema::new(open(&files[0])?.schema().fields().iter().map(nullable).collect::<Vec<_>>())))
    }

    fn check(&self, file: &Path, schema: &SchemaRef) -> Result<()> {
        find_columns(file, open(file)?.schema(), schema).map(drop)
    }

    fn sift(&self, file: &Path, schema: &SchemaRef, _: Reject, emit: Emit) -> Result<()> {
        let reader = open(file)?;
        let wanted = ProjectionMask::roots(reader.parquet_schema(), find_columns(file, reader.schema(), schema)?);
        let batches = reader.with_projection(wanted).with_batch_size(BATCH_ROWS).build();
        for batch in batches.map_err(|cause| unreadable(file, cause))? {
            let batch = batch.map_err(|cause| unreadable(file, cause))?;
            let (_, columns, rows) = batch.project(&find_columns(file, batch.schema_ref(), schema)?)?.into_parts();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            emit(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)?;
        }
        Ok(())
    }
}

fn open(path: &Path) -> Result<ParquetRecordBatchReaderBuilder<File>> {
    let file = File::open(path).map_err(|cause| unreadable(path, cause))?;
    ParquetRecordBatchReaderBuilder::try_new(file).map_err(|cause| unreadable(path, cause))
}

/// Where each column of `wanted` is in `stored`.
fn find_columns(file: &Path, stored: &Schema, wanted: &Schema) -> Result<Vec<usize>> {
    let find = |field: &FieldRef| {
        let (name, wanted) = (field.name(), field.data_type());
        match stored.column_with_name(name).map(|(index, column)| (index, column.data_type())) {
            Some((index, found)) if found == wanted => Ok(index),
            Some((_, other)) => Err(format!("column `{name}` is {}, not {}", type_name(other), type_name(wanted))),
            None => Err(format!("it has no column `{name}`")),
        }
    };
    wanted.fields().iter().map(|field| find(field).map_err(|why| unreadable(file, why))).collect()
}
