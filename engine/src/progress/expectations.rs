//! How many rows have met each of a flow's expectations.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExpectationProgress {
    pub name: String,
    pub passed_records: u64,
    pub failed_records: u64,
}

/// The rows that passed and failed since the last report. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct ExpectationCounts(Arc<Mutex<BTreeMap<Arc<str>, [u64; 2]>>>);

impl ExpectationCounts {
    /// Takes a lock: call it once a batch.
    pub fn add(&self, name: &Arc<str>, passed: usize, failed: usize) {
        let mut all = self.0.lock();
        let counts = all.entry(name.clone()).or_default();
        *counts = [counts[0] + passed as u64, counts[1] + failed as u64];
    }

    /// Also warns of the failures, so that there is one line a period however many rows fail.
    pub(crate) fn take(&self, flow: &str) -> Vec<ExpectationProgress> {
        let counts = std::mem::take(&mut *self.0.lock());
        let report = |(name, [passed_records, failed_records]): (Arc<str>, [u64; 2])| {
            if failed_records > 0 {
                let tested = passed_records + failed_records;
                tracing::warn!("{flow}: {failed_records} of {tested} rows failed expectation `{name}`");
            }
            ExpectationProgress { name: name.to_string(), passed_records, failed_records }
        };
        counts.into_iter().map(report).collect()
    }
}
