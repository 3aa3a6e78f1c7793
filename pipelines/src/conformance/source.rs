//! The rules of a stream.

use std::time::Duration;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use futures::stream::FuturesUnordered;
use swiftwater_connectors::IntoSource;
use swiftwater_engine::{FlowContext, Positions, ReadRequest, Result};

use super::reading::Reading;
use super::rows::{same_columns, same_rows, spell};
use super::{Conformance, ensure};

const SEVERAL: usize = 3;
const TIME_TO_FALL_ASLEEP: Duration = Duration::from_millis(50);

impl Conformance {
    /// Checks a stream that has the sample's columns and is empty so far. `store` adds rows to it, and returns once
    /// they can be read. If the stream has partitions, spread the rows over them.
    pub async fn check_source(
        &self,
        source: impl IntoSource,
        mut store: impl AsyncFnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let (source, flow) = (source.into_source()?, FlowContext::new("conformance", "source"));
        let open_with = async |resume: Option<&Positions>, parallelism, columns| {
            let request = ReadRequest { name: "source".to_owned(), columns, parallelism, resume: resume.cloned() };
            Reading::open(&*source, &flow, request).await
        };
        let open =
            async |resume: &Positions, parallelism| open_with(Some(resume), parallelism, self.every_column()).await;
        let [backlog @ .., early, late, live] = &self.pieces();

        let start = self.rule("schema", async {
            let visible = Vec::from_iter(0..source.schema().fields().len() - source.hidden_columns());
            same_columns(&source.schema().project(&visible)?, self.rows.schema_ref())?;
            source.check().await?;
            Ok(open_with(None, 1, visible).await?.positions())
        });
        let start = start.await?;
        for rows in backlog {
            store(rows.clone()).await?;
        }

        let whole = self.rule("all rows once", async {
            same_rows(&open(&start, 1).await?.read_to_latest().await?.rows, &spell(backlog)?)?;
            let Reading { rows, stops, .. } = open(&start, SEVERAL).await?.read_to_latest().await?;
            same_rows(&rows, &spell(backlog)?).map(|()| (rows, stops))
        });
        let (rows, stops) = whole.await?;

        self.rule("projection", async {
            for columns in self.projections() {
                let expected = backlog.iter().map(|rows| rows.project(&columns)).collect::<Result<Vec<_>, _>>()?;
                same_rows(
                    &open_with(Some(&start), 1, columns).await?.read_to_latest().await?.rows,
                    &spell(&expected)?,
                )?;
            }
            Ok(())
        })
        .await?;

        self.rule("replay", async {
            let first = open(&start, 1).await?.read_to_latest().await?.into_order();
            let second = open(&start, 1).await?.read_to_latest().await?.into_order();
            ensure(first == second, "a second reading has its rows in another order, or at other offsets")
        })
        .await?;

        self.rule("resume", async {
            for ((positions, before), parallelism) in stops.iter().zip([1, SEVERAL].into_iter().cycle()) {
                let rest = open(positions, parallelism).await?.read_to_latest().await?.rows;
                same_rows(&rest, &rows[*before..]).map_err(|error| error.context(format!("after {before} rows")))?;
            }
            Ok(())
        })
        .await?;

        let reached = self.rule("end", async {
            let mut reading = open(&start, SEVERAL).await?.read_to_latest().await?;
            store(early.clone()).await?;
            let end = reading.open.tracker.latest().await?;
            store(late.clone()).await?;
            reading.read_until(&end).await?;
            same_rows(&reading.rows, &spell(backlog.iter().chain([early]))?)?;
            let reading = reading.read_to_latest().await?;
            same_rows(&reading.rows, &spell(backlog.iter().chain([early, late]))?)?;
            let reached = reading.positions();
            reading.open.tracker.committed(&reached).await.map(|()| reached)
        });
        let reached = reached.await?;

        self.rule("follow", async {
            let mut reading = open(&reached, 1).await?;
            // This set polls the reader only when the reader's own waker has been used, as an actor does.
            let following = FuturesUnordered::from_iter([reading.follow(live.num_rows())]).try_collect::<()>();
            let storing = async {
                tokio::time::sleep(TIME_TO_FALL_ASLEEP).await;
                store(live.clone()).await
            };
            futures::try_join!(following, storing)?;
            same_rows(&reading.rows, &spell([live])?)
        })
        .await
    }
}
