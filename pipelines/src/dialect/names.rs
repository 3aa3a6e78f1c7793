//! What a query reads, before it can be planned.

use datafusion::sql::parser::Statement;
use datafusion::sql::resolve::resolve_table_references;
use datafusion::sql::sqlparser::ast;

use super::{explain, parse};
use crate::stack::on_large_stack;

/// The sources, tables and views that `sql` names. A query with a mistake in its syntax names none.
pub fn names_read(sql: &str) -> Vec<String> {
    let names = on_large_stack(|| {
        let statement = Statement::Statement(Box::new(ast::Statement::Query(parse::query(sql)?)));
        resolve_table_references(&statement, false).map_err(explain)
    });
    names.iter().flat_map(|(tables, _)| tables).map(ToString::to_string).collect()
}
