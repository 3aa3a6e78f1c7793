//! CSV. A value is read exactly or refused with its line and column; none is guessed at or turned into null.

mod cells;
mod sheet;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use sheet::{Layout, Record, Sheet};
use swiftwater_engine::{Destination, Error, Result, Sink, Source, Table};

use super::sink::{self, Encoding};
use super::table::{self, BATCH_ROWS, Format, Reject};
use super::{file_options, source};
use crate::formats::columns::Column;
use crate::formats::csv::{character, check_flat};
use crate::formats::scalars::excerpt;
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
        self.infer_from(&files.iter().map(|file| Sheet::read(file, &self.layout)).collect::<Result<Vec<_>>>()?)
    }

    fn sift(&self, file: &Path, schema: &SchemaRef, reject: Reject) -> Result<Vec<RecordBatch>> {
        self.sift_sheet(&Sheet::read(file, &self.layout)?, schema, reject)
    }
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
        self.infer_from(&texts.map(|(name, text)| Sheet::parse(name, text, &self.layout)).collect::<Result<Vec<_>>>()?)
    }

    pub(crate) fn decode(&self, name: &Path, text: &str, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        self.sift_sheet(&Sheet::parse(name, text, &self.layout)?, schema, &mut |error, _| Err(error))
    }

    fn infer_from(&self, sheets: &[Sheet]) -> Result<SchemaRef> {
        let field = |(position, name): (usize, String)| {
            let mut values = Vec::new();
            for sheet in sheets {
                let index = sheet.column_index(&name, position)?;
                values.extend(sheet.records.iter().filter_map(|record| self.layout.cell(record, index)));
            }
            if !self.infer_types {
                return Ok(Field::new(name, DataType::Utf8, true));
            }
            if let Some(number) = cells::comma_among_numbers(&values).map(excerpt) {
                let problem =
                    format!("column `{name}`: the comma in `{number}` may mark decimals, thousands or a list");
                return Err(Error::invalid(problem).with_help(
                    "save numbers with a decimal point and no grouping, or declare the column STRING in `schema`",
                ));
            }
            if let Some(stray) = cells::stray_among_numbers(&values).map(excerpt) {
                return Err(Error::invalid(format!("column `{name}` is mostly numbers, but also has `{stray}`"))
                    .with_help(
                        "set `nullValue` if that marks a missing value, or declare the column STRING in `schema`",
                    ));
            }
            Ok(Field::new(name, cells::infer(&values, &self.spelling), true))
        };
        let fields = sheets[0].column_names()?.into_iter().enumerate().map(field).collect::<Result<Vec<_>>>()?;
        Ok(Arc::new(Schema::new(fields)))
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
