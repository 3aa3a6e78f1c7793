//! What a checkpoint notes of a table, to tell later whether its values have changed in a way that is not in the log.

use std::collections::BTreeMap;

use swiftwater_engine::Positions;

use crate::postgres::changes::catalog::Description;

const FILE: &str = "file";

pub fn note(table: &Description, positions: &mut Positions) {
    positions.set_note(FILE, file_of(table));
    for (column, transaction) in table.alterations() {
        positions.set_note(&format!("number of {}", column.name), column.number.into());
        positions.set_note(&format!("alteration of {}", column.name), transaction.parse().unwrap_or(0));
    }
}

/// By the rule of [`Description::follows_from`], for the columns that were read then and are read now.
pub fn still_hold(saved: &Positions, table: &Description) -> bool {
    let mut now = Positions::default();
    note(table, &mut now);
    let then: BTreeMap<_, _> = saved.notes().collect();
    let differs = |kind: &str| {
        now.notes().any(|(name, value)| name.starts_with(kind) && then.get(name).is_some_and(|then| *then != value))
    };
    let is_rewritten = differs(FILE) && differs("alteration of ");
    !is_rewritten && !differs("number of ")
}

fn file_of(table: &Description) -> i64 {
    table.parts.first().map_or(0, |part| part.file.into())
}
