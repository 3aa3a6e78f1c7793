//! The rows that cases read, and the answers that they are compared by.

use std::sync::{Arc, LazyLock};

use swiftwater::arrow::array::{Array, AsArray, RecordBatch};
use swiftwater::arrow::datatypes::Float64Type;
use swiftwater::arrow::util::display::{ArrayFormatter, FormatOptions};
use swiftwater::connectors::formats::{JsonDecoder, parse_schema};
use swiftwater::datafusion::datasource::MemTable;
use swiftwater::datafusion::prelude::{SessionConfig, SessionContext};

use super::case::read_files;

pub struct DataSet {
    pub name: String,
    pub is_stream: bool,
    pub schema: String,
    pub rows: RecordBatch,
}

pub static DATA: LazyLock<Vec<DataSet>> = LazyLock::new(|| {
    let parse = |(name, text): (String, String)| {
        let lines: Vec<_> = text.lines().collect();
        let (kind, schema) = lines[0].trim_start_matches("-- ").split_once(' ').expect("a kind and a schema");
        DataSet { name, is_stream: kind == "stream", schema: schema.to_owned(), rows: rows_of(schema, &lines[1..]) }
    };
    read_files("data", "jsonl").into_iter().map(parse).collect()
});

pub fn rows_of(schema: &str, objects: &[&str]) -> RecordBatch {
    let schema = parse_schema(schema).unwrap();
    let mut decoder = JsonDecoder::new(schema.fields()).unwrap();
    objects.iter().for_each(|object| decoder.push(object.as_bytes()).unwrap());
    RecordBatch::try_new(schema, decoder.finish()).unwrap()
}

/// From a session that has nothing of Swiftwater's in it.
pub async fn batch_answer(sql: &str) -> anyhow::Result<Vec<String>> {
    let config = SessionConfig::new().with_target_partitions(1);
    let session =
        SessionContext::new_with_config(config.set_bool("datafusion.sql_parser.enable_ident_normalization", false));
    for DataSet { name, rows, .. } in DATA.iter() {
        session.register_table(name, Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows.clone()]])?))?;
    }
    Ok(sorted_lines(&session.sql(sql).await?.collect().await?))
}

/// A line for each row. Floats lose their last digits, which depend on the order of additions.
pub fn sorted_lines(batches: &[RecordBatch]) -> Vec<String> {
    let cell = |column: &dyn Array, row| match column.as_primitive_opt::<Float64Type>() {
        Some(floats) if floats.is_valid(row) => format!("{:.6}", floats.value(row) + 1e-9),
        _ => ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL")).unwrap().value(row).to_string(),
    };
    let line = |batch: &RecordBatch, row| {
        batch.columns().iter().map(|column| cell(column, row)).collect::<Vec<_>>().join(" | ")
    };
    let mut lines: Vec<_> =
        batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| line(batch, row))).collect();
    lines.sort();
    lines
}
