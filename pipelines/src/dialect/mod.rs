//! Swiftwater's SQL: DataFusion's, with the habits that Spark's users bring.
//!
//! Text is parsed within [`limits`], adapted while it is still a syntax tree ([`adapt`], [`star`]), and only
//! then handed to DataFusion, which looks names up in a [`Catalog`]. So what comes out is an ordinary logical plan.

mod adapt;
mod catalog;
mod errors;
mod ignored;
pub mod json;
mod limits;
mod names;
mod parse;
mod relation;
mod star;
mod windows;

use std::collections::BTreeMap;
use std::sync::Arc;

use catalog::Catalog;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan, ScalarUDF};
use datafusion::prelude::SessionConfig;
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::{SelectItem, Statement};
pub use errors::{explain, shorten, unknown_column};
pub use names::names_read;
use parking_lot::RwLock;
pub use relation::Relation;
use swiftwater_engine::{Error, Result};
use swiftwater_operators::functions::TimeFunction;

use crate::planner;
use crate::stack::on_large_stack;

/// The views and functions that a pipeline's SQL can name.
pub struct Session {
    state: SessionState,
    views: RwLock<BTreeMap<String, Relation>>,
    /// By name in lower case, which is how SQL asks for them.
    functions: RwLock<BTreeMap<String, Arc<ScalarUDF>>>,
}

/// One output column of a piece of SQL.
pub struct Item {
    pub expr: Expr,
    pub alias: Option<String>,
    /// The name to use when there is no better one.
    pub text: String,
}

impl Session {
    pub fn new() -> Self {
        let mut config = SessionConfig::new();
        let parser = &mut config.options_mut().sql_parser;
        parser.enable_ident_normalization = false;
        parser.collect_spans = true;
        let state = planner::configure(SessionStateBuilder::new().with_config(config).with_default_features()).build();
        let functions =
            [json::from_json_udf(), json::to_json_udf()].into_iter().chain(TimeFunction::ALL.map(TimeFunction::udf));
        let functions = functions.map(|udf| (udf.name().to_owned(), udf));
        Self { state, views: RwLock::default(), functions: RwLock::new(functions.collect()) }
    }

    pub fn state(&self) -> &SessionState {
        &self.state
    }

    pub fn add_view(&self, name: &str, relation: Relation) -> Result<()> {
        add(&self.views, "view", name.to_owned(), relation)
    }

    pub fn change_view(&self, name: &str, change: impl FnOnce(Relation) -> Result<Relation>) -> Result<()> {
        let view = self.views.read().get(name).cloned();
        let changed = change(view.ok_or_else(|| Error::internal(format!("there is no view named `{name}`")))?)?;
        self.views.write().insert(name.to_owned(), changed);
        Ok(())
    }

    pub fn add_function(&self, function: Arc<ScalarUDF>) -> Result<()> {
        add(&self.functions, "function", function.name().to_lowercase(), function)
    }

    /// Plans one query over the views.
    pub fn query(&self, sql: &str) -> Result<LogicalPlan> {
        on_large_stack(|| {
            let mut query = parse::query(sql)?;
            adapt::adapt(self, &mut query)?;
            SqlToRel::new(&Catalog::new(self)).sql_statement_to_plan(Statement::Query(query)).map_err(explain)
        })
    }

    /// Plans one entry of a select list over `input`. A `*` gives many items.
    pub fn items(&self, sql: &str, input: &Relation) -> Result<Vec<Item>> {
        on_large_stack(|| self.plan_items(sql, input))
    }

    fn plan_items(&self, sql: &str, input: &Relation) -> Result<Vec<Item>> {
        let mut items = vec![parse::select_item(sql)?];
        adapt::adapt(self, &mut items)?;
        star::expand(&mut items, &star::Columns::of(input))?;

        let catalog = Catalog::new(self);
        let plan = |item| {
            let (expr, alias) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, None),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.value)),
                other => return Err(Error::invalid(format!("`{other}` is not supported"))),
            };
            let expr = SqlToRel::new(&catalog).sql_to_expr(expr, input.schema(), &mut PlannerContext::new());
            Ok(Item { expr: expr.map_err(explain)?, alias, text: sql.trim().to_owned() })
        };
        items.into_iter().map(plan).collect()
    }
}

fn add<T>(known: &RwLock<BTreeMap<String, T>>, what: &str, name: String, value: T) -> Result<()> {
    let mut known = known.write();
    if name.is_empty() {
        return Err(Error::invalid(format!("a {what} needs a name")));
    }
    if known.contains_key(&name) {
        return Err(Error::invalid(format!("there is already a {what} named `{name}`")));
    }
    known.insert(name, value);
    Ok(())
}
