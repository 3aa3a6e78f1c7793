//! A copy's membership of its consumer group, on a thread of its own.

use std::time::{Duration, Instant};

use swiftwater_engine::cluster::{Contact, Membership, Shares};
use swiftwater_engine::{Error, ErrorKind, Result};
use tokio::sync::{oneshot, watch};

use super::failure;
use super::holders::{Holders, STAMP_INTERVAL};
use crate::kafka::cluster::is_refusal;
use crate::kafka::ffi::{Code, Events, GroupMember};
use crate::kafka::settings::{Distance, Settings};
use crate::kafka::threads::detach;

const POLL_MILLIS: i32 = 100;
/// Longer than a task may take to stop.
const LONGEST_HAND_OVER: Duration = Duration::from_secs(30);

const MEMBER: &[(&str, &str)] = &[
    // Only the shares that move are stopped.
    ("partition.assignment.strategy", "cooperative-sticky"),
    // Also how long a member takes to hear of a rebalance.
    ("heartbeat.interval.ms", "500"),
    // The topic is empty, but librdkafka reads it all the same.
    ("auto.offset.reset", "latest"),
    ("enable.partition.eof", "false"),
    ("fetch.wait.max.ms", "1000"),
];

/// How long a silent copy keeps its shares. By default, brokers allow no less than 6 seconds.
pub fn session_timeout(settings: &Settings) -> Duration {
    Duration::from_millis(settings.get("session.timeout.ms").and_then(|millis| millis.parse().ok()).unwrap_or(8000))
}

struct Follower {
    topic: String,
    shares: usize,
    holders: Holders,
    assigned: watch::Sender<Result<Shares>>,
    held: watch::Receiver<Shares>,
    contact: Contact,
    /// Those of the assignment that no other copy holds.
    ours: Shares,
    waiting_since: Option<Instant>,
    stamped: Shares,
    stamped_at: Instant,
}

/// Blocks.
pub fn join(settings: &Settings, topic: &str, shares: usize) -> Result<Membership> {
    let timeout = session_timeout(settings);
    let member = MEMBER.iter().fold(settings.for_connection(), |settings, (name, value)| settings.with(name, value));
    let client =
        member.with("group.id", topic).with("session.timeout.ms", timeout.as_millis()).consumer(Distance::Near)?;
    let events = Events::of(&client);
    let member = GroupMember::subscribe(client, topic).map_err(|fault| failure("join the group of", topic, &fault))?;

    let ((tell, assigned), (held, hear)) = (watch::channel(Ok(Shares::new())), watch::channel(Shares::new()));
    let ((leaving, left), contact) = (oneshot::channel(), Contact::new(timeout * 3 / 4));
    let mut follower = Follower {
        topic: topic.to_owned(),
        shares,
        holders: Holders::connect(settings, topic, shares)?,
        assigned: tell,
        held: hear,
        contact: contact.clone(),
        ours: Shares::new(),
        waiting_since: None,
        stamped: Shares::new(),
        stamped_at: Instant::now(),
    };
    detach(move || {
        while follower.held.has_changed().is_ok() {
            events.take_faults();
            if let Err(error) = follower.follow(&member) {
                follower.assigned.send_modify(|assigned| *assigned = Err(error));
            }
        }
        if !follower.stamped.is_empty() {
            follower.holders.stamp(&Shares::new(), &follower.stamped).ok();
        }
        drop((member, leaving));
    });
    Ok(Membership { assigned, held, contact, left })
}

impl Follower {
    /// Fails only if trying again is of no use.
    fn follow(&mut self, member: &GroupMember) -> Result<()> {
        if let Err(fault) = member.poll(POLL_MILLIS) {
            let error = failure("join the group of", &self.topic, &fault);
            match fault.code {
                Code::InvalidSessionTimeout => {
                    return Err(Error::external(error.message())
                        .with_help("set the source's `kafka.session.timeout.ms` to a time that the brokers allow"));
                }
                _ if is_refusal(&fault) => return Err(error),
                _ => tracing::warn!("{}", error.message()),
            }
        }
        let mut assignment = member.assignment().map_err(Error::internal)?;
        // Someone may have added partitions.
        assignment.retain(|&share| share < self.shares);
        // What is lost is told at once, since the brokers may be slow to answer just then.
        self.ours.retain(|share| assignment.contains(share));
        self.publish();
        let outcome = self.take_over(&assignment).and(self.stamp());
        self.publish();
        outcome.or_else(|error| if error.kind() == ErrorKind::Unavailable { Ok(()) } else { Err(error) })
    }

    fn take_over(&mut self, assignment: &Shares) -> Result<()> {
        if *assignment == self.ours {
            self.waiting_since = None;
            return Ok(());
        }
        let is_overdue = self.waiting_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_HAND_OVER;
        let held = if is_overdue { Shares::new() } else { self.holders.held()? };
        self.ours.extend(assignment.difference(&held));
        Ok(())
    }

    /// Each stamp that is stored also shows that this copy is not cut off.
    fn stamp(&mut self) -> Result<()> {
        let held = &self.ours | &*self.held.borrow();
        if held != self.stamped || !held.is_empty() && self.stamped_at.elapsed() >= STAMP_INTERVAL {
            let asked = Instant::now();
            self.holders.stamp(&held, &self.stamped)?;
            self.contact.renew(asked);
            (self.stamped, self.stamped_at) = (held, asked);
        }
        Ok(())
    }

    fn publish(&self) {
        self.assigned.send_if_modified(|assigned| match assigned {
            Ok(shares) if *shares != self.ours => {
                shares.clone_from(&self.ours);
                true
            }
            _ => false,
        });
    }
}
