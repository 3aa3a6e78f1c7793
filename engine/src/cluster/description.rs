//! A cluster's plan in words: for its user, and for its copies to compare.

use std::sync::Arc;

use arrow::datatypes::Field;
use uuid::Uuid;

use super::ClusterFlow;
use super::parts::{Part, Sending};
use crate::Result;

impl ClusterFlow {
    /// Finds what would stop a copy from joining, and writes nothing. Returns the plan as text.
    pub async fn check(&self) -> Result<String> {
        let (shares, topics) = match self.examine().await? {
            Some(founded) => (founded.shares, founded.topics),
            None => (self.first_shares().await?, self.topics(Uuid::nil())),
        };
        if !self.whole.full_refresh {
            self.check_for_rivals(&topics).await?;
        }
        let mut lines = vec![self.whole.explain(), format!("  checkpoints in {}", self.root)];
        lines.push(format!("  cluster of {shares} shares, so up to {shares} copies have work"));
        for (number, part) in (1..).zip(&self.parts) {
            let output = match &part.sending {
                None => "writes to the sink".to_owned(),
                Some(sending) => match (sending.shuffle.name(), &sending.doubt) {
                    (shuffle, None) => format!("sends each row to {shuffle} at once"),
                    (shuffle, Some(doubt)) => format!("sends to {shuffle} once an epoch, because {doubt}"),
                },
            };
            lines.push(format!("    part {number} reads {}, and {output}", source_names(part)));
        }
        Ok(lines.join("\n"))
    }

    /// All that the copies must agree on to understand each other's rows and checkpoints, in words.
    pub(super) fn shape(&self) -> Vec<String> {
        let describe = |(number, part): (usize, &Part)| {
            let mut words = format!("part {number} reads {}", source_names(part));
            for (_, state) in part.stage.states() {
                words += &format!(", keeps {} ({})", state.name, state.schema);
            }
            if let Some(Sending { shuffle, is_ordered, .. }) = part.sending.as_deref() {
                let column = |field: &Arc<Field>| format!("{} {}", field.name(), field.data_type());
                let columns: Vec<_> = shuffle.schema.fields().iter().map(column).collect();
                words += &format!(", sends ({}) by columns {:?}", columns.join(", "), shuffle.key);
                words += if *is_ordered { " in the source's order" } else { "" };
            }
            words
        };
        let names = format!("flow {} of pipeline {}", self.whole.name, self.whole.pipeline);
        let sources = self.whole.stage.sources();
        let reads = sources.filter_map(|(name, source)| Some(format!("{name} is {}", source.bus()?.subscription())));
        std::iter::once(names).chain((1..).zip(&self.parts).map(describe)).chain(reads).collect()
    }
}

fn source_names(part: &Part) -> String {
    part.stage.sources().map(|(name, _)| name).collect::<Vec<_>>().join(" and ")
}
