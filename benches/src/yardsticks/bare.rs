//! The best that a bare tokio-postgres client does with the totals.
//!
//! Each connection has a thread and users of its own, so none waits for another's locks. A batch is one prepared
//! statement over arrays, sorted by key, and commits by itself: one round trip.

use std::collections::BTreeSet;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use rdkafka::{Message, Offset};
use serde::Deserialize;
use swiftwater_tests::{Broker, connect};
use tokio::runtime::Runtime;
use tokio_postgres::{Client, Statement};

use crate::engine::Tuning;
use crate::input::{Input, PARTITIONS, Shape, USERS, User};
use crate::output::reader;

/// The most payments in a statement when following a topic.
const LARGEST_BATCH: usize = 10_000;

#[derive(Args, Clone)]
pub struct Bare {
    url: String,
    table: String,
    #[command(subcommand)]
    feed: Feed,
}

#[derive(Subcommand, Clone)]
enum Feed {
    /// Makes the payments itself, so that only the database limits it.
    Make { rows: u64, tuning: Tuning },
    /// Writes whatever has come from Kafka as soon as the connection is free. One connection a partition.
    Follow { brokers: String, topic: String },
}

impl Bare {
    pub fn run(self) -> Result<()> {
        let connections = match self.feed {
            Feed::Make { tuning, .. } => tuning.workers,
            Feed::Follow { .. } => PARTITIONS as u64,
        };
        let (failures, failure) = mpsc::channel();
        for share in 0..connections {
            let (bare, failures) = (self.clone(), failures.clone());
            std::thread::spawn(move || bare.write(share).map_err(|error| failures.send(error)));
        }
        // With no failure this waits to be killed, so that the process can still be measured.
        Err(failure.recv()?)
    }

    fn write(&self, share: u64) -> Result<()> {
        let mut writer = Writer::connect(&self.url, &self.table)?;
        match &self.feed {
            Feed::Make { rows, tuning } => make(&mut writer, &Input::backlog(&Shape::USUAL, *rows), *tuning, share),
            Feed::Follow { brokers, topic } => follow(&mut writer, &Broker::at(brokers), topic, share as i32),
        }
    }
}

/// Takes its own users' payments in the order in which Kafka would give them.
fn make(writer: &mut Writer, input: &Input, tuning: Tuning, share: u64) -> Result<()> {
    for (count, payment) in (1..).zip(input.payments().filter(|payment| payment.user().0 % tuning.workers == share)) {
        writer.add(payment.user(), payment.amount(), input.sent_us(payment));
        if count % tuning.amount.max(1) == 0 {
            writer.flush()?;
        }
    }
    writer.flush()
}

fn follow(writer: &mut Writer, broker: &Broker, topic: &str, partition: i32) -> Result<()> {
    #[derive(Deserialize)]
    struct Fields<'a> {
        user_id: &'a str,
        amount: u64,
        sent_us: u64,
    }
    let consumer = reader(broker, topic, [(partition, Offset::Offset(0))])?;
    for first in &consumer {
        let waiting = std::iter::from_fn(|| consumer.poll(Duration::ZERO));
        for message in std::iter::once(first).chain(waiting).take(LARGEST_BATCH) {
            let message = message?;
            let fields: Fields<'_> = serde_json::from_slice(message.payload().unwrap_or_default())?;
            writer.add(
                User::named(fields.user_id, &Shape::USUAL).context("an unknown user")?,
                fields.amount,
                fields.sent_us,
            );
        }
        writer.flush()?;
    }
    Ok(())
}

struct Writer {
    runtime: Runtime,
    client: Client,
    upsert: Statement,
    names: Vec<String>,
    /// `n`, `total` and `sent_us`, by user.
    totals: Vec<[i64; 3]>,
    changed: BTreeSet<usize>,
}

impl Writer {
    fn connect(url: &str, table: &str) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = runtime.block_on(connect(url));
        let upsert = runtime.block_on(client.prepare(&format!(
            "INSERT INTO {table} SELECT unnest($1::text[]), unnest($2::int8[]), unnest($3::int8[]), unnest($4::int8[])
             ON CONFLICT (user_id) DO UPDATE SET n = excluded.n, total = excluded.total, sent_us = excluded.sent_us"
        )))?;
        let names = (0..USERS).map(|user| User(user).name()).collect();
        Ok(Self { runtime, client, upsert, names, totals: vec![[0; 3]; USERS as usize], changed: BTreeSet::new() })
    }

    fn add(&mut self, user: User, amount: u64, sent_us: u64) {
        let [n, total, latest] = &mut self.totals[user.0 as usize];
        (*n, *total, *latest) = (*n + 1, *total + amount as i64, (sent_us as i64).max(*latest));
        self.changed.insert(user.0 as usize);
    }

    fn flush(&mut self) -> Result<()> {
        let users = std::mem::take(&mut self.changed);
        let names: Vec<_> = users.iter().map(|&user| self.names[user].as_str()).collect();
        let [n, total, sent_us] = [0, 1, 2].map(|i| users.iter().map(|&user| self.totals[user][i]).collect::<Vec<_>>());
        self.runtime.block_on(self.client.execute(&self.upsert, &[&names, &n, &total, &sent_us]))?;
        Ok(())
    }
}
