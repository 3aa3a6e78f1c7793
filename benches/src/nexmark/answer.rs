//! The right answers, from DataFusion's batch engine with nothing of Swiftwater's in it.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::json::ReaderBuilder;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::prelude::{SessionConfig, SessionContext};
use swiftwater_tests::Folder;

use super::events::events;
use super::query::{self, Query};

/// The first events, as tables in memory.
pub struct Batch {
    session: SessionContext,
}

impl Batch {
    pub async fn of(count: u64, side_input: &Path) -> Result<Self> {
        let folder = Folder::new("events");
        let file = folder.write("events.json", events().take(count as usize).collect::<Vec<_>>().join("\n"));
        let variables = [("EVENTS", &*file.to_string_lossy()), ("SIDE_INPUT", &*side_input.to_string_lossy())];
        let session = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        for statement in query::read("batch.sql", &variables)?.split_terminator(";\n") {
            session.sql(statement).await.context("batch.sql")?;
        }
        Ok(Self { session })
    }

    pub async fn answer(&self, query: &Query) -> Result<Answer> {
        let frame = self.session.sql(query.batch_sql()).await?;
        let schema = frame.schema().inner().clone();
        let rows = sorted_rows(&frame.collect().await?)?;
        ensure!(!rows.is_empty(), "its answer is empty, which checks nothing; raise --checked");
        Ok(Answer { schema, rows })
    }
}

pub struct Answer {
    schema: SchemaRef,
    rows: Vec<String>,
}

impl Answer {
    /// Takes JSON rows in any order. They are read as the answer's types, so `1.50` equals `1.5`.
    pub fn check(&self, written: &[Vec<u8>]) -> Result<()> {
        let lines = written.join(&b'\n');
        let reader = ReaderBuilder::new(self.schema.clone()).with_strict_mode(true).build(&lines[..])?;
        let rows = sorted_rows(&reader.collect::<Result<Vec<_>, _>>().context("a row does not fit the answer")?)?;
        if rows == self.rows {
            return Ok(());
        }
        let same = rows.iter().zip(&self.rows).take_while(|(row, right)| row == right).count();
        let [row, right] = [&rows, &self.rows].map(|rows| rows.get(same).map_or("nothing", String::as_str));
        bail!("wrote {} rows for {}; in order, the first to differ is {row} for {right}", rows.len(), self.rows.len())
    }
}

fn sorted_rows(batches: &[RecordBatch]) -> Result<Vec<String>> {
    let (mut rows, options) = (Vec::new(), FormatOptions::new().with_null("NULL"));
    for batch in batches {
        let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let cells = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>();
        rows.extend((0..batch.num_rows()).map(|row| format!("({})", cells(row).join(", "))));
    }
    rows.sort_unstable();
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nexmark::events::side_input;

    async fn batch(folder: &Folder) -> Batch {
        Batch::of(1000, &folder.write("side_input.csv", side_input())).await.unwrap()
    }

    #[tokio::test]
    async fn a_wrong_missing_or_repeated_row_is_refused() {
        let mut query = Query::load("q0").unwrap();
        query.sql = "SELECT id, 1.5 AS share FROM persons WHERE id < 1002".into();
        let answer = batch(&Folder::new("nexmark")).await.answer(&query).await.unwrap();
        let row = |id: &u32| format!(r#"{{"share":1.50,"id":{id}}}"#).into_bytes();
        let is_right = |ids: &[u32]| answer.check(&ids.iter().map(row).collect::<Vec<_>>()).is_ok();
        assert!(is_right(&[1001, 1000]));
        assert!(!is_right(&[1000, 1002]) && !is_right(&[1000]) && !is_right(&[1000, 1001, 1001]));
    }

    #[tokio::test]
    async fn each_query_has_a_batch_answer_or_says_why_it_is_refused() {
        let folder = Folder::new("nexmark");
        let batch = batch(&folder).await;
        for query in Query::names().map(|name| Query::load(name).unwrap()).filter(|query| query.refused.is_none()) {
            batch.session.sql(query.batch_sql()).await.expect(&query.name);
        }
    }
}
