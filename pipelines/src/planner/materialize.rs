//! Whether a materialized view can be kept right from new rows alone, and its query if it cannot.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, Volatility};
use futures::FutureExt;
use swiftwater_engine::{Error, Result, RowKind, Source, Table};
use swiftwater_operators::from_datafusion;

use super::providers::{Input, Rows, reads_stream, table_provider};
use super::query::{FlowTerms, OutputMode, plan_query};
use super::spelling::Speller;
use super::walk::{any_part, for_each_node};

/// Why a flow of `plan` would not always leave the table that the query gives as a batch. Fails if the query is wrong.
pub fn obstacle_to_increments(session: &SessionState, plan: &LogicalPlan) -> Result<Option<String>> {
    let analyzed = session.analyzer().execute_and_check(plan.clone(), session.config_options(), |_, _| {});
    analyzed.map_err(from_datafusion)?;
    // A flow would not go back to the rows that it has joined.
    if let Some(table) = Input::all_in(plan).iter().find(|input| matches!(input.rows, Rows::Table(_))) {
        return Ok(Some(format!("the rows of `{}` may change", table.name)));
    }
    if let Some(function) = unsteady_function(plan) {
        return Ok(Some(format!("the value of {function}() changes")));
    }
    let terms = FlowTerms { mode: OutputMode::Update, state_ttl: None };
    let query = plan_query(session, plan.clone(), terms, Vec::new()).now_or_never().expect("planning reads nothing");
    Ok(match query.map(|query| query.sink_input().kind) {
        Ok(RowKind::Updates { key: None }) => Some("its columns do not hold the whole key of its groups".to_owned()),
        Ok(_) => None,
        Err(refusal) => Some(refusal.message().to_owned()),
    })
}

fn unsteady_function(plan: &LogicalPlan) -> Option<String> {
    let mut found = None;
    for_each_node(plan, &mut |node| {
        for expr in node.expressions() {
            any_part(&expr, |part| {
                if let Expr::ScalarFunction(call) = part
                    && call.func.signature().volatility != Volatility::Immutable
                {
                    found = Some(call.name().to_owned());
                }
                false
            });
        }
    });
    found
}

/// `plan` as a batch query, with each stream replaced by the table that `whole` gives for it.
pub fn over_whole_tables(
    plan: LogicalPlan,
    whole: impl Fn(&Arc<dyn Source>) -> Option<Arc<dyn Table>>,
) -> Result<LogicalPlan> {
    let mut obstacle = None;
    let plan = plan.transform_up_with_subqueries(|mut node| {
        match &mut node {
            LogicalPlan::TableScan(scan) => {
                if let Some(Input { name, rows: Rows::Stream(source) }) = Input::of(scan) {
                    match whole(&source) {
                        Some(table) => scan.source = provider_as_source(table_provider(name, table)),
                        None => obstacle = Some(format!("the stream `{name}` cannot be read again")),
                    }
                }
            }
            LogicalPlan::Extension(_) => {
                obstacle.get_or_insert_with(|| "watermarks and handlers run only on streams".to_owned());
            }
            _ => {}
        }
        Ok(Transformed::yes(node))
    });
    let plan = plan.data().map_err(from_datafusion)?;
    obstacle.map_or(Ok(plan), |obstacle| Err(Error::invalid(obstacle)))
}

/// A batch query for what `plan` gives before its first input. Only an aggregate with no groups gives anything.
pub fn over_no_rows(plan: LogicalPlan) -> Result<Option<LogicalPlan>> {
    let plan = plan.transform_down(|node| match node {
        LogicalPlan::Aggregate(mut aggregate) if aggregate.group_expr.is_empty() => {
            let nothing = EmptyRelation { produce_one_row: false, schema: aggregate.input.schema().clone() };
            aggregate.input = Arc::new(LogicalPlan::EmptyRelation(nothing));
            Ok(Transformed::yes(LogicalPlan::Aggregate(aggregate)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(Some(plan.data().map_err(from_datafusion)?).filter(|plan| !reads_stream(plan)))
}

/// Text that changes when the rows of `plan` would, and not with the layout of its SQL. Tables hold it.
pub fn definition(plan: &LogicalPlan) -> String {
    let mut text = String::new();
    for_each_node(plan, &mut |node| {
        let given: Vec<_> = node.inputs().iter().flat_map(|input| input.schema().columns()).collect();
        let spell = |expr: &Expr| Speller(&|column| name_among(&given, column)).spell(expr);
        let named = |expr: &Expr| match expr {
            Expr::Alias(alias) => format!("{} AS {}", spell(expr), alias.name),
            _ => spell(expr),
        };
        let (shown, details) = (node.display().to_string(), node.expressions().iter().map(named).collect::<Vec<_>>());
        text += &match node {
            LogicalPlan::TableScan(scan) => format!("{}\n", scan.table_name),
            _ => format!("{}: {}\n", shown.split(':').next().unwrap_or_default(), details.join(", ")),
        };
    });
    text
}

/// Columns of one name are told apart by their order, since their tables' aliases can be renamed or swapped.
fn name_among(given: &[Column], column: &Column) -> String {
    match given.iter().filter(|other| other.name == column.name).position(|other| other == column) {
        None | Some(0) => column.name.clone(),
        Some(earlier) => format!("{}#{}", column.name, earlier + 1),
    }
}
