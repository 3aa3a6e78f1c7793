//! What DataFusion's SQL planner finds when it looks a name up.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use datafusion::common::TableReference;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF};
use datafusion::sql::sqlparser::ast;
use swiftwater_operators::into_datafusion;

use super::{Relation, Session};
use crate::unknown::unknown_name;

pub struct Catalog<'a> {
    session: &'a Session,
    inline_views: bool,
}

impl<'a> Catalog<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, inline_views: true }
    }

    /// Leaves each view in the plan as a scan of a [`View`], so that its hidden columns can be told.
    pub fn with_closed_views(session: &'a Session) -> Self {
        Self { session, inline_views: false }
    }
}

pub struct View {
    pub relation: Relation,
    inline: bool,
}

impl TableSource for View {
    fn schema(&self) -> SchemaRef {
        self.relation.schema().inner().clone()
    }

    fn get_logical_plan(&self) -> Option<Cow<'_, LogicalPlan>> {
        self.inline.then_some(Cow::Borrowed(&self.relation.plan))
    }
}

impl ContextProvider for Catalog<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        let (name, views) = (name.to_string(), self.session.views.read());
        let unknown =
            || into_datafusion(unknown_name("source, table or view", &name, views.keys().map(String::as_str)));
        let relation = views.get(&name).cloned().ok_or_else(unknown)?;
        Ok(Arc::new(View { relation, inline: self.inline_views }))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.session.state.expr_planners()
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(SparkTypes))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let own = self.session.functions.read().get(&name.to_lowercase()).cloned();
        own.or_else(|| self.session.state.scalar_functions().get(name).cloned())
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.session.state.higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.session.state.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.session.state.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _names: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.session.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.session.functions.read().keys().chain(self.session.state.scalar_functions().keys()).cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.session.state.higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.session.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.session.state.window_functions().keys().cloned().collect()
    }
}

/// DataFusion knows bytes only as `BYTEA`.
#[derive(Debug)]
struct SparkTypes;

impl TypePlanner for SparkTypes {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        Ok(matches!(sql_type, ast::DataType::Binary(None)).then(|| Arc::new(Field::new("", DataType::Binary, true))))
    }
}
