//! Spells out `*`, `alias.*`, `a_struct.*` and `struct(*)`, because DataFusion's `*` would take in hidden columns.

use std::any::Any;
use std::mem;
use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, ObjectName, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
    visit_expressions, visit_expressions_mut,
};
use swiftwater_connectors::suggest;
use swiftwater_engine::{Error, Result};

use super::catalog::View;
use super::{Relation, unknown_column};

/// The name that stands in for the star of `struct(*)`, which the parser does not know.
pub const STAR: &str = "*";

/// What a select list can see.
pub struct Columns {
    schema: DFSchema,
    roles: Vec<Role>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Visible,
    /// The second copy of a column in `USING`, which is in `alias.*` but not in `*`.
    Repeated,
    Hidden,
}

/// The names that lead to a column, or to a field inside one.
type Path = Vec<String>;

impl Columns {
    pub fn of(relation: &Relation) -> Self {
        Self { schema: relation.schema().clone(), roles: roles_in(relation) }
    }

    /// `plan` comes from a catalog with closed views.
    pub fn of_from_clause(plan: &LogicalPlan) -> Self {
        Self { schema: plan.schema().as_ref().clone(), roles: roles_in_from_clause(plan) }
    }

    fn paths(&self, wanted: impl Fn(&Column, Role) -> bool) -> Vec<Path> {
        let columns = self.schema.columns().into_iter().zip(&self.roles);
        columns.filter(|(column, role)| wanted(column, **role)).map(|(column, _)| path_of(column)).collect()
    }

    fn all(&self) -> Vec<Path> {
        self.paths(|_, role| role == Role::Visible)
    }

    /// What `prefix.*` stands for: the columns of a table, or else the fields of a struct.
    fn under(&self, prefix: &[String]) -> Result<Vec<Path>> {
        let in_table = |column: &Column| column.relation.as_ref().is_some_and(|table| table.to_vec() == prefix);
        let columns = self.paths(|column, role| role != Role::Hidden && in_table(column));
        if !columns.is_empty() {
            return Ok(columns);
        }
        let Some(DataType::Struct(fields)) = self.type_at(prefix) else {
            let prefix = prefix.join(".");
            let mut known: Vec<_> = self.schema.iter().filter_map(|(table, _)| Some(table?.table())).collect();
            known.dedup();
            let structs = self.schema.fields().iter().filter(|field| matches!(field.data_type(), DataType::Struct(_)));
            let help = suggest(&prefix, known.into_iter().chain(structs.map(|field| field.name().as_str())));
            return Err(Error::invalid(format!("`{prefix}.*` names no table and no struct")).with_help(help));
        };
        Ok(fields.iter().map(|field| [prefix, &[field.name().clone()]].concat()).collect())
    }

    fn type_at(&self, path: &[String]) -> Option<&DataType> {
        self.schema.iter().find_map(|(table, field)| {
            let qualified = path.strip_prefix(path_of(Column::from((table, field))).as_slice());
            let inner = qualified.or(path.strip_prefix(&[field.name().clone()]))?;
            inner.iter().try_fold(field.data_type(), |data_type, name| match data_type {
                DataType::Struct(fields) => Some(fields.find(name)?.1.data_type()),
                _ => None,
            })
        })
    }
}

fn roles_in(relation: &Relation) -> Vec<Role> {
    [vec![Role::Visible; relation.visible_count()], vec![Role::Hidden; relation.hidden]].concat()
}

fn roles_in_from_clause(plan: &LogicalPlan) -> Vec<Role> {
    match plan {
        LogicalPlan::TableScan(scan) if let Some(view) = (&*scan.source as &dyn Any).downcast_ref::<View>() => {
            roles_in(&view.relation)
        }
        LogicalPlan::SubqueryAlias(alias) => roles_in_from_clause(&alias.input),
        LogicalPlan::Join(join) => {
            let (left, right) = (roles_in_from_clause(&join.left), roles_in_from_clause(&join.right));
            let mut roles = match join.join_type {
                JoinType::LeftSemi | JoinType::LeftAnti => return left,
                JoinType::RightSemi | JoinType::RightAnti => return right,
                _ => [left, right].concat(),
            };
            // Of the two copies, `*` keeps the one that an unmatched row has too.
            for (left, right) in join.on.iter().filter(|_| join.join_constraint == JoinConstraint::Using) {
                let repeated = if join.join_type == JoinType::Right { left } else { right };
                let index = repeated.try_as_col().and_then(|column| join.schema.maybe_index_of_column(column));
                if let Some(index) = index.filter(|&index| roles[index] == Role::Visible) {
                    roles[index] = Role::Repeated;
                }
            }
            roles
        }
        _ => vec![Role::Visible; plan.schema().fields().len()],
    }
}

pub fn is_in(items: &[SelectItem]) -> bool {
    let find_struct = |expr: &Expr| if is_star(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    items.iter().any(|item| {
        matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
            || visit_expressions(item, find_struct).is_break()
    })
}

pub fn expand(items: &mut Vec<SelectItem>, columns: &Columns) -> Result<()> {
    for item in mem::take(items) {
        match item {
            SelectItem::Wildcard(options) => items.extend(spell_out(columns.all(), options)?),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(prefix), options) => {
                items.extend(spell_out(columns.under(&names_in(&prefix))?, options)?);
            }
            other => items.push(other),
        }
    }
    let _ = visit_expressions_mut(items, |expr| {
        if let Expr::Struct { values, .. } = expr
            && matches!(values.first(), Some(Expr::Named { expr, .. }) if is_star(expr))
        {
            let field = |path: &Path| Expr::Named { expr: Box::new(reference(path)), name: quoted(last_name(path)) };
            values.splice(..1, columns.all().iter().map(field));
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(())
}

fn spell_out(mut paths: Vec<Path>, options: WildcardAdditionalOptions) -> Result<Vec<SelectItem>> {
    if options.opt_ilike.is_some() || options.opt_rename.is_some() || options.opt_alias.is_some() {
        return Err(Error::invalid("`*` takes only EXCEPT, EXCLUDE and REPLACE"));
    }
    let mut excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => vec![names_in(name)],
        Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(names_in).collect(),
        None => Vec::new(),
    };
    if let Some(except) = options.opt_except {
        let names = std::iter::once(except.first_element).chain(except.additional_elements);
        excluded.extend(names.map(|name| vec![name.value]));
    }
    let replacements = options.opt_replace.map(|replace| replace.items).unwrap_or_default();
    let mut named = excluded.iter().cloned().chain(replacements.iter().map(|new| vec![new.column_name.value.clone()]));
    if let Some(unknown) = named.find(|name| !paths.iter().any(|path| path.ends_with(name))) {
        let known: Vec<_> = paths.iter().map(|path| Column::from_name(last_name(path))).collect();
        return Err(unknown_column(&Column::from_name(unknown.join(".")), &known));
    }
    paths.retain(|path| !excluded.iter().any(|name| path.ends_with(name)));
    if paths.is_empty() {
        return Err(Error::invalid("`*` is left with no columns"));
    }
    let item = |path: &Path| match replacements.iter().find(|new| new.column_name.value == last_name(path)) {
        Some(new) => SelectItem::ExprWithAlias { expr: new.expr.clone(), alias: new.column_name.clone() },
        None => SelectItem::UnnamedExpr(reference(path)),
    };
    Ok(paths.iter().map(item).collect())
}

fn is_star(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(name) if name.value == STAR)
}

fn path_of(column: Column) -> Path {
    column.relation.iter().flat_map(|table| table.to_vec()).chain([column.name]).collect()
}

fn names_in(name: &ObjectName) -> Path {
    name.0.iter().filter_map(|part| Some(part.as_ident()?.value.clone())).collect()
}

fn last_name(path: &Path) -> &str {
    path.last().map_or("", String::as_str)
}

fn reference(path: &Path) -> Expr {
    match path.as_slice() {
        [name] => Expr::Identifier(quoted(name)),
        names => Expr::CompoundIdentifier(names.iter().map(|name| quoted(name)).collect()),
    }
}

fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}
