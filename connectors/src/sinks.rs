//! The options and the failures that several sinks share.

use swiftwater_engine::{Delivery, Error, FlowContext, Result, RowKind};

use crate::OptionReader;

pub fn read_upsert_key(options: &mut OptionReader) -> Option<Vec<String>> {
    let key = options.list("upsertkey");
    if key.as_ref().is_some_and(Vec::is_empty) {
        options.fail(Error::invalid("option `upsertkey` names no column").for_option("upsertkey"));
    }
    key
}

pub fn read_delivery(options: &mut OptionReader) -> Option<Delivery> {
    options.choice("delivery", &[("at_least_once", Delivery::AtLeastOnce), ("exactly_once", Delivery::ExactlyOnce)])
}

pub fn choose_delivery(chosen: Option<Delivery>, kind: &RowKind, usual: Delivery) -> Result<Delivery> {
    match (chosen, kind) {
        (Some(Delivery::ExactlyOnce), RowKind::DeadLetters) => {
            let error = Error::invalid("dead letters are always delivered at least once").for_option("delivery");
            Err(error.with_help("remove `delivery` from this sink"))
        }
        (_, RowKind::DeadLetters) => Ok(Delivery::AtLeastOnce),
        (chosen, _) => Ok(chosen.unwrap_or(usual)),
    }
}

pub fn taken_over(flow: &FlowContext) -> Error {
    Error::checkpoint(format!("another run of flow `{}` has taken its sink over", flow.flow))
        .with_help("run one copy of a flow at a time; this one has stopped, and wrote nothing twice")
}
