//! Rows as the bytes of one file.

use arrow::array::RecordBatch;
use arrow::csv::WriterBuilder;
use arrow::datatypes::SchemaRef;
use parquet::arrow::ArrowWriter;
use swiftwater_engine::{Error, Result};

use crate::delta::files::parquet_writer;
use crate::formats::{JsonEncoder, type_name};

#[derive(Clone, Copy)]
pub enum Encoding {
    Json { ignore_null_fields: bool },
    Csv { header: bool, separator: u8 },
    Parquet,
}

pub(super) enum Encoder {
    Json(JsonEncoder, Vec<u8>),
    Csv(WriterBuilder, Vec<u8>),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
}

impl Encoding {
    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Json { .. } => "json",
            Self::Csv { .. } => "csv",
            Self::Parquet => "parquet",
        }
    }

    /// Refuses columns that the format cannot hold.
    pub(super) fn start(self, schema: &SchemaRef) -> Result<Encoder> {
        Ok(match self {
            Self::Json { ignore_null_fields } => {
                Encoder::Json(JsonEncoder::new(schema.fields(), ignore_null_fields)?, Vec::new())
            }
            Self::Csv { header, separator } => {
                let mut fields = schema.fields().iter();
                if let Some(field) = fields.find(|field| field.data_type().is_nested() || field.data_type().is_binary())
                {
                    let problem =
                        format!("column `{}`: CSV cannot hold {}", field.name(), type_name(field.data_type()));
                    return Err(Error::invalid(problem).with_help("make it a STRING, as with `to_json` or `encode`"));
                }
                Encoder::Csv(WriterBuilder::new().with_header(header).with_delimiter(separator), Vec::new())
            }
            Self::Parquet => Encoder::Parquet(Box::new(parquet_writer(schema.clone())?)),
        })
    }
}

impl Encoder {
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        match self {
            Self::Json(encoder, bytes) => {
                let objects = encoder.bind(rows.columns())?;
                for row in 0..rows.num_rows() {
                    objects.write(row, bytes);
                    bytes.push(b'\n');
                }
            }
            Self::Csv(settings, bytes) => {
                settings.clone().with_header(settings.header() && bytes.is_empty()).build(bytes).write(rows)?;
            }
            Self::Parquet(writer) => writer.write(rows).map_err(Error::internal)?,
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Json(_, bytes) | Self::Csv(_, bytes) => bytes.len(),
            Self::Parquet(writer) => writer.bytes_written() + writer.memory_size(),
        }
    }

    /// Takes the bytes that are ready. `finish` gives the rest.
    pub fn drain(&mut self) -> Vec<u8> {
        std::mem::take(match self {
            Self::Json(_, bytes) => bytes,
            Self::Csv(settings, bytes) => {
                *settings = settings.clone().with_header(settings.header() && bytes.is_empty());
                bytes
            }
            Self::Parquet(writer) => writer.inner_mut(),
        })
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        match self {
            Self::Json(_, bytes) | Self::Csv(_, bytes) => Ok(bytes),
            Self::Parquet(writer) => writer.into_inner().map_err(Error::internal),
        }
    }
}
