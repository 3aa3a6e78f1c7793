//! What keeps a flow from running in a cluster.

use crate::state::KEY_GROUPS;
use crate::{Dataflow, Error, Trigger};

pub fn obstacles(flow: &Dataflow, shares: Option<usize>) -> Vec<Error> {
    let mut errors = Vec::new();
    for (name, source) in flow.stage.sources().filter(|(_, source)| source.bus().is_none()) {
        let error = Error::invalid(format!("copies cannot share source `{name}`, which is {}", source.describe()));
        errors.push(error.with_help("a cluster reads Kafka only"));
    }
    for sink in std::iter::once(&flow.sink).chain(&flow.dead_letters).filter(|sink| !sink.is_shareable()) {
        let error = Error::invalid(format!("copies cannot share the sink {}", sink.describe()));
        errors.push(error.with_help("a cluster writes to Kafka and Postgres only").for_option("target"));
    }
    if !matches!(flow.trigger, Trigger::RealTime(_)) {
        let error = Error::invalid(format!("its trigger is {}, and copies have no batches in common", flow.trigger));
        errors.push(error.with_help("use the RealTime trigger").for_option("trigger"));
    }
    if flow.storage.is_none() {
        let error = Error::invalid("it has no `storage`, through which a task passes from one copy to the next");
        errors.push(
            error.with_help("set it to an object store, or to a folder that all copies see").for_option("storage"),
        );
    }
    if let Some(shares) = shares.filter(|shares| !(1..=KEY_GROUPS).contains(shares)) {
        errors.push(Error::invalid(format!("it can have 1 to {KEY_GROUPS} shares, not {shares}")).for_option("shares"));
    }
    errors
}
