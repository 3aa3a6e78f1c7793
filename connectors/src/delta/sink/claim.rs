//! A flow's marker, and the run that owns it, as application transactions of the table.
//!
//! Only those outlast the log's expiry, and each holds one number, so a flow has several. A run takes over with a
//! commit that names it as the owner. Any commit of the run before it then conflicts.

use swiftwater_engine::{FlowContext, Marker, Result};
use uuid::Uuid;

use crate::delta::table::app_prefix;
use crate::delta::{Commit, Table};
use crate::sinks::taken_over;

const OWNER: [&str; 2] = ["owner", "owner-generation"];
const MARKER: [&str; 6] = ["flow-0", "flow-1", "run-0", "run-1", "generation", "epoch"];

pub(super) struct Claim(FlowContext);

impl Claim {
    pub fn new(flow: &FlowContext) -> Self {
        Self(flow.clone())
    }

    pub fn marker(&self, table: &Table) -> Option<Marker> {
        let [flow_0, flow_1, run_0, run_1, generation, epoch] = self.read(table, MARKER);
        let (flow_id, run_id) = (Uuid::from_u64_pair(flow_0?, flow_1?), Uuid::from_u64_pair(run_0?, run_1?));
        Some(Marker { flow_id, run_id, generation: generation?, epoch: epoch? })
    }

    /// The commit that makes this run the owner. It conflicts if the marker has moved.
    pub fn take(&self, table: &Table) -> Result<Commit> {
        // A restart has been the owner all along, unless a newer run has taken over, which then stays so.
        let [owner, _] = self.read(table, OWNER);
        if self.0.restarts > 0 && owner.is_some_and(|owner| owner != self.owner()[0]) {
            return Err(taken_over(&self.0));
        }
        Ok(Commit { marks: self.spell(OWNER, self.owner()).collect(), ..Commit::new("STREAMING START") })
    }

    /// What an epoch's commit carries. Fails if `table` shows another owner.
    pub fn marks(&self, table: &Table, marker: Marker) -> Result<Vec<(String, i64)>> {
        if self.read(table, OWNER) != self.owner().map(Some) {
            return Err(taken_over(&self.0));
        }
        let ((flow_0, flow_1), (run_0, run_1)) = (marker.flow_id.as_u64_pair(), marker.run_id.as_u64_pair());
        let numbers = [flow_0, flow_1, run_0, run_1, marker.generation, marker.epoch];
        Ok(self.spell(OWNER, self.owner()).chain(self.spell(MARKER, numbers)).collect())
    }

    fn owner(&self) -> [u64; 2] {
        [self.0.run_id.as_u64_pair().1, self.0.generation]
    }

    fn app_id(&self, part: &str) -> String {
        format!("{}{}/{part}", app_prefix(&self.0.pipeline), self.0.flow)
    }

    fn read<const N: usize>(&self, table: &Table, parts: [&str; N]) -> [Option<u64>; N] {
        parts.map(|part| table.txn_version(&self.app_id(part)).map(i64::cast_unsigned))
    }

    fn spell<const N: usize>(&self, parts: [&str; N], numbers: [u64; N]) -> impl Iterator<Item = (String, i64)> {
        parts.map(|part| self.app_id(part)).into_iter().zip(numbers.map(u64::cast_signed))
    }
}
