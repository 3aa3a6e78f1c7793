//! Expressions as users give them, and the names that their results get.

use datafusion::common::{Column, ExprSchema};
use datafusion::logical_expr::expr_rewriter::normalize_col_with_schemas_and_ambiguity_check;
use datafusion::logical_expr::{Cast, Expr, TryCast, lit};
use swiftwater_engine::{Error, Result};
use swiftwater_operators::functions::TimeFunction;

use crate::dialect::{Item, Relation, Session, explain, json, shorten};

/// SQL text, or a DataFusion [`Expr`]. Text that is exactly a column's name is that column, whatever it contains.
#[derive(Clone, Debug)]
pub enum Expression {
    Sql(String),
    Expr(Box<Expr>),
}

/// A column, as `name` or `alias.name`. Unlike DataFusion's `col`, it keeps letter case.
pub fn col(name: &str) -> Expr {
    Expr::Column(Column::from_qualified_name_ignore_case(name))
}

/// The struct that JSON `text` holds. `schema` is like `id BIGINT, tags ARRAY<STRING>`.
pub fn from_json(text: Expr, schema: &str) -> Expr {
    json::from_json_udf().call(vec![text, lit(schema)])
}

/// A struct, array or map as JSON text.
pub fn to_json(value: Expr) -> Expr {
    json::to_json_udf().call(vec![value])
}

/// An expression whose columns have been found, and the name of its result.
pub(super) struct Named {
    pub expr: Expr,
    pub name: String,
}

impl Named {
    pub fn into_aliased(self) -> Expr {
        match self.expr {
            Expr::Column(column) if column.name == self.name => Expr::Column(column),
            other => other.alias(self.name),
        }
    }
}

impl From<Column> for Named {
    fn from(column: Column) -> Self {
        Self { name: column.name.clone(), expr: Expr::Column(column) }
    }
}

/// Where expressions find their names.
pub(super) struct Scope<'a> {
    pub session: &'a Session,
    pub input: &'a Relation,
}

impl Scope<'_> {
    /// Reports the mistakes in all of `expressions` together.
    pub fn list(&self, expressions: impl IntoIterator<Item = impl Into<Expression>>) -> Result<Vec<Named>> {
        let (mut found, mut errors) = (Vec::new(), Vec::new());
        for expression in expressions {
            match self.items(expression.into()) {
                Ok(items) => found.extend(items.into_iter().map(name)),
                Err(error) => errors.push(error),
            }
        }
        Error::all(errors).map(|()| found)
    }

    /// For a place that takes one value and no name.
    pub fn single(&self, expression: impl Into<Expression>) -> Result<Expr> {
        match <[Item; 1]>::try_from(self.items(expression.into())?) {
            Ok([Item { expr, alias: None, .. }]) => Ok(expr),
            Ok([Item { alias: Some(alias), text, .. }]) => {
                Err(Error::invalid(format!("in `{text}`: expected only an expression, found the alias `{alias}`")))
            }
            Err(_) => Err(Error::invalid("expected one expression, found `*`")),
        }
    }

    pub fn column(&self, name: &str) -> Result<Column> {
        match self.single(name)? {
            Expr::Column(column) => Ok(column),
            _ => Err(Error::invalid(format!("`{name}` is not the name of a column"))),
        }
    }

    fn items(&self, expression: Expression) -> Result<Vec<Item>> {
        let expr = match expression {
            Expression::Expr(expr) => *expr,
            Expression::Sql(name) if self.input.schema().has_column_with_unqualified_name(&name) => {
                Expr::Column(Column::from_name(name))
            }
            Expression::Sql(sql) => {
                let items = self.session.items(&sql, self.input);
                let items = items.and_then(|items| items.into_iter().map(|item| self.resolve(item)).collect());
                return items.map_err(|error| error.context(format!("in `{}`", shorten(&sql, 80))));
            }
        };
        let (expr, alias) = match expr {
            Expr::Alias(alias) => (*alias.expr, Some(alias.name)),
            other => (other, None),
        };
        let text = expr.schema_name().to_string();
        Ok(vec![self.resolve(Item { expr, alias, text })?])
    }

    /// Qualifies each column, and drops the aliases that DataFusion adds on its own.
    fn resolve(&self, item: Item) -> Result<Item> {
        let schema = self.input.schema();
        let expr = normalize_col_with_schemas_and_ambiguity_check(item.expr, &[&[schema]], &[]).map_err(explain)?;
        for column in expr.column_refs() {
            schema.field_from_column(column).map_err(explain)?;
        }
        Ok(Item { expr: expr.unalias_nested().data, ..item })
    }
}

fn name(Item { expr, alias, text }: Item) -> Named {
    Named { name: alias.or_else(|| own_name(&expr)).unwrap_or(text), expr }
}

/// A cast column or a struct's field keeps its name, and a window is named after its function.
fn own_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Column(column) => Some(column.name.clone()),
        Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => own_name(expr),
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            Some(call.args.last()?.as_literal()?.try_as_str()??.to_owned())
        }
        _ => TimeFunction::called_by(expr).map(|(function, _)| function.name().to_owned()),
    }
}

impl From<&str> for Expression {
    fn from(sql: &str) -> Self {
        Self::Sql(sql.to_owned())
    }
}

impl From<String> for Expression {
    fn from(sql: String) -> Self {
        Self::Sql(sql)
    }
}

impl From<&String> for Expression {
    fn from(sql: &String) -> Self {
        Self::Sql(sql.clone())
    }
}

impl From<Expr> for Expression {
    fn from(expr: Expr) -> Self {
        Self::Expr(Box::new(expr))
    }
}
