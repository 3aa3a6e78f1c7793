//! Whether reading the same input again leaves the target as it was.
//!
//! After a crash, a flow goes back to its checkpoint and writes some rows a second time. They may interleave
//! differently, and the clock has moved on.

use datafusion::logical_expr::{Expr, Volatility};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use swiftwater_engine::{Delivery, SinkTerms};
use swiftwater_operators::functions::is_clock;

use super::stream::Stream;
use super::walk::any_part;

/// Aggregates whose result is the same in any order of rows.
const ORDER_FREE: [&str; 11] = [
    "count",
    "min",
    "max",
    "median",
    "percentile_cont",
    "approx_distinct",
    "bit_and",
    "bit_or",
    "bit_xor",
    "bool_and",
    "bool_or",
];
/// How the names start of those for which that is so until floating-point numbers are rounded.
const ARITHMETIC: [&str; 7] = ["sum", "avg", "var", "stddev", "covar", "corr", "regr_"];

/// What the lowerings found.
#[derive(Default)]
pub struct Replay {
    doubts: Vec<String>,
    /// Each completes "a replay ends at the same table, ...".
    provisos: Vec<String>,
    /// A group can leave the result, and is then deleted from a keyed table.
    pub groups_leave: bool,
}

impl Replay {
    /// Completes "a replay may end at a different table, because ...".
    pub fn doubt(&mut self, reason: String) {
        add(&mut self.doubts, reason);
    }

    pub fn note_functions(&mut self, expr: &Expr) {
        any_part(expr, |part| {
            if let Expr::ScalarFunction(call) = part
                && call.func.signature().volatility != Volatility::Immutable
            {
                let habit = if is_clock(&call.func) { "reads the clock" } else { "may give another value each time" };
                self.doubt(format!("{}() {habit}", call.name()));
            }
            false
        });
    }

    pub fn note_aggregate(&mut self, aggregate: &AggregateFunctionExpr) {
        let name = aggregate.fun().name();
        let is_arithmetic = ARITHMETIC.iter().any(|family| name.starts_with(family));
        if is_arithmetic || ORDER_FREE.contains(&name) {
            if is_arithmetic && aggregate.field().data_type().is_floating() {
                add(&mut self.provisos, "apart from floating-point rounding".to_owned());
            }
        } else if aggregate.order_bys().is_empty() || aggregate.fun().supports_within_group_clause() {
            self.doubt(format!("{name}() depends on the order of rows"));
        } else {
            add(&mut self.provisos, format!("provided that no rows tie in the ORDER BY of {name}()"));
        }
    }

    pub fn verdict(&self, stream: &Stream, terms: &SinkTerms) -> String {
        if terms.delivery == Delivery::ExactlyOnce {
            return "A replay writes nothing twice, because each epoch is committed once.".to_owned();
        }
        let Some(key) = &terms.key else { return "A replay writes some rows twice.".to_owned() };
        let (mut doubts, mut provisos) = (self.doubts.clone(), self.provisos.clone());
        let name = |column: usize| stream.schema.field(column).name();
        let updates = stream.updates.as_ref();
        if let Some(&column) = key.iter().find(|&&column| !stream.habit(column).steady).filter(|_| updates.is_some()) {
            doubts.push(format!("the key holds `{}`, whose passing values depend on the order of rows", name(column)));
        }
        let groups = updates.and_then(|updates| updates.key.as_ref());
        let is_all_key = key.len() == stream.schema.fields().len() && !self.groups_leave;
        if let Some(version) = terms.version_column.filter(|&version| !stream.habit(version).steady) {
            // Otherwise the table keeps whichever passing row had the highest.
            provisos.push(format!("provided that `{}` never falls within a group", name(version)));
        }
        if !is_all_key && !groups.is_some_and(|groups| groups.iter().all(|column| key.contains(column))) {
            match terms.version_column {
                Some(_) if self.groups_leave => {
                    doubts
                        .push("several groups may share a key, and a deleted row leaves no version behind".to_owned());
                }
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
        match (&doubts[..], &provisos[..]) {
            ([], []) => "A replay ends at the same table.".to_owned(),
            ([], _) => format!("A replay ends at the same table, {}.", provisos.join(", and ")),
            _ => format!("A replay may end at a different table, because {}.", doubts.join(", and because ")),
        }
    }
}

fn add(findings: &mut Vec<String>, finding: String) {
    if !findings.contains(&finding) {
        findings.push(finding);
    }
}
