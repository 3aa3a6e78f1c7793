//! Clauses that the parser accepts and DataFusion then skips, which would quietly give another query's answer.

use datafusion::sql::sqlparser::ast::{GroupByExpr, Query, Select, TableFactor};
use swiftwater_engine::{Error, Result};

pub fn refuse_in_query(query: &Query) -> Result<()> {
    refuse([
        ("FOR", !query.locks.is_empty() || query.for_clause.is_some()),
        ("SETTINGS", query.settings.is_some()),
        ("FORMAT", query.format_clause.is_some()),
    ])
}

pub fn refuse_in_select(select: &Select) -> Result<()> {
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
    refuse([
        ("PREWHERE", select.prewhere.is_some()),
        ("CONNECT BY", !select.connect_by.is_empty()),
        ("EXCLUDE anywhere but after `*`", select.exclude.is_some()),
        ("GROUPING SETS or `WITH` after GROUP BY", !modifiers.is_empty()),
    ])
}

pub fn refuse_in_table(table: &TableFactor) -> Result<()> {
    match table {
        TableFactor::Table { sample, partitions, version, with_ordinality, .. } => refuse([
            ("TABLESAMPLE", sample.is_some()),
            ("PARTITION", !partitions.is_empty()),
            ("AS OF", version.is_some()),
            ("WITH ORDINALITY", *with_ordinality),
        ]),
        TableFactor::Derived { sample, .. } => refuse([("TABLESAMPLE", sample.is_some())]),
        _ => Ok(()),
    }
}

fn refuse<const N: usize>(clauses: [(&str, bool); N]) -> Result<()> {
    let present = clauses.into_iter().filter(|&(_, is_present)| is_present);
    Error::all(present.map(|(clause, _)| Error::invalid(format!("not supported: {clause}"))))
}
