//! Whether reading the same input again leaves a keyed table as it was.
//!
//! After a crash, a flow goes back to its checkpoint and writes some rows a second time. They may interleave
//! differently, and the clock has moved on.

use swiftwater_engine::{Delivery, SinkTerms};

use super::stream::Stream;

/// What the lowerings found.
#[derive(Default)]
pub struct Replay {
    doubts: Vec<String>,
    provisos: Vec<String>,
}

impl Replay {
    /// Completes "a replay may end at a different table, because ...".
    pub fn doubt(&mut self, reason: String) {
        add(&mut self.doubts, reason);
    }

    /// Completes "a replay ends at the same table, ...".
    pub fn proviso(&mut self, condition: String) {
        add(&mut self.provisos, condition);
    }

    pub fn verdict(&self, stream: &Stream, terms: &SinkTerms) -> Option<String> {
        let key = terms.key.as_ref()?;
        if terms.delivery == Delivery::ExactlyOnce {
            return Some("A replay never rewrites the table, because each epoch is committed once.".to_owned());
        }
        let (mut doubts, mut provisos) = (self.doubts.clone(), self.provisos.clone());
        let name = |column: usize| stream.schema.field(column).name();
        let updates = stream.updates.as_ref();
        if let Some(&column) = updates.and_then(|updates| key.iter().find(|&&column| !updates.steady[column])) {
            doubts.push(format!("the key holds `{}`, whose passing values depend on the order of rows", name(column)));
        }
        let groups = updates.and_then(|updates| updates.key.as_ref());
        if !groups.is_some_and(|groups| groups.iter().all(|column| key.contains(column))) {
            match terms.version_column {
                Some(version) => provisos.push(format!("provided that rows of one key differ in `{}`", name(version))),
                None if updates.is_some() => {
                    doubts.push("several groups may share a key, and the last one written wins".to_owned());
                }
                None => doubts.push(
                    "the last row of a key wins, rows of different partitions have no fixed order, and the sink has \
                     no version column"
                        .to_owned(),
                ),
            }
        }
        Some(match (&doubts[..], &provisos[..]) {
            ([], []) => "A replay ends at the same table.".to_owned(),
            ([], _) => format!("A replay ends at the same table, {}.", provisos.join(", and ")),
            _ => format!("A replay may end at a different table, because {}.", doubts.join(", and because ")),
        })
    }
}

fn add(findings: &mut Vec<String>, finding: String) {
    if !findings.contains(&finding) {
        findings.push(finding);
    }
}
