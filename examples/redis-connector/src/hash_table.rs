//! Reads a Redis hash as a table, with one row in each field.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use swiftwater::custom::*;

use crate::key::Key;

const FIELDS_IN_A_PART: usize = 10_000;

#[derive(Clone)]
pub struct HashTable {
    pub key: Key,
    pub schema: SchemaRef,
    /// The column whose value is the name of its row's field.
    pub key_column: Option<usize>,
    pub refresh_interval: Option<Duration>,
}

#[async_trait]
impl PartitionedTable for HashTable {
    fn describe(&self) -> String {
        self.key.to_string()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn refresh_interval(&self) -> Option<Duration> {
        self.refresh_interval
    }

    async fn parts(&self, scan: &Scan) -> Result<Vec<Part>> {
        let mut fields = match scan.filters.iter().find_map(|filter| self.fields_named_by(filter)) {
            Some(fields) => fields,
            None => self.key.ask(&self.key.command("HKEYS")).await?,
        };
        fields.sort();
        fields.dedup();
        fields.truncate(scan.limit.unwrap_or(usize::MAX));
        let part = |fields: &[Vec<u8>]| -> Part {
            let (table, fields, columns) = (self.clone(), fields.to_vec(), scan.columns.clone());
            Arc::new(move || table.clone().read(fields.clone(), columns.clone()).into_stream().boxed())
        };
        Ok(fields.chunks(FIELDS_IN_A_PART).map(part).collect())
    }
}

impl HashTable {
    /// The only fields whose rows can meet `filter`, if it says. Any other filter is left to the query.
    fn fields_named_by(&self, filter: &Predicate) -> Option<Vec<Vec<u8>>> {
        let (column, values) = match filter {
            Predicate::Compare { column, comparison: Comparison::Equal, value } => (column, slice::from_ref(value)),
            Predicate::In { column, values } => (column, values.as_slice()),
            _ => return None,
        };
        let field = |value: &Literal| match value {
            Literal::Text(text) => Some(text.clone().into_bytes()),
            Literal::Integer(number) => Some(number.to_string().into_bytes()),
            _ => None,
        };
        if self.key_column == Some(*column) { values.iter().map(field).collect() } else { None }
    }

    async fn read(self, fields: Vec<Vec<u8>>, columns: Vec<usize>) -> Result<RecordBatch> {
        let objects: Vec<Option<Vec<u8>>> = self.key.ask(self.key.command("HMGET").arg(&fields)).await?;
        let mut decoder = JsonDecoder::new(self.schema.fields())?;
        for (field, object) in fields.iter().zip(objects) {
            object.map_or(Ok(()), |object| decoder.push(&object)).map_err(|problem| {
                Error::external(format!("{}, field `{}`: {problem}", self.key, String::from_utf8_lossy(field)))
            })?;
        }
        Ok(RecordBatch::try_new(self.schema, decoder.finish())?.project(&columns)?)
    }
}
