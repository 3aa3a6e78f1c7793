//! CSV. A value is read exactly or refused with its line and column; none is guessed at or turned into null.

mod cells;
mod sheet;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use cells::Evidence;
use sheet::{Layout, Record, Sheet};
use swiftwater_engine::{Destination, Result, Sink, Source, Table};

use super::sink::{self, Encoding};
use super::table::{self, BATCH_ROWS, Format, Reject};
use super::{Emit, file_options, source};
use crate::formats::columns::Column;
use crate::formats::csv::{character, check_flat};
use crate::formats::{Malformed, Spelling};
use crate::{IntoDestination, IntoSink, IntoSource, IntoTable, OptionReader};

const EMPTY: &str = "it is empty, but the schema says NOT NULL";

file_options! {
    /// CSV files.
    Csv
}

impl Csv {
    /// The columns, spelled like `id BIGINT, name STRING`. By default they are inferred from every row.
    pub fn schema(self, ddl: &str) -> Self {
        self.option("schema", ddl)
    }

    /// Whether the first row names the columns, as it does by default. Without one, columns go by position.
    pub fn header(self, header: bool) -> Self {
        self.option("header", header)
    }

    pub fn separator(self, separator: char) -> Self {
        self.option("sep", separator)
    }
}

#[async_trait]
impl IntoTable for Csv {
    async fn into_table(self) -> Result<Arc<dyn Table>> {
        let mut options = self.0.reader();
        table::open(CsvFormat::for_table(&mut options), options).await
    }
}

impl IntoSource for Csv {
    fn into_source(self) -> Result<Arc<dyn Source>> {
        let mut options = self.0.reader();
        let (layout, spelling) = (Layout::read(&mut options), Arc::new(Spelling::read(&mut options)));
        source::open(CsvFormat { layout, spelling, infer_types: false }, options)
    }
}

impl IntoDestination for Csv {
    fn into_destination(self) -> Result<Arc<dyn Destination>> {
        let mut options = self.0.reader();
        sink::destination(read_encoding(&mut options), options)
    }
}

impl IntoSink for Csv {
    fn into_sink(self) -> Result<Arc<dyn Sink>> {
        let mut options = self.0.reader();
        sink::open(read_encoding(&mut options), options)
    }
}

fn read_encoding(options: &mut OptionReader) -> Encoding {
    let header = options.flag("header").unwrap_or(true);
    let separator = options.parsed("sep", character).or(options.parsed("delimiter", character)).unwrap_or(b',');
    Encoding::Csv { header, separator }
}

pub(crate) struct CsvFormat {
    layout: Layout,
    spelling: Arc<Spelling>,
    infer_types: bool,
}

impl Format for CsvFormat {
    const NAME: &str = "csv";

    fn infer(&self, files: &[PathBuf]) -> Result<SchemaRef> {
        let mut columns = Vec::new();
        for (index, file) in files.iter().enumerate() {
            Sheet::read(file, &self.layout, |sheet| self.study(sheet, index == 0, &mut columns))?;
        }
        schema_of(columns)
    }

    fn sift(&self, file: &Path, schema: &SchemaRef, reject: Reject, emit: Emit) -> Result<()> {
        Sheet::read(file, &self.layout, |sheet| {
            self.sift_sheet(sheet, schema, reject)?.into_iter().try_for_each(&mut *emit)
        })
    }
}

fn schema_of(columns: Vec<Evidence>) -> Result<SchemaRef> {
    Ok(Arc::new(Schema::new(columns.into_iter().map(Evidence::into_field).collect::<Result<Vec<_>>>()?)))
}

/// The public methods are for text that came from no file. Errors call it `name`.
impl CsvFormat {
    pub(crate) fn for_table(options: &mut OptionReader) -> Self {
        let (layout, infer_types) = (Layout::read(options), options.flag("inferSchema").unwrap_or(true));
        Self { layout, spelling: Arc::new(Spelling::read(options)), infer_types }
    }

    pub(crate) fn count(&self, name: &Path, text: &str) -> Result<usize> {
        Ok(Sheet::parse(name, text, &self.layout)?.records.len())
    }

    pub(crate) fn infer_from_texts<'a>(&self, texts: impl Iterator<Item = (&'a Path, &'a str)>) -> Result<SchemaRef> {
        let mut columns = Vec::new();
        for (index, (name, text)) in texts.enumerate() {
            self.study(&Sheet::parse(name, text, &self.layout)?, index == 0, &mut columns)?;
        }
        schema_of(columns)
    }

    pub(crate) fn decode(&self, name: &Path, text: &str, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        self.sift_sheet(&Sheet::parse(name, text, &self.layout)?, schema, &mut |error, _| Err(error))
    }

    /// The first file says which columns there are.
    fn study(&self, sheet: &Sheet, is_first_file: bool, columns: &mut Vec<Evidence>) -> Result<()> {
        if is_first_file {
            columns.extend(sheet.column_names()?.into_iter().skip(columns.len()).map(Evidence::new));
        }
        for (position, column) in columns.iter_mut().enumerate() {
            let index = sheet.column_index(&column.name, position)?;
            if self.infer_types {
                let values = sheet.records.iter().filter_map(|record| self.layout.cell(record, index));
                values.for_each(|value| column.add(value, &self.spelling));
            }
        }
        Ok(())
    }

    fn sift_sheet(&self, sheet: &Sheet, schema: &SchemaRef, reject: Reject) -> Result<Vec<RecordBatch>> {
        check_flat(schema.fields())?;
        let indices =
            schema.fields().iter().enumerate().map(|(position, field)| sheet.column_index(field.name(), position));
        let indices = indices.collect::<Result<Vec<_>>>()?;
        let batch = |records: &[Record]| -> Result<RecordBatch> {
            sheet.check_widths(records, indices.len())?;
            let column = |(field, &index): (&FieldRef, &usize)| {
                let mut column = Column::new(field)?;
                column.spell(&self.spelling);
                for record in records {
                    let pushed = match self.layout.cell(record, index) {
                        Some(text) => column.push_text(text),
                        None => column.push_absent().map_err(|_| Malformed::new(EMPTY)),
                    };
                    pushed.map_err(|fault| sheet.error_at(record, format!("column `{}`: {fault}", field.name())))?;
                }
                Ok(column.finish())
            };
            let columns = schema.fields().iter().zip(&indices).map(column).collect::<Result<_>>()?;
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        };
        let mut sifted = |records: &[Record]| {
            let mut sound = Vec::new();
            for record in records {
                match batch(std::slice::from_ref(record)) {
                    Ok(row) => sound.push(row),
                    Err(error) => reject(error, sheet.text_of(record))?,
                }
            }
            Ok(concat_batches(schema, &sound)?)
        };
        sheet.records.chunks(BATCH_ROWS).map(|records| batch(records).or_else(|_| sifted(records))).collect()
    }
}
