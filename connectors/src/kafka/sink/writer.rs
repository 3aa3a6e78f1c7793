//! Sends parcels in rounds, and confirms each when the broker has acknowledged its rows.
//!
//! A broker refuses a whole request for the sake of one row, or for its size. Sending the rest again must not put
//! them behind later rows of the same key. So the producer is set to halt at the first refusal. The writer then
//! waits for what is on its way, and starts a new producer on all that is not stored. If size was the cause, the
//! new one makes smaller requests, until the row that is too large travels alone and is rejected.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::poll_fn;
use std::num::NonZero;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::Array;
use async_trait::async_trait;
use swiftwater_engine::{Error, ErrorKind, FlowContext, Marker, Parcel, Result, SinkQueue, Trouble, Work, Writer};
use tokio::time::{Instant, MissedTickBehavior, sleep_until, timeout};

use super::Target;
use super::layout::Messages;
use super::outcomes::Outcomes;
use super::partitions::partition_of;
use super::relay::Relay;
use super::rounds::Rounds;
use super::sharing::{Load, Sharing};
use super::shipments::{Safety, ShipmentId, ticket};
use super::transactions::Transactions;
use crate::kafka::cluster::topic_name;
use crate::kafka::ffi::{Outbound, Producer};
use crate::kafka::settings::Settings;
use crate::kafka::threads::{detach, off_thread};

/// A wait for the broker that is longer than this shows in the flow's status.
const STALL: Duration = Duration::from_secs(2);
/// How old a topic's number of partitions may get, and how old if a row has no place by it.
const COUNT_AGE: Duration = Duration::from_secs(30);
const DOUBTED_COUNT_AGE: Duration = Duration::from_secs(2);
const SPACING_FOR_EACH_SHARE: Duration = Duration::from_millis(1);
const WIDEST_SPACING: Duration = Duration::from_millis(5);

/// Makes a producer halt at the first refusal. A transactional one does so anyway.
pub fn in_order(settings: Settings) -> Settings {
    settings.with("enable.gapless.guarantee", true)
}

pub enum Mode {
    Plain,
    Fenced(Box<Relay>),
    ExactlyOnce(Transactions),
}

pub struct KafkaWriter {
    target: Arc<Target>,
    flow: FlowContext,
    producer: Producer,
    mode: Mode,
    sharing: Sharing,
    rounds: Rounds,
    outcomes: Outcomes,
    /// Rows with no key go to one partition, and those of the next round to the next.
    turn: u32,
    row_bytes: usize,
    trouble: Option<Trouble>,
}

#[async_trait(?Send)]
impl Writer for KafkaWriter {
    async fn run(mut self: Box<Self>, mut queue: SinkQueue) -> Result<Infallible> {
        let mut checks = tokio::time::interval(STALL / 4);
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let (has_room, unanswered) = (self.rounds.has_room(), self.outcomes.shipments.unanswered);
            let end_of_turn = self.end_of_turn();
            let takes_rows = end_of_turn.is_none_or(|end| Instant::now() < end);
            tokio::select! {
                biased;
                () = poll_fn(|cx| self.producer.poll_events(cx)) => self.serve()?,
                _ = checks.tick(), if unanswered > 0 => self.check_for_stall(),
                work = queue.next(), if has_room => match work {
                    Work::Rows(parcel) => self.gather(parcel).await?,
                    // Rows only ever wait for the broker.
                    Work::Flush => self.epochs().into_iter().for_each(|all| all.prepare(&self.producer.client, &queue)),
                    Work::Commit(commit) => {
                        self.commit(commit.marker()).await?;
                        commit.confirm();
                    }
                },
                Some(load) = self.sharing.take() => self.rounds.add(load),
                () = wait_until(end_of_turn), if unanswered == 0 => self.end_turn().await?,
                () = poll_fn(|cx| self.rounds.poll_next(cx, &self.producer, unanswered)), if takes_rows => {
                    self.ship().await?
                }
            }
            while self.outcomes.halted {
                self.restart().await?;
            }
        }
    }
}

/// A timer would take up to a millisecond even for a time that has passed.
async fn wait_until(time: Option<Instant>) {
    match time {
        None => std::future::pending().await,
        Some(time) if time > Instant::now() => sleep_until(time).await,
        Some(_) => {}
    }
}

/// In a round every task makes a request for each partition. With a shuffle or commits besides, rounds that follow
/// each other at once would keep the brokers so busy that rows wait longer than they do for a pause.
fn spacing(flow: &FlowContext, mode: &Mode) -> Duration {
    match &flow.task {
        Some(task) if task.is_in_a_flow_that_shuffles() || matches!(mode, Mode::Fenced(_)) => {
            (SPACING_FOR_EACH_SHARE * task.share.count as u32).min(WIDEST_SPACING)
        }
        _ => Duration::ZERO,
    }
}

impl KafkaWriter {
    pub fn new(target: Arc<Target>, flow: FlowContext, producer: Producer, mode: Mode) -> Self {
        let safety = match mode {
            Mode::Plain => Safety::Stored,
            Mode::Fenced(_) => Safety::Committed,
            Mode::ExactlyOnce(_) => Safety::StoredInEpoch,
        };
        let outcomes = Outcomes::new(&target.sink.settings, safety);
        let rounds = Rounds::new(&target.sink.settings, target.distance, spacing(&flow, &mode));
        let sharing = Sharing::Alone;
        Self { target, flow, producer, mode, sharing, rounds, outcomes, turn: 0, row_bytes: 0, trouble: None }
    }

    pub fn sharing(self, sharing: Sharing) -> Self {
        Self { sharing, ..self }
    }

    fn epochs(&self) -> Option<&Transactions> {
        if let Mode::ExactlyOnce(transactions) = &self.mode { Some(transactions) } else { None }
    }

    fn serve(&mut self) -> Result<()> {
        self.outcomes.collect(&mut self.producer)?;
        if self.trouble.is_some() {
            self.check_for_stall();
        }
        Ok(())
    }

    fn check_for_stall(&mut self) {
        if self.outcomes.shipments.longest_wait().is_none_or(|wait| wait < STALL) {
            self.trouble = None;
        } else if self.trouble.is_none() {
            let cause = self.outcomes.last_fault.take().map(|fault| format!(": {fault}")).unwrap_or_default();
            let brokers = self.target.sink.settings.brokers();
            self.trouble =
                Some(self.flow.report_trouble(format!("Kafka at {brokers} is not acknowledging rows{cause}")));
        }
    }

    async fn gather(&mut self, parcel: Parcel) -> Result<()> {
        let messages = self.target.layout.encode(&parcel.batch().rows, self.row_bytes)?;
        self.row_bytes = messages.bytes() / parcel.batch().len().max(1);
        let load = Load { parcel, messages, receipt: None };
        let is_idle = self.rounds.is_empty() && self.outcomes.shipments.unanswered == 0;
        if let Some(load) = if is_idle { self.sharing.pass(load).await } else { Some(load) } {
            self.rounds.add(load);
        }
        Ok(())
    }

    async fn ship(&mut self) -> Result<()> {
        self.turn = self.turn.wrapping_add(1);
        while let Some(Load { parcel, messages, receipt }) = self.rounds.take(self.outcomes.request_bytes) {
            let rows = 0..parcel.batch().len() as u32;
            let id = self.outcomes.shipments.add(parcel, receipt);
            self.send(id, &messages, rows).await?;
        }
        self.rounds.release(&self.producer.client);
        Ok(())
    }

    async fn send(&mut self, id: ShipmentId, messages: &Messages, rows: impl Iterator<Item = u32>) -> Result<()> {
        if let Some(opening) = self.epochs().and_then(|all| all.before_rows(&self.producer.client)) {
            self.serve_until(opening).await?;
        }
        let target = self.target.clone();
        let Some(topics) = &messages.topics else {
            let topic = target.sink.topic.as_deref().unwrap_or_default();
            let missing = || Error::external(format!("topic `{topic}` has been deleted"));
            let count = self.partition_count(topic, messages).await?.ok_or_else(missing)?;
            return self.send_to(topic, count, id, messages, rows);
        };
        let mut by_topic = BTreeMap::<_, Vec<_>>::new();
        for row in rows {
            by_topic.entry(topics.is_valid(row as usize).then(|| topics.value(row as usize))).or_default().push(row);
        }
        for (topic, rows) in by_topic {
            let reason = match topic.map(topic_name) {
                None => "its `topic` is NULL".to_owned(),
                Some(Err(error)) => error.message().to_owned(),
                Some(Ok(topic)) => match self.partition_count(&topic, messages).await? {
                    None => format!("topic `{topic}` does not exist"),
                    Some(count) => {
                        self.send_to(&topic, count, id, messages, rows.into_iter())?;
                        continue;
                    }
                },
            };
            rows.into_iter().try_for_each(|row| self.outcomes.shipments.reject(ticket(id, row), &reason))?;
        }
        Ok(())
    }

    fn send_to(
        &mut self,
        topic: &str,
        count: NonZero<u32>,
        id: ShipmentId,
        messages: &Messages,
        rows: impl Iterator<Item = u32>,
    ) -> Result<()> {
        let (keyless, mut unfit) = (self.turn % count, Vec::new());
        let outbound = rows.filter_map(|row| {
            let (ticket, row) = (ticket(id, row), row as usize);
            let key = messages.key(row);
            let partition = match messages.partition(row) {
                Some(chosen) => chosen as u32,
                None => key.map_or(keyless, |key| partition_of(key, count)),
            };
            let reason = match messages.headers(row) {
                _ if let Some(refusal) = messages.refusal(row) => refusal.to_string(),
                None => "one of its headers has no key".to_owned(),
                Some(_) if partition >= count.get() => format!("topic `{topic}` has no partition {}", partition as i32),
                Some(headers) => {
                    self.rounds.count(partition);
                    return Some(Outbound { partition, key, value: messages.value(row), headers, ticket });
                }
            };
            unfit.push((ticket, reason));
            None
        });
        let refused = self.producer.send(topic, count.get(), outbound).map_err(Error::external)?;
        unfit.into_iter().try_for_each(|(ticket, reason)| self.outcomes.shipments.reject(ticket, reason))?;
        refused.into_iter().try_for_each(|(ticket, code)| self.outcomes.not_taken(ticket, code))
    }

    /// Waits for the cluster only if rows would otherwise have no place.
    async fn partition_count(&self, topic: &str, messages: &Messages) -> Result<Option<NonZero<u32>>> {
        let look_up = || {
            let (target, topic) = (self.target.clone(), topic.to_owned());
            move || target.counts.look_up(&topic)
        };
        if let Some((count, age)) = self.target.counts.get(topic) {
            let highest = messages.partitions.as_ref().and_then(arrow::compute::max).unwrap_or(0);
            if age < DOUBTED_COUNT_AGE || count.is_some_and(|count| highest < count.get() as i32) {
                if age > COUNT_AGE {
                    self.target.counts.touch(topic);
                    let look_up = look_up();
                    detach(move || drop(look_up()));
                }
                return Ok(count);
            }
        }
        let mut trouble = None;
        loop {
            match off_thread(look_up()).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    trouble.get_or_insert_with(|| self.flow.report_trouble(error.message()));
                }
                outcome => return outcome,
            }
        }
    }

    async fn commit(&mut self, marker: Marker) -> Result<()> {
        let transactions = self.epochs().cloned().ok_or_else(|| Error::internal("there is no transaction"))?;
        self.serve_until(transactions.commit(self.producer.client.clone(), marker)).await?;
        self.outcomes.shipments.committed();
        Ok(())
    }

    /// When a fenced writer is to commit the rows that it has sent, if there are any.
    fn end_of_turn(&self) -> Option<Instant> {
        let Mode::Fenced(relay) = &self.mode else { return None };
        (!self.outcomes.shipments.is_empty()).then(|| relay.end_of_turn(!self.rounds.has_room()))
    }

    async fn end_turn(&mut self) -> Result<()> {
        let Mode::Fenced(relay) = &self.mode else { return Ok(()) };
        let (id, client) = (relay.id.clone(), self.producer.client.clone());
        self.serve_until(id.commit_and_begin(client)).await?;
        self.outcomes.shipments.committed();
        if let Mode::Fenced(relay) = &mut self.mode {
            relay.hand_over(&mut self.producer);
        }
        Ok(())
    }

    /// librdkafka opens or ends a transaction only once its events have been served. No row is on its way by then.
    async fn serve_until(&mut self, step: impl Future<Output = Result<()>>) -> Result<()> {
        let (mut step, mut stall, mut trouble) = (pin!(step), pin!(tokio::time::sleep(STALL)), None);
        loop {
            self.producer.let_flush_end();
            tokio::select! {
                outcome = &mut step => return outcome,
                () = poll_fn(|cx| self.producer.poll_events(cx)) => drop(self.producer.serve(|_| ())),
                () = &mut stall, if trouble.is_none() => {
                    trouble = Some(self.flow.report_trouble("waiting for Kafka's transaction coordinator"));
                }
            }
        }
    }

    /// Replaces a producer that has halted.
    async fn restart(&mut self) -> Result<()> {
        while self.outcomes.shipments.unanswered > 0 {
            // A request that fails after the halt goes back to a queue that nobody serves.
            self.producer.purge_queued();
            timeout(Duration::from_millis(20), poll_fn(|cx| self.producer.poll_events(cx))).await.ok();
            self.serve()?;
            self.check_for_stall();
        }
        self.serve()?;
        if self.outcomes.doubts_partitions {
            self.target.counts.forget();
        }
        let settings = self.outcomes.start_over(self.target.sink.settings.clone());
        let (target, client) = (self.target.clone(), self.producer.client.clone());
        self.producer = match &self.mode {
            Mode::Plain => off_thread(move || target.producer(&in_order(settings))).await?,
            Mode::Fenced(relay) => {
                let id = relay.id.clone();
                self.serve_until(id.abort(client)).await?;
                let (relay, producer) = Relay::take_over(target, &self.flow, settings).await?;
                self.mode = Mode::Fenced(relay.into());
                producer
            }
            Mode::ExactlyOnce(transactions) => {
                let transactions = transactions.clone();
                self.serve_until(transactions.abort(client)).await?;
                transactions.fence(settings).await?
            }
        };
        for (id, batch, rows) in self.outcomes.shipments.take_resends()? {
            self.send(id, &self.target.layout.encode(&batch, self.row_bytes)?, rows.into_iter()).await?;
        }
        Ok(())
    }
}
