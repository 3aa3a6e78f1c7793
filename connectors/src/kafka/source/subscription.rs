//! Which partitions a source reads.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use regex::Regex;
use swiftwater_engine::cluster::TOPIC_PREFIX;
use swiftwater_engine::{Error, Positions, Result};

use crate::OptionReader;
use crate::kafka::cluster::{Cluster, EARLIEST, Topics, topic_name};

/// Kafka's own, which no pattern is meant to match.
const INTERNAL_TOPICS: [&str; 3] = ["__consumer_offsets", "__transaction_state", "__share_group_state"];

pub enum Subscription {
    Topics(BTreeSet<String>),
    Pattern { written: String, whole_name: Regex },
    Partitions(BTreeMap<String, BTreeSet<u32>>),
}

impl Subscription {
    pub fn read(options: &mut OptionReader) -> Self {
        let mut count = 0;
        let mut read = |name, parse: fn(&str) -> Result<Self>| {
            options.parsed(name, |text| {
                count += 1;
                parse(text)
            })
        };
        let given = [
            read("subscribe", Self::topics),
            read("subscribePattern", Self::pattern),
            read("assign", Self::partitions),
        ];
        if count != 1 {
            options.fail(Error::invalid("exactly one of `subscribe`, `subscribePattern` and `assign` is required"));
        }
        given.into_iter().flatten().next().unwrap_or(Self::Topics(BTreeSet::new()))
    }

    fn topics(text: &str) -> Result<Self> {
        let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
        let topics: BTreeSet<_> = names.map(topic_name).collect::<Result<_>>()?;
        if topics.is_empty() { Err(Error::invalid("it names no topic")) } else { Ok(Self::Topics(topics)) }
    }

    fn pattern(text: &str) -> Result<Self> {
        let whole_name = Regex::new(text).and_then(|_| Regex::new(&format!("^(?:{text})$"))).map_err(Error::invalid)?;
        Ok(Self::Pattern { written: text.to_owned(), whole_name })
    }

    fn partitions(text: &str) -> Result<Self> {
        let mistake =
            |cause: &dyn fmt::Display| Error::invalid(cause).with_help(r#"write JSON such as {"orders":[0,1]}"#);
        let topics: BTreeMap<String, BTreeSet<u32>> = serde_json::from_str(text).map_err(|cause| mistake(&cause))?;
        if topics.is_empty() || topics.values().any(BTreeSet::is_empty) {
            return Err(mistake(&"it has to name at least one partition of each topic"));
        }
        topics.keys().try_for_each(|name| topic_name(name).map(drop))?;
        Ok(Self::Partitions(topics))
    }

    pub fn only_topic(&self) -> Option<&str> {
        match self {
            Self::Topics(topics) if topics.len() == 1 => topics.first().map(String::as_str),
            Self::Partitions(topics) if topics.len() == 1 => topics.keys().next().map(String::as_str),
            _ => None,
        }
    }

    fn covers(&self, topic: &str, partition: i32) -> bool {
        match self {
            Self::Topics(topics) => topics.contains(topic),
            Self::Pattern { whole_name, .. } => {
                whole_name.is_match(topic) && !INTERNAL_TOPICS.contains(&topic) && !topic.starts_with(TOPIC_PREFIX)
            }
            Self::Partitions(topics) => topics.get(topic).is_some_and(|numbers| numbers.contains(&(partition as u32))),
        }
    }

    /// Those of a checkpoint's positions that are still read. If none is, the checkpoint is of another stream.
    pub fn narrow(&self, saved: &Positions) -> Result<Positions> {
        let (kept, dropped): (Vec<_>, Vec<_>) =
            saved.iter().partition(|(topic, number, _)| self.covers(topic, *number));
        if let Some((topic, number, _)) = dropped.first() {
            let change = format!("the checkpoint is of partition {number} of `{topic}`, but the source is now {self}");
            if kept.is_empty() {
                return Err(Error::checkpoint(change).with_help(
                    "undo the change, or start again with `--full-refresh`; \
                     to keep the flow's state, read both the old and the new for one run",
                ));
            }
            tracing::warn!("{change}; what is left out will be read from its start if it is added again");
        }
        Ok(kept.into_iter().collect())
    }

    /// The partitions that exist now, each at [`EARLIEST`]. Gives the `expected` ones a moment to show. Blocks.
    pub fn find(&self, cluster: &Cluster, expected: &Positions) -> Result<Positions> {
        let names: Option<Vec<_>> = match self {
            Self::Topics(topics) => Some(topics.iter().cloned().collect()),
            Self::Pattern { .. } => None,
            Self::Partitions(topics) => Some(topics.keys().cloned().collect()),
        };
        let complete = |topics: &Topics| {
            expected
                .iter()
                .all(|(topic, number, _)| topics.get(topic).is_some_and(|count| (number as u32) < count.get()))
        };
        let topics = cluster.topics_once_settled(names.as_deref(), complete)?;
        let all = topics.iter().flat_map(|(topic, count)| (0..count.get()).map(move |number| (topic, number as i32)));
        Ok(all
            .filter(|(topic, number)| self.covers(topic, *number))
            .map(|(topic, number)| (topic, number, EARLIEST))
            .collect())
    }

    /// Like [`Subscription::find`], but fails unless all that was named exists. Blocks.
    pub fn require(&self, cluster: &Cluster) -> Result<Positions> {
        let found = self.find(cluster, &self.named().1)?;
        self.require_among(&found, cluster)?;
        Ok(found)
    }

    pub fn require_among(&self, found: &Positions, cluster: &Cluster) -> Result<()> {
        let (option, named) = self.named();
        let Some((topic, number, _)) = named.iter().find(|(topic, number, _)| found.get(topic, *number).is_none())
        else {
            return Ok(());
        };
        let error = match cluster.topics(Some(&[topic.to_owned()]))?.get(topic) {
            Some(count) => Error::external(format!("topic `{topic}` has no partition {number}"))
                .with_help(format!("its partitions are 0 to {}", count.get() - 1)),
            None => cluster.missing_topic(topic),
        };
        Err(error.for_option(option))
    }

    /// The option, and the partitions that it takes for granted.
    fn named(&self) -> (&'static str, Positions) {
        match self {
            Self::Topics(topics) => ("subscribe", topics.iter().map(|topic| (topic, 0, EARLIEST)).collect()),
            Self::Pattern { .. } => ("subscribePattern", Positions::default()),
            Self::Partitions(topics) => {
                let each = topics.iter().flat_map(|(topic, all)| all.iter().map(move |&n| (topic, n as i32, EARLIEST)));
                ("assign", each.collect())
            }
        }
    }
}

impl fmt::Display for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, names): (_, Vec<_>) = match self {
            Self::Topics(topics) => {
                (if topics.len() == 1 { "topic" } else { "topics" }, topics.iter().cloned().collect())
            }
            Self::Pattern { written, .. } => ("topics matching", vec![format!("`{written}`")]),
            Self::Partitions(topics) => {
                ("partitions", topics.iter().map(|(name, all)| format!("{name} {all:?}")).collect())
            }
        };
        write!(f, "{kind} {}", names.join(", "))
    }
}
