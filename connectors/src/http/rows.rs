//! The rows in a page, decoded exactly as those in a file are.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use serde_json::value::RawValue;
use swiftwater_engine::{Error, Result};

use super::json::{FieldPath, documents, elements};
use crate::OptionReader;
use crate::files::{BATCH_ROWS, CsvFormat, check_letter_case};
use crate::formats::{JsonDecoder, JsonSample, Malformed, Spelling};

/// A CSV column's type depends on all of its values at once.
const MAX_CSV_SAMPLE: usize = 256 << 20;

pub struct Page {
    /// Stands in errors where a file's path would.
    pub name: PathBuf,
    pub text: String,
}

pub enum Rows {
    Json(JsonRows),
    Csv(CsvFormat),
}

pub struct JsonRows {
    field: Option<FieldPath>,
    spelling: Arc<Spelling>,
}

/// What the pages so far say of the schema.
#[derive(Default)]
pub struct Sample {
    json: JsonSample,
    csv: Vec<Page>,
}

impl Page {
    pub fn blame(&self, error: Error) -> Error {
        error.context(self.name.display())
    }

    fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    fn bad_row(&self, index: usize, cause: Malformed) -> Error {
        Error::external(format!("{}, row {}: {cause}", self.name.display(), index + 1))
    }
}

impl Rows {
    pub fn read(options: &mut OptionReader) -> Self {
        if options.choice("valueFormat", &[("json", false), ("csv", true)]) == Some(true) {
            return Self::Csv(CsvFormat::for_table(options));
        }
        let field = options.text("recordsField").map(|field| FieldPath::new(&field));
        Self::Json(JsonRows { field, spelling: Arc::new(Spelling::read(options)) })
    }

    /// Where the rows are, if a page holds more than rows.
    pub fn field(&self) -> Option<&FieldPath> {
        match self {
            Self::Json(json) => json.field.as_ref(),
            Self::Csv(_) => None,
        }
    }

    pub fn count(&self, page: &Page) -> Result<usize> {
        match self {
            _ if page.is_blank() => Ok(0),
            Self::Json(json) => Ok(json.find(page)?.len()),
            Self::Csv(csv) => csv.count(&page.name, &page.text),
        }
    }

    pub fn sample(&self, page: Page, sample: &mut Sample) -> Result<()> {
        match self {
            _ if page.is_blank() => {}
            Self::Json(json) => json.sample(&page, &mut sample.json)?,
            Self::Csv(_) => sample.csv.push(page),
        }
        if sample.csv.iter().map(|page| page.text.len()).sum::<usize>() > MAX_CSV_SAMPLE {
            return Err(Error::invalid("no schema is inferred from over 256 MiB of CSV").with_help("set `schema`"));
        }
        Ok(())
    }

    pub fn infer(&self, sample: &Sample) -> Result<SchemaRef> {
        let schema = match self {
            Self::Csv(csv) if !sample.csv.is_empty() => {
                csv.infer_from_texts(sample.csv.iter().map(|page| (page.name.as_path(), page.text.as_str())))?
            }
            _ => Arc::new(Schema::new(sample.json.plain_fields())),
        };
        if schema.fields().is_empty() {
            return Err(Error::invalid("there are no rows from which to infer a schema").with_help("set `schema`"));
        }
        Ok(schema)
    }

    /// Whether the page can be read with a schema that the user gave.
    pub fn check(&self, page: &Page, schema: &SchemaRef) -> Result<()> {
        self.decode(page, schema, &Vec::from_iter(0..schema.fields().len()))?;
        match self {
            Self::Json(json) if json.field.is_none() || self.count(page)? == 1 => {
                json.check_wrapping(page, schema.fields())
            }
            _ => Ok(()),
        }
    }

    /// Gives these `columns` of the schema.
    pub fn decode(&self, page: &Page, schema: &SchemaRef, columns: &[usize]) -> Result<Vec<RecordBatch>> {
        match self {
            _ if page.is_blank() => Ok(Vec::new()),
            Self::Json(json) => json.decode(page, Arc::new(schema.project(columns)?)),
            Self::Csv(csv) => {
                csv.decode(&page.name, &page.text, schema)?.iter().map(|rows| Ok(rows.project(columns)?)).collect()
            }
        }
    }
}

impl JsonRows {
    fn find<'a>(&self, page: &'a Page) -> Result<Vec<&'a RawValue>> {
        let mut rows = Vec::new();
        for mut value in documents(&page.text).map_err(|error| page.blame(error))? {
            if let Some(field) = &self.field {
                let missing =
                    || Error::external(format!("it has no field `{field}`")).with_help("check `recordsField`");
                value = field.find(value).ok_or_else(|| page.blame(missing()))?;
            }
            match elements(value) {
                Some(elements) => rows.extend(elements),
                None => rows.extend(Some(value).filter(|value| value.get() != "null")),
            }
        }
        Ok(rows)
    }

    fn sample(&self, page: &Page, sample: &mut JsonSample) -> Result<()> {
        let mut rows = self.find(page)?.into_iter().enumerate();
        rows.try_for_each(|(index, row)| sample.add(row.get().as_bytes()).map_err(|cause| page.bad_row(index, cause)))
    }

    fn decode(&self, page: &Page, schema: SchemaRef) -> Result<Vec<RecordBatch>> {
        let (mut decoder, mut batches) = (JsonDecoder::spelled(schema.fields(), &self.spelling)?, Vec::new());
        for rows in self.find(page)?.chunks(BATCH_ROWS) {
            for (index, row) in (batches.len() * BATCH_ROWS..).zip(rows) {
                decoder.push(row.get().as_bytes()).map_err(|cause| page.bad_row(index, cause))?;
            }
            let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            batches.push(RecordBatch::try_new_with_options(schema.clone(), decoder.finish(), &options)?);
        }
        check_letter_case(&page.name, &batches, || self.keys(page))?;
        Ok(batches)
    }

    fn keys(&self, page: &Page) -> Result<Fields> {
        let mut sample = JsonSample::default();
        self.sample(page, &mut sample).map(|()| sample.plain_fields())
    }

    /// Refuses a body that wraps its rows, which would otherwise be read as one row of nulls.
    fn check_wrapping(&self, page: &Page, columns: &Fields) -> Result<()> {
        let keys = self.keys(page)?;
        let lacks_columns = columns.iter().all(|column| keys.find(column.name()).is_none());
        let Some(key) = keys.iter().find(|key| lacks_columns && key.data_type().is_nested()) else { return Ok(()) };
        let outer: String = self.field.iter().flat_map(|field| &field.keys).map(|key| format!("{key}.")).collect();
        let help = format!("if its rows are in `{outer}{}`, set `recordsField` to that", key.name());
        Err(page.blame(Error::invalid("it has none of the columns in `schema`").with_help(help)))
    }
}
