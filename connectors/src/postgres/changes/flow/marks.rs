//! What a checkpoint notes of a table, to tell later whether its values have changed in a way that is not in the log.

use std::collections::BTreeMap;

use swiftwater_engine::Positions;

use crate::postgres::changes::catalog::{Description, Part};

const FILE: &str = "file";

pub fn note(table: &Description, positions: &mut Positions) {
    table.parts.iter().for_each(|part| positions.set_note(&file_note(table, part), part.file.into()));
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
    let files = then.keys().filter(|name| name.starts_with(FILE)).count();
    let has_every_part = files == table.parts.iter().filter(|part| knows(saved, table, part)).count();
    has_every_part && !is_rewritten && !differs("number of ")
}

/// Whether the table had this part when `saved` was noted.
pub fn knows(saved: &Positions, table: &Description, part: &Part) -> bool {
    let wanted = file_note(table, part);
    saved.notes().any(|(name, _)| name == wanted)
}

fn file_note(table: &Description, part: &Part) -> String {
    if table.is_partitioned { format!("{FILE} of {}", part.oid) } else { FILE.to_owned() }
}
