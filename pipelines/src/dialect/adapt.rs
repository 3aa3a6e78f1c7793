//! Rewrites a syntax tree so that DataFusion reads it as Spark would.

use std::mem;
use std::ops::ControlFlow;

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast::{
    CastKind, Cte, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Query, Select,
    SelectFlavor, SelectItem, SetExpr, Statement, TableFactor, TableWithJoins, Value, VisitMut, VisitorMut,
    WildcardAdditionalOptions, With,
};
use swiftwater_connectors::formats::to_strftime;
use swiftwater_engine::{Error, Result};

use super::catalog::Catalog;
use super::star::{self, Columns};
use super::{Session, ignored, parse, windows};

/// What `to_char` takes for a duration, in place of a pattern.
const DURATION_STYLES: [&str; 2] = ["pretty", "ISO8601"];

pub fn adapt(session: &Session, tree: &mut impl VisitMut) -> Result<()> {
    tree.visit(&mut Adapter { session, ctes: Vec::new(), open: Vec::new() }).break_value().map_or(Ok(()), Err)
}

struct Adapter<'a> {
    session: &'a Session,
    /// The `WITH` entries in scope, already adapted.
    ctes: Vec<Cte>,
    /// The `WITH` clause of each query being visited, set aside so that it is visited only once.
    open: Vec<Option<With>>,
}

impl VisitorMut for Adapter<'_> {
    type Break = Error;

    fn pre_visit_statement(&mut self, _: &mut Statement) -> ControlFlow<Error> {
        ControlFlow::Break(parse::only_queries())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        stop_at(ignored::refuse_in_query(query))?;
        let mut with = query.with.take();
        for cte in with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            cte.query.visit(self)?;
            self.ctes.push(cte.clone());
        }
        self.open.push(with);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        query.with = self.open.pop().flatten();
        self.ctes.truncate(self.ctes.len() - query.with.as_ref().map_or(0, |with| with.cte_tables.len()));
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        stop_at(self.adapt_select(select))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        stop_at(ignored::refuse_in_table(table))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        stop_at(adapt_expr(expr))
    }
}

fn stop_at(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl Adapter<'_> {
    fn adapt_select(&self, select: &mut Select) -> Result<()> {
        if select.into.is_some() {
            return Err(parse::only_queries());
        }
        ignored::refuse_in_select(select)?;
        // `FROM t` alone is short for `SELECT * FROM t`.
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.projection.push(SelectItem::Wildcard(WildcardAdditionalOptions::default()));
        } else if select.projection.is_empty() {
            return Err(Error::invalid("a SELECT needs at least one column"));
        }
        // A `FROM` that cannot be planned alone is wrong or refers to an outer query. DataFusion deals with both.
        if star::is_in(&select.projection)
            && let Some(columns) = self.columns_of(&select.from)
        {
            star::expand(&mut select.projection, &columns)?;
        }
        name_columns(&mut select.projection);
        windows::name_window(self.session, select);
        Ok(())
    }

    /// Plans `SELECT 1 FROM from` to learn what a `*` stands for.
    fn columns_of(&self, from: &[TableWithJoins]) -> Option<Columns> {
        let mut probe = parse::query("WITH w AS (SELECT 1) SELECT 1").ok().filter(|_| !from.is_empty())?;
        let SetExpr::Select(select) = &mut *probe.body else { return None };
        select.from = from.to_vec();
        probe.with.as_mut()?.cte_tables = self.ctes.clone();
        let catalog = Catalog::with_closed_views(self.session);
        match SqlToRel::new(&catalog).sql_statement_to_plan(Statement::Query(probe)).ok()? {
            LogicalPlan::Projection(projection) => Some(Columns::of_from_clause(&projection.input)),
            _ => None,
        }
    }
}

/// A cast column or a struct's field keeps its name, unless another column has it.
fn name_columns(items: &mut [SelectItem]) {
    let names: Vec<_> = items
        .iter()
        .map(|item| match item {
            SelectItem::UnnamedExpr(expr) => own_name(expr).cloned(),
            SelectItem::ExprWithAlias { alias, .. } => Some(alias.clone()),
            _ => None,
        })
        .collect();
    for (item, name) in items.iter_mut().zip(&names) {
        if let (SelectItem::UnnamedExpr(expr), Some(name)) = (&mut *item, name)
            && names.iter().flatten().filter(|other| other.value == name.value).count() == 1
        {
            *item = SelectItem::ExprWithAlias { expr: take(expr), alias: name.clone() };
        }
    }
}

fn own_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(names) => names.last(),
        Expr::Cast { expr, .. } | Expr::Nested(expr) => own_name(expr),
        _ => None,
    }
}

fn adapt_expr(expr: &mut Expr) -> Result<()> {
    match expr {
        Expr::Struct { values, .. } => name_fields(values),
        Expr::Function(function) => match function.name.to_string().to_lowercase().as_str() {
            "explode" => function.name = Ident::new("unnest").into(),
            "explode_outer" => function.name = Ident::new("unnest_outer").into(),
            "from_json" => flatten_options(function, 2)?,
            "to_json" => flatten_options(function, 1)?,
            "date_format" | "to_char" | "to_date" | "to_unixtime" => translate_patterns(function)?,
            name if name.starts_with("to_timestamp") => translate_patterns(function)?,
            // The one function that makes a string view out of a plain string.
            "md5" => {
                let (kind, data_type) = (CastKind::Cast, DataType::Text);
                *expr = Expr::Cast { kind, expr: Box::new(take(expr)), data_type, array: false, format: None };
            }
            _ => {}
        },
        _ => {}
    }
    Ok(())
}

/// `struct(a, b + 1)` has the fields `a` and `col2`.
fn name_fields(values: &mut [Expr]) {
    for (index, value) in values.iter_mut().enumerate().filter(|(_, value)| !matches!(value, Expr::Named { .. })) {
        let name = own_name(value).cloned().unwrap_or_else(|| Ident::new(format!("col{}", index + 1)));
        *value = Expr::Named { expr: Box::new(take(value)), name };
    }
}

/// Makes the entries of `map('mode', 'PERMISSIVE')` arguments of their own, since only those are known when planning.
fn flatten_options(function: &mut Function, position: usize) -> Result<()> {
    let FunctionArguments::List(list) = &mut function.args else { return Ok(()) };
    let entries = match list.args.get(position..).unwrap_or_default() {
        [] => return Ok(()),
        [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Function(map)))]
            if map.name.to_string().eq_ignore_ascii_case("map")
                && let FunctionArguments::List(entries) = &map.args =>
        {
            entries.args.clone()
        }
        _ => {
            return Err(Error::invalid(format!("the last argument of `{}` must be its options", function.name))
                .with_help("write them as `map('name', 'value')`"));
        }
    };
    list.args.splice(position.., entries);
    Ok(())
}

/// DataFusion knows only strftime's patterns, and would write `HH:mm` as it stands.
fn translate_patterns(function: &mut Function) -> Result<()> {
    let FunctionArguments::List(list) = &mut function.args else { return Ok(()) };
    for argument in list.args.iter_mut().skip(1) {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(constant))) = argument
            && let Value::SingleQuotedString(pattern) = &mut constant.value
            && !DURATION_STYLES.contains(&pattern.as_str())
        {
            *pattern = to_strftime(pattern).map_err(|error| error.context(format!("in `{}`", function.name)))?;
        }
    }
    Ok(())
}

fn take(expr: &mut Expr) -> Expr {
    mem::replace(expr, Expr::value(Value::Null))
}
