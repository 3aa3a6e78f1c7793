//! What can happen to one lane. Each fault returns only with proof that it has struck.

use std::time::Duration;

use swiftwater_tests::{Proxy, Signal, eventually};

use super::lane::{Lane, Link};
use super::run::{GO_ON, Run};
use super::setup::{Needs, Setup};
use super::steps::{COMMITTED, MANIFEST_READ, MARKER_SENT, PENDING, Step};
use super::target::{TRANSACTION_TIMEOUT_MS, Target};

const RESTART: &str = "from the last checkpoint";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// At a random moment.
    Kill,
    KillDuringRecovery,
    KillAt(Step),
    /// Between the pending checkpoint and the commit, with no new process until Kafka has aborted the transaction.
    KillPastTransactionTimeout,
    /// Until a new owner has made a checkpoint.
    PauseAt(Step),
    PausePastTransactionTimeout,
    Cut(Link),
    Stall(Link),
    /// The open connections to Postgres go silent until the sink has gone on with new ones.
    SilencePastTimeout,
    /// The object store is away until the flow restarts.
    StoreOutage,
    LoseReply(Request),
    FillDisk,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Request {
    KafkaProduce,
    KafkaCommit,
    PostgresWrite,
    PostgresCommit,
    ManifestPut,
}

impl Fault {
    pub fn can_strike(self, setup: Setup) -> bool {
        match self {
            Self::Kill | Self::KillDuringRecovery | Self::Cut(Link::Kafka) | Self::Stall(Link::Kafka) => true,
            Self::KillAt(step) => setup.has(step.needs),
            // In a folder, the lock keeps a second process out.
            Self::PauseAt(step) => step != MANIFEST_READ && setup.has(step.needs) && setup.has(Needs::Bucket),
            Self::KillPastTransactionTimeout | Self::PausePastTransactionTimeout => setup.has(Needs::KafkaTransactions),
            Self::Cut(Link::Postgres) | Self::Stall(Link::Postgres) | Self::SilencePastTimeout => {
                setup.has(Needs::Postgres)
            }
            Self::Cut(Link::Store) | Self::Stall(Link::Store) | Self::StoreOutage => setup.has(Needs::Bucket),
            Self::LoseReply(request) => setup.has(request.route().1),
            Self::FillDisk => setup.has(Needs::Disk),
        }
    }

    pub async fn strike(self, lane: &mut Lane) {
        match self {
            Self::Kill => {
                lane.running().await;
                lane.dawdle(300).await;
                lane.kill().await;
            }
            Self::KillDuringRecovery => {
                lane.owner = Some(lane.interrupt_at(MANIFEST_READ, GO_ON).await);
                lane.dawdle(100).await;
                lane.kill().await;
            }
            Self::KillAt(step) => lane.interrupt_at(step, Signal::SIGKILL).await.await_death().await,
            Self::KillPastTransactionTimeout => loop {
                lane.interrupt_at(PENDING, Signal::SIGKILL).await.await_death().await;
                if outlast_transaction(lane).await {
                    break;
                }
            },
            Self::PauseAt(step) => replace(lane.interrupt_at(step, Signal::SIGSTOP).await, step, lane).await,
            Self::PausePastTransactionTimeout => while !pause_past_timeout(lane).await {},
            Self::Cut(link) => disturb(lane, link, Proxy::refuse).await,
            Self::Stall(link) => disturb(lane, link, Proxy::stall).await,
            Self::SilencePastTimeout => silence(lane).await,
            Self::StoreOutage => {
                until_logged(lane, RESTART, |lane| lane.proxy(Link::Store).refuse()).await;
                lane.proxy(Link::Store).resume();
            }
            Self::LoseReply(request) => {
                lane.running().await;
                let link = request.route().0;
                lane.proxy(link).lose_reply_when(move |bytes| request.is_in(bytes));
                until(lane, "a reply to be lost", |lane| !lane.proxy(link).is_armed()).await;
            }
            Self::FillDisk => {
                // Again and again, since the flow frees space as it clears old files away.
                until_logged(lane, "No space left on device", |lane| lane.disk().fill()).await;
                lane.disk().free();
            }
        }
        if lane.owner.is_some() {
            lane.await_checkpoint().await;
        }
    }
}

impl Request {
    fn route(self) -> (Link, Needs) {
        match self {
            Self::KafkaProduce => (Link::Kafka, Needs::Kafka),
            Self::KafkaCommit => (Link::Kafka, Needs::KafkaTransactions),
            Self::PostgresWrite => (Link::Postgres, Needs::PostgresAutocommit),
            Self::PostgresCommit => (Link::Postgres, Needs::PostgresTransactions),
            Self::ManifestPut => (Link::Store, Needs::Bucket),
        }
    }

    fn is_in(self, bytes: &[u8]) -> bool {
        let has = |text: &[u8]| bytes.windows(text.len()).any(|window| window == text);
        // A Kafka request starts with its length, its kind, its version and its number, and then names the client.
        let is_kafka = |kind: u8| bytes.get(4..6) == Some(&[0, kind]) && has(b"swiftwater");
        match self {
            Self::KafkaProduce => is_kafka(0),
            Self::KafkaCommit => is_kafka(26),
            // It binds a prepared statement.
            Self::PostgresWrite => bytes.starts_with(b"B"),
            Self::PostgresCommit => has(b"COMMIT\0"),
            Self::ManifestPut => bytes.starts_with(b"PUT ") && has(b"/manifest-"),
        }
    }
}

/// Lets a new owner take over from one that is paused, which must then end by itself.
async fn replace(mut old: Run, paused_at: Step, lane: &mut Lane) {
    lane.owner = Some(lane.start(COMMITTED, GO_ON).await);
    let status = old.process.stop(Signal::SIGCONT).await;
    let log = old.process.stderr();
    // One that was still starting may instead fail on a call that the pause made late.
    let has_yielded = paused_at.is_at_start || log.contains("has taken");
    assert!(status.code() == Some(1) && has_yielded, "the old owner did not yield ({status}):\n{log}");
}

/// Whether Kafka aborted the transaction and the flow restarted.
async fn pause_past_timeout(lane: &mut Lane) -> bool {
    let mut run = lane.interrupt_at(MARKER_SENT, Signal::SIGSTOP).await;
    let (has_restarted, was_aborted) = (run.watch_for(RESTART), outlast_transaction(lane).await);
    run.process.signal(Signal::SIGCONT);
    if was_aborted {
        run.process.wait_until("a restart", async |process| has_restarted(process)).await;
    }
    lane.owner = Some(run);
    was_aborted
}

/// Whether rows were aborted meanwhile. There are none if the epoch's only row was refused.
async fn outlast_transaction(lane: &Lane) -> bool {
    let Target::Topics { broker, rows, .. } = &lane.target else { panic!("{:?} has no topic", lane.setup) };
    let before = broker.end_offsets(rows).await;
    tokio::time::sleep(Duration::from_millis(TRANSACTION_TIMEOUT_MS + 1000)).await;
    broker.end_offsets(rows).await != before
}

/// Puts the link in trouble for a moment, and again if that hit no traffic.
async fn disturb(lane: &mut Lane, link: Link, trouble: fn(&Proxy)) {
    lane.running().await;
    loop {
        lane.dawdle(150).await;
        let before = lane.proxy(link).hits();
        trouble(lane.proxy(link));
        lane.dawdle(400).await;
        let has_hit = lane.proxy(link).hits() > before;
        lane.proxy(link).resume();
        if has_hit {
            return;
        }
        lane.await_checkpoint().await;
    }
}

async fn silence(lane: &mut Lane) {
    lane.await_checkpoint().await;
    let has_given_up = lane.running().await.watch_for("did not answer within");
    lane.proxy(Link::Postgres).stall_existing();
    lane.running().await.process.wait_until("a timeout", async |process| has_given_up(process)).await;
    // What was held back now arrives late, after the rows that the new connection has written.
    lane.await_checkpoint().await;
    lane.proxy(Link::Postgres).resume();
}

/// Does `harm` over and over until the owner logs `text`.
async fn until_logged(lane: &mut Lane, text: &'static str, harm: impl Fn(&Lane)) {
    let is_logged = lane.running().await.watch_for(text);
    until(lane, text, |lane| {
        harm(lane);
        lane.owner.as_ref().is_some_and(|owner| is_logged(&owner.process))
    })
    .await;
}

/// Fails at once if the owner ends first.
async fn until(lane: &mut Lane, what: &str, condition: impl Fn(&Lane) -> bool) {
    eventually(what, async || {
        let process = &mut lane.running().await.process;
        assert!(process.exit_status().is_none(), "it ended while waiting for {what}:\n{}", process.stderr());
        condition(lane)
    })
    .await;
}
