//! The product's named steps of recovery, checkpoint and commit.

use std::fmt;

use super::setup::Needs;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    pub name: &'static str,
    pub needs: Needs,
    /// Only a process that starts is sure to come by.
    pub is_at_start: bool,
}

/// The one step at which a process does not own the checkpoint yet.
pub const MANIFEST_READ: Step = at_start("recovery.manifest_read", Needs::Nothing);
pub const CLAIMED: Step = at_start("recovery.claimed", Needs::Nothing);
pub const STARTED: Step = at_start("recovery.finished", Needs::Nothing);
pub const PENDING: Step = running("checkpoint.pending", Needs::Transactions);
pub const MARKER_SENT: Step = running("kafka.marker_sent", Needs::KafkaTransactions);
pub const SINK_COMMITTED: Step = running("checkpoint.sink_committed", Needs::Transactions);
pub const COMMITTED: Step = running("checkpoint.committed", Needs::Nothing);

pub const STEPS: [Step; 25] = [
    MANIFEST_READ,
    CLAIMED,
    at_start("kafka.before_fence", Needs::KafkaTransactions),
    at_start("kafka.fenced", Needs::KafkaTransactions),
    at_start("postgres.marker_locked", Needs::PostgresTransactions),
    at_start("recovery.sink_settled", Needs::Nothing),
    at_start("recovery.restored", Needs::Nothing),
    STARTED,
    running("postgres.rows_written", Needs::Postgres),
    running("kafka.aborted", Needs::KafkaTransactions),
    running("checkpoint.barrier_sent", Needs::Nothing),
    running("checkpoint.gathered", Needs::Nothing),
    running("checkpoint.state_saved", Needs::Nothing),
    PENDING,
    MARKER_SENT,
    running("postgres.marker_written", Needs::PostgresTransactions),
    SINK_COMMITTED,
    COMMITTED,
    running("folder.file_begun", Needs::Disk),
    running("folder.files_synced", Needs::Disk),
    running("folder.file_linked", Needs::Disk),
    running("manifest.created", Needs::Nothing),
    running("manifest.before_cleanup", Needs::Nothing),
    running("compaction.merged", Needs::Nothing),
    running("compaction.written", Needs::Nothing),
];

const fn at_start(name: &'static str, needs: Needs) -> Step {
    Step { name, needs, is_at_start: true }
}

const fn running(name: &'static str, needs: Needs) -> Step {
    Step { name, needs, is_at_start: false }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
