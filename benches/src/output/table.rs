//! Output to PostgreSQL: each user's totals, watched through a sample of the users.
//!
//! Reading the whole table again and again would slow the server that is being measured. The sample is spread evenly
//! over the keys, since writers sort by key and the first keys would flatter them.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hdrhistogram::Histogram;
use serde_json::json;
use swiftwater_tests::{connect, eventually};
use tokio_postgres::{Client, Row, Statement};

use super::{Output, histogram};
use crate::input::{Input, USERS, User, now_us};
use crate::workload::{Answers, Workload};

/// Users from whose counts progress is estimated.
const PROGRESS_SAMPLE: u64 = 200;
/// Rows a second whose latency is recorded.
const LATENCY_SAMPLE: u64 = 1000;

pub struct Table {
    client: Client,
    name: String,
    workload: &'static Workload,
    payments: u64,
    /// The count and the commit time of each of the given users.
    look_up: Statement,
}

/// Every engine gets the same table.
pub async fn create_totals_table(client: &Client, name: &str) -> Result<()> {
    let columns = "user_id text PRIMARY KEY, n bigint, total bigint, sent_us bigint";
    Ok(client.batch_execute(&format!("CREATE TABLE {name} ({columns})")).await?)
}

impl Table {
    pub async fn create(url: &str, name: &str, workload: &'static Workload, payments: u64) -> Result<Self> {
        let client = connect(url).await;
        create_totals_table(&client, name).await?;
        // No run pays for the writes of the one before. And a plan made for an empty table would scan all of it.
        client.batch_execute("CHECKPOINT; SET enable_seqscan = off; SET jit = off").await?;
        let committed_us = "(extract(epoch FROM pg_xact_commit_timestamp(xmin)) * 1000000)::bigint";
        let look_up = format!("SELECT user_id, n, {committed_us} FROM {name} WHERE user_id = ANY($1)");
        let look_up = client.prepare(&look_up).await?;
        Ok(Self { client, name: name.into(), workload, payments, look_up })
    }

    /// Keeps every writer out while `during` runs.
    pub async fn locked<T>(&self, during: impl Future<Output = Result<T>>) -> Result<T> {
        self.client.batch_execute(&format!("BEGIN; LOCK TABLE {} IN EXCLUSIVE MODE", self.name)).await?;
        let result = during.await;
        self.client.batch_execute("ROLLBACK").await?;
        result
    }

    async fn look_up(&self, users: &[User]) -> Result<Vec<Row>> {
        let names: Vec<_> = users.iter().map(|user| user.name()).collect();
        Ok(self.client.query(&self.look_up, &[&names]).await?)
    }

    async fn number(&self, query: &str) -> Result<u64> {
        unsigned(&self.client.query_one(query, &[]).await?, 0)
    }

    async fn payments_counted(&self) -> Result<u64> {
        self.number(&format!("SELECT coalesce(sum(n), 0)::bigint FROM {}", self.name)).await
    }
}

impl Output for Table {
    async fn has_begun(&self) -> Result<bool> {
        Ok(self.client.query_opt(&format!("SELECT FROM {} LIMIT 1", self.name), &[]).await?.is_some())
    }

    async fn progress(&self) -> Result<f64> {
        let users = sample(PROGRESS_SAMPLE);
        let counted = self.look_up(&users).await?.iter().map(|row| unsigned(row, 1)).sum::<Result<u64>>()?;
        let expected: u64 = users.iter().map(|user| self.workload.shape.payments_of(*user, self.payments)).sum();
        Ok(if expected == 0 { 1.0 } else { counted as f64 / expected as f64 })
    }

    async fn has_answered(&self, input: &Input) -> Result<bool> {
        Ok(self.payments_counted().await? >= input.rows)
    }

    /// A row shows only its last commit, so the sample is read twice in the time that users take to come round. A
    /// payment whose own commit was not seen takes the next that was: folding payments together hides no delay.
    async fn latencies(&self, input: &Input, from_us: u64, deadline_us: u64) -> Result<Histogram<u64>> {
        let users = sample(USERS * LATENCY_SAMPLE / input.rate);
        let half_a_round_us = USERS * 1_000_000 / input.rate / 2;
        let (mut latencies, mut seen) = (histogram(), HashMap::new());
        loop {
            let to_the_end_us = input.end_us().saturating_sub(now_us()) + 100_000;
            tokio::time::sleep(Duration::from_micros(half_a_round_us.min(to_the_end_us))).await;
            let last_look = now_us() > deadline_us || (now_us() > input.end_us() && self.has_answered(input).await?);
            for row in self.look_up(&users).await? {
                let user = User::named(row.try_get(0)?, input.shape).context("a row has an unknown user")?;
                let (n, committed_us) = (unsigned(&row, 1)?, unsigned(&row, 2).context("no commit timestamp")?);
                let before = seen.insert(user.0, n).unwrap_or(0);
                let due = (before + 1..=n).map(|ordinal| input.sent_us(input.shape.payment_of(user, ordinal)));
                for sent_us in due.filter(|&sent_us| sent_us >= from_us) {
                    latencies.record(committed_us.saturating_sub(sent_us))?;
                }
            }
            if last_look {
                return Ok(latencies);
            }
        }
    }

    async fn check(&self, input: &Input) -> Result<()> {
        let Answers::PerPayment(answers) = &self.workload.answers else { bail!("a table holds only totals") };
        let counted = self.payments_counted().await?;
        ensure!(counted == input.rows, "counted {counted} payments for {}", input.rows);
        for row in self.client.query(&format!("SELECT user_id, n, total, sent_us FROM {}", self.name), &[]).await? {
            let (user, n, total, sent_us) =
                (row.try_get::<_, &str>(0)?, unsigned(&row, 1)?, unsigned(&row, 2)?, unsigned(&row, 3)?);
            answers.check(&json!({ "user_id": user, "n": n, "total": total, "sent_us": sent_us }), input)?;
        }
        Ok(())
    }

    async fn remove(self) -> Result<Option<u64>> {
        // A backend reports the last of its counts as it exits.
        let others = "SELECT count(*) FROM pg_stat_activity
            WHERE backend_type = 'client backend' AND datname = current_database() AND pid <> pg_backend_pid()
            AND backend_start > (SELECT backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid())";
        eventually("the engine's connections to close", async || !matches!(self.number(others).await, Ok(1..))).await;
        let name = &self.name;
        let writes = format!("SELECT n_tup_ins + n_tup_upd FROM pg_stat_user_tables WHERE relname = '{name}'");
        let writes = self.number(&writes).await?;
        self.client.batch_execute(&format!("DROP TABLE {name}")).await?;
        Ok(Some(writes))
    }
}

/// About `count` users. The step shares no factor with ten, or all would have the same place in the load's bursts.
fn sample(count: u64) -> Vec<User> {
    let step = (USERS / count.max(1)..).find(|step| step % 2 != 0 && step % 5 != 0).unwrap_or(1);
    (0..USERS).step_by(step as usize).map(User).collect()
}

fn unsigned(row: &Row, column: usize) -> Result<u64> {
    Ok(row.try_get::<_, i64>(column)?.try_into()?)
}
