//! Which partitions an open source has, which reader has each, and whether any of their messages were lost.

use std::collections::HashMap;
use std::sync::Arc;

use futures::channel::mpsc;
use parking_lot::Mutex;
use swiftwater_engine::cluster::{ClusterTask, START_ANEW, TOPIC_PREFIX};
use swiftwater_engine::{Error, ErrorKind, Positions, Result};
use tokio::sync::Notify;

use super::options::SourceOptions;
use crate::kafka::cluster::{Cluster, EARLIEST, LATEST};
use crate::kafka::threads::off_thread;

/// What a reader is told.
pub enum Change {
    /// Read this partition from this offset on, whether it is new or not.
    Start(String, i32, i64),
    Remove(String, i32),
    Fail(Error),
}

pub struct Catalog {
    pub options: Arc<SourceOptions>,
    pub cluster: Cluster,
    pub group: Option<String>,
    /// In a cluster, the other partitions are other tasks'.
    task: Option<ClusterTask>,
    shares: Mutex<Shares>,
    /// Held through a whole survey, so that an older view of the cluster never follows a newer one.
    surveying: Arc<tokio::sync::Mutex<()>>,
    /// Readers ring it when their connection fails.
    pub doubt: Notify,
}

#[derive(Default)]
struct Shares {
    /// The partitions being read. Their offsets mean nothing.
    known: Positions,
    /// Outlasts a partition's deletion, so that it returns to the same reader.
    owners: HashMap<(String, i32), usize>,
    readers: Vec<mpsc::UnboundedSender<Change>>,
}

impl Shares {
    fn tell(&mut self, topic: &str, partition: i32, change: Change) {
        let next_in_turn = self.owners.len() % self.readers.len();
        let owner = *self.owners.entry((topic.to_owned(), partition)).or_insert(next_in_turn);
        self.readers[owner].unbounded_send(change).ok();
    }

    fn start(&mut self, offsets: &Positions) {
        for (topic, partition, offset) in offsets.iter() {
            self.known.set(topic, partition, offset);
            self.tell(topic, partition, Change::Start(topic.to_owned(), partition, offset));
        }
    }
}

impl Catalog {
    pub fn new(
        options: Arc<SourceOptions>,
        cluster: Cluster,
        group: Option<String>,
        task: Option<ClusterTask>,
    ) -> Self {
        Self {
            options,
            cluster,
            group,
            task,
            shares: Mutex::default(),
            surveying: Arc::default(),
            doubt: Notify::new(),
        }
    }

    /// Where to read from when there is no checkpoint. Blocks.
    pub fn first_start(&self) -> Result<Positions> {
        let SourceOptions { subscription, start, .. } = &*self.options;
        let partitions = subscription.require(&self.cluster)?;
        if partitions.iter().next().is_none() {
            tracing::warn!("there are no Kafka {subscription} yet");
        }
        let offsets = self.ours(&start.resolve(&self.cluster, &partitions)?);
        if start.is_default() && self.cluster.edge(&offsets, EARLIEST)?.lags(&offsets).any(|passed| passed > 0) {
            tracing::warn!(
                "starting after the messages that are already in {subscription}; \
                 set `startingOffsets` to `earliest` to read them, or to `latest` to say that this is meant"
            );
        }
        if start.names_offsets() { self.readable(&offsets) } else { Ok(offsets) }
    }

    /// Where to read on from a checkpoint, given what has become of the topics since. Blocks.
    pub fn resume_from(&self, saved: &Positions) -> Result<Positions> {
        let subscription = &self.options.subscription;
        let (before, saved) = (saved, subscription.narrow(saved)?);
        if let Some((topic, number, _)) = lacking(before, &saved).iter().next() {
            self.check_may_rewind(&format!("partition {number} of topic `{topic}` is no longer subscribed to"))?;
        }
        let found = self.find(&saved)?;
        if self.options.fail_on_data_loss {
            // A topic that was added to the subscription may be misspelled.
            subscription.require_among(&found, &self.cluster)?;
        }
        self.readable(
            &self.ours(&found).iter().map(|(t, number, _)| (t, number, saved.get(t, number).unwrap_or(0))).collect(),
        )
    }

    /// Gives `start`'s partitions to `count` readers in turn.
    pub fn share_out(&self, start: &Positions, count: usize) -> Vec<mpsc::UnboundedReceiver<Change>> {
        let (senders, receivers) = (0..count).map(|_| mpsc::unbounded()).unzip();
        let mut shares = self.shares.lock();
        shares.readers = senders;
        shares.start(start);
        receivers
    }

    fn ours(&self, partitions: &Positions) -> Positions {
        partitions
            .iter()
            .filter(|&(_, number, _)| self.task.as_ref().is_none_or(|task| task.share.has_partition(number)))
            .collect()
    }

    /// The subscription's partitions now. It is a loss if one of `known` is not among them.
    fn find(&self, known: &Positions) -> Result<Positions> {
        let found = self.options.subscription.find(&self.cluster, known)?;
        for (topic, partition, _) in lacking(known, &found).iter() {
            self.lose_place(format!("partition {partition} of topic `{topic}` has been deleted"))?;
        }
        Ok(found)
    }

    /// `wanted`, unless that has been lost. Then it is an error, or the earliest offset that is left. Blocks.
    pub fn readable(&self, wanted: &Positions) -> Result<Positions> {
        let (earliest, latest) = (self.cluster.edge(wanted, EARLIEST)?, self.cluster.edge(wanted, LATEST)?);
        let check = |(topic, partition, wanted)| {
            let first = earliest.get(topic, partition).unwrap_or(wanted);
            let end = latest.get(topic, partition).unwrap_or(wanted);
            let place = format!("partition {partition} of topic `{topic}`");
            if wanted < first {
                self.lose(format!("offsets {wanted}-{} of {place} were deleted before they were read", first - 1))?;
            } else if wanted > end {
                self.lose_place(format!(
                    "the next offset to read is {wanted}, but {place} ends at {end}: offsets {end}-{} are gone, \
                     so it was truncated or created anew",
                    wanted - 1
                ))?;
            } else {
                return Ok((topic, partition, wanted));
            }
            Ok((topic, partition, first))
        };
        wanted.iter().map(check).collect()
    }

    /// For a loss after which offsets that have been read may come again, with other messages.
    pub fn lose_place(&self, what: String) -> Result<()> {
        self.check_may_rewind(&what).and_then(|()| self.lose(what))
    }

    fn check_may_rewind(&self, what: &str) -> Result<()> {
        if !self.task.as_ref().is_some_and(ClusterTask::relies_on_offsets) {
            return Ok(());
        }
        Err(Error::external(format!("{what}, and a cluster would take new messages at its old offsets for repeats"))
            .with_help(START_ANEW))
    }

    pub fn lose(&self, what: String) -> Result<()> {
        if self.options.fail_on_data_loss {
            let is_shuffle = self.options.subscription.only_topic().is_some_and(|name| name.starts_with(TOPIC_PREFIX));
            let help = if is_shuffle { START_ANEW } else { "to go on with what is left, set `failOnDataLoss = false`" };
            return Err(Error::external(format!("data was lost: {what}")).with_help(help));
        }
        tracing::warn!("data was lost: {what}; going on with what is left");
        Ok(())
    }

    /// Tells a reader where to go on, now that the broker has no offset `wanted`. Blocks until it knows.
    pub fn recover(&self, topic: &str, partition: i32, wanted: i64) {
        let wanted = Positions::from_iter([(topic, partition, wanted)]);
        let is_wanted = || {
            let shares = self.shares.lock();
            shares.known.get(topic, partition).is_some() && shares.readers.iter().any(|reader| !reader.is_closed())
        };
        while is_wanted() {
            match self.readable(&wanted) {
                Ok(offsets) => return self.shares.lock().start(&offsets),
                Err(error) if error.kind() == ErrorKind::Unavailable => {}
                Err(error) => return self.fail(&error),
            }
        }
    }

    pub fn fail(&self, error: &Error) {
        self.shares.lock().readers.iter().for_each(|reader| drop(reader.unbounded_send(Change::Fail(error.clone()))));
    }

    /// Tells the readers of partitions that have come or gone, and returns where all partitions end.
    pub async fn survey(self: &Arc<Self>) -> Result<Positions> {
        let (turn, catalog) = (self.surveying.clone().lock_owned().await, self.clone());
        let survey = move || {
            let _turn = turn;
            let known = catalog.shares.lock().known.clone();
            let found = catalog.ours(&catalog.find(&known)?);
            let new =
                catalog.readable(&lacking(&found, &known).iter().map(|(t, number, _)| (t, number, 0)).collect())?;
            let mut shares = catalog.shares.lock();
            for (topic, partition, _) in lacking(&known, &found).iter() {
                shares.tell(topic, partition, Change::Remove(topic.to_owned(), partition));
            }
            shares.start(&new);
            shares.known = found.clone();
            drop(shares);
            catalog.cluster.edge(&found, LATEST)
        };
        off_thread(survey).await
    }
}

/// The partitions of `these` that `those` lacks.
fn lacking(these: &Positions, those: &Positions) -> Positions {
    these.iter().filter(|(topic, partition, _)| those.get(topic, *partition).is_none()).collect()
}
