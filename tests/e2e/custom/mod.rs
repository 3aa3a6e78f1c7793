//! Formats by name, named connections, connectors of one's own and the suite that tests them.

mod bundled;
mod connections;
mod flawed_batches;
mod flawed_streams;
mod formats;
mod simple;

use swiftwater::conformance::Conformance;
use swiftwater::custom::*;
use swiftwater::prelude::*;

use crate::cli::assert_has;

const COLUMNS: &str = "id BIGINT, name STRING, ratio DOUBLE, is_new BOOLEAN, day DATE";

fn suite() -> Conformance {
    Conformance::new(COLUMNS).unwrap()
}

#[track_caller]
fn assert_breaks(outcome: Result<()>, rule: Option<&str>) {
    match rule {
        Some(rule) => assert_has(&outcome.expect_err(rule).to_string(), &format!("rule `{rule}` is broken")),
        None => outcome.unwrap(),
    }
}
