//! The conformance suite passes a sound table or destination, and names the rule that each flaw breaks.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum TableFlaw {
    None,
    PartsOverlap,
    IgnoresColumns,
    PartsAreUsedUp,
    StopsShort,
    TakesAtLeastForGreater,
}

struct Halves(RecordBatch, TableFlaw);

#[async_trait]
impl PartitionedTable for Halves {
    fn describe(&self) -> String {
        "halves".to_owned()
    }

    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    async fn parts(&self, scan: &Scan) -> Result<Vec<Part>> {
        let (mut rows, flaw) = (self.0.clone(), self.1);
        // The first column counts from 1.
        if let [Predicate::Compare { column: 0, comparison: Comparison::GreaterOrEqual, value: Literal::Integer(id) }] =
            scan.filters[..]
        {
            let skipped = id as usize - usize::from(flaw != TableFlaw::TakesAtLeastForGreater);
            rows = rows.slice(skipped, rows.num_rows() - skipped);
        }
        if let Some(limit) = scan.limit {
            rows = rows.slice(0, limit - usize::from(flaw == TableFlaw::StopsShort));
        }
        if flaw != TableFlaw::IgnoresColumns {
            rows = rows.project(&scan.columns)?;
        }
        let half = rows.num_rows() / 2;
        let first = rows.slice(0, half + usize::from(flaw == TableFlaw::PartsOverlap));
        let part = |rows| -> Part {
            let rows = Mutex::new(Some(rows));
            Arc::new(move || {
                let rows = if flaw == TableFlaw::PartsAreUsedUp { rows.lock().take() } else { rows.lock().clone() };
                stream::iter(rows).map(Ok).boxed()
            })
        };
        Ok(vec![part(first), part(rows.slice(half, rows.num_rows() - half))])
    }
}

#[async_trait]
impl IntoTable for Halves {
    async fn into_table(self) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(self))
    }
}

#[tokio::test]
async fn each_flaw_of_a_table_breaks_its_rule() {
    for (flaw, rule) in [
        (TableFlaw::None, None),
        (TableFlaw::PartsOverlap, Some("all rows once")),
        (TableFlaw::IgnoresColumns, Some("projection")),
        (TableFlaw::PartsAreUsedUp, Some("replay")),
        (TableFlaw::StopsShort, Some("limit")),
        (TableFlaw::TakesAtLeastForGreater, Some("filters")),
    ] {
        assert_breaks(suite().check_table(Halves(suite().rows().clone(), flaw)).await, rule);
    }
    let other = Conformance::new("id BIGINT").unwrap();
    assert_breaks(suite().check_table(Halves(other.rows().clone(), TableFlaw::None)).await, Some("schema"));
}

#[derive(Clone, Copy, PartialEq)]
enum WriteFlaw {
    None,
    CreatesAtTheStart,
    EmptiesAtTheStart,
    AbortCommits,
    Takes(SaveMode, SaveMode),
}

#[derive(Clone)]
struct Drawer {
    table: Arc<Mutex<Option<Vec<RecordBatch>>>>,
    flaw: WriteFlaw,
}

struct Staged(Drawer, SaveMode, Mutex<Vec<RecordBatch>>);

#[async_trait]
impl Destination for Drawer {
    fn describe(&self) -> String {
        "drawer".to_owned()
    }

    async fn begin(&self, _: &SchemaRef, mut mode: SaveMode) -> Result<Option<Box<dyn BatchWrite>>> {
        let mut table = self.table.lock();
        if let WriteFlaw::Takes(asked, taken) = self.flaw
            && asked == mode
        {
            mode = taken;
        }
        if table.is_some() && !mode.writes_to_existing("drawer")? {
            return Ok(None);
        }
        match self.flaw {
            WriteFlaw::CreatesAtTheStart if table.is_none() => *table = Some(Vec::new()),
            WriteFlaw::EmptiesAtTheStart if mode == SaveMode::Overwrite => *table = Some(Vec::new()),
            _ => {}
        }
        Ok(Some(Box::new(Staged(self.clone(), mode, Mutex::default()))))
    }
}

#[async_trait]
impl BatchWrite for Staged {
    async fn write(&self, rows: RowStream) -> Result<()> {
        rows.try_collect().await.map(|rows| *self.2.lock() = rows)
    }

    async fn commit(&self) -> Result<()> {
        let mut table = self.0.table.lock();
        let kept = table.take().filter(|_| self.1 == SaveMode::Append).unwrap_or_default();
        *table = Some([kept, self.2.lock().clone()].concat());
        Ok(())
    }

    async fn abort(&self) -> Result<()> {
        if self.0.flaw == WriteFlaw::AbortCommits { self.commit().await } else { Ok(()) }
    }
}

#[tokio::test]
async fn each_flaw_of_a_destination_breaks_its_rule() {
    for (flaw, rule) in [
        (WriteFlaw::None, None),
        (WriteFlaw::CreatesAtTheStart, Some("abort")),
        (WriteFlaw::EmptiesAtTheStart, Some("abort")),
        (WriteFlaw::AbortCommits, Some("abort")),
        (WriteFlaw::Takes(SaveMode::ErrorIfExists, SaveMode::Append), Some("mode error")),
        (WriteFlaw::Takes(SaveMode::Ignore, SaveMode::Append), Some("mode ignore")),
        (WriteFlaw::Takes(SaveMode::Append, SaveMode::Overwrite), Some("mode append")),
        (WriteFlaw::Takes(SaveMode::Overwrite, SaveMode::Append), Some("mode overwrite")),
    ] {
        let drawer = Drawer { table: Arc::default(), flaw };
        let read_back = async || Ok(drawer.table.lock().clone().unwrap_or_default());
        let destination: Arc<dyn Destination> = Arc::new(drawer.clone());
        assert_breaks(suite().check_destination(destination, read_back).await, rule);
    }
}
