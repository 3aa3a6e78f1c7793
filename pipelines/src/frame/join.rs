//! Joins with a static table that every actor can look rows up in, and joins of two streams.

use datafusion::common::{Column, JoinType, TableReference};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan};
use swiftwater_engine::{Error, Result};

use super::expression::Scope;
use super::{Expression, Frame, StaticTable, Stream, Unbounded};
use crate::dialect::Relation;

/// A table that is held whole in memory, for a join.
#[derive(Clone, Debug)]
pub struct Broadcast(StaticTable);

pub fn broadcast(table: StaticTable) -> Broadcast {
    Broadcast(table)
}

/// What a frame of this kind can be joined with: a [`broadcast`] table, or for a stream another stream.
pub trait JoinWith<Kind> {
    #[doc(hidden)]
    fn into_plan(self) -> Result<LogicalPlan>;
}

impl<Kind> JoinWith<Kind> for Broadcast {
    fn into_plan(self) -> Result<LogicalPlan> {
        self.0.output_plan()
    }
}

impl JoinWith<Unbounded> for Stream {
    fn into_plan(self) -> Result<LogicalPlan> {
        self.output_plan()
    }
}

/// Which rows match. A list of names becomes `Columns`; SQL text or an `Expr` becomes a `Condition`.
#[derive(Clone, Debug)]
pub enum JoinOn {
    /// Those that are equal in these columns, which the result has once.
    Columns(Vec<String>),
    Condition(Expression),
}

impl<Kind> Frame<Kind> {
    /// Pairs each row with each match in `other`. With another stream, `on` must bound the two event times.
    pub fn join(self, other: impl JoinWith<Kind>, on: impl Into<JoinOn>) -> Result<Self> {
        self.join_as(JoinType::Inner, other, on.into())
    }

    /// The same, but a row with no match is kept, with nulls in the other's columns.
    pub fn left_join(self, other: impl JoinWith<Kind>, on: impl Into<JoinOn>) -> Result<Self> {
        self.join_as(JoinType::Left, other, on.into())
    }

    /// Keeps the rows that have a match.
    pub fn semi_join(self, table: Broadcast, on: impl Into<JoinOn>) -> Result<Self> {
        self.join_as(JoinType::LeftSemi, table, on.into())
    }

    /// Keeps the rows that have no match.
    pub fn anti_join(self, table: Broadcast, on: impl Into<JoinOn>) -> Result<Self> {
        self.join_as(JoinType::LeftAnti, table, on.into())
    }

    fn join_as(self, join_type: JoinType, other: impl JoinWith<Kind>, on: JoinOn) -> Result<Self> {
        let right = Relation::from(other.into_plan()?);
        let left = qualify_clashes(self.relation, &right, "left", |table, _| table.is_none())?;
        let right = qualify_clashes(right, &left, "right", |table, other| table.is_none() || table == other)?;
        let scope = |input| Scope { session: &self.session, input };

        let mut added = right.visible_columns();
        let condition = match on.or_shared_column(&right) {
            JoinOn::Columns(names) => {
                let mut equalities = Vec::new();
                for name in &names {
                    let find = |side, input| scope(input).column(name).map_err(|error| error.context(side));
                    let (ours, theirs) = (find("left of the join", &left)?, find("right of the join", &right)?);
                    added.retain(|column| *column != theirs);
                    equalities.push(Expr::Column(ours).eq(Expr::Column(theirs)));
                }
                conjunction(equalities).ok_or_else(|| Error::invalid("a join needs a column or a condition"))?
            }
            JoinOn::Condition(condition) => {
                let both = Relation::from(left.plan.clone()).then(|plan| plan.cross_join(right.plan.clone()))?;
                Scope { session: &self.session, input: &both }.condition(condition)?
            }
        };
        if matches!(join_type, JoinType::LeftSemi | JoinType::LeftAnti) {
            added.clear();
        }
        let (visible, hidden) = ([left.visible_columns(), added].concat(), left.hidden_columns());
        let joined = left.then(|plan| plan.join_on(right.plan, join_type, [condition]))?;
        Ok(Self::new(self.session, joined.project(visible, hidden)?))
    }
}

/// DataFusion needs two columns of one name to have different qualifiers. Gives a new one to each column of `side`
/// whose qualifier `clashes` with that of its namesake in `other`.
fn qualify_clashes(
    side: Relation,
    other: &Relation,
    stem: &str,
    clashes: impl Fn(&Option<TableReference>, &Option<TableReference>) -> bool,
) -> Result<Relation> {
    let (ours, theirs) = (side.schema().columns(), other.schema().columns());
    let clashes = |column: &Column| {
        theirs.iter().any(|other| other.name == column.name && clashes(&column.relation, &other.relation))
    };
    if !ours.iter().any(clashes) {
        return Ok(side);
    }
    let is_free =
        |name: &TableReference| ours.iter().chain(&theirs).all(|column| column.relation.as_ref() != Some(name));
    let fresh = (1..).map(|number| TableReference::bare(format!("{stem}_{number}"))).find(is_free);
    let columns = ours.iter().map(|column| match Expr::Column(column.clone()) {
        expr if clashes(column) => expr.alias_qualified(fresh.clone(), &column.name),
        expr => expr,
    });
    side.then(|plan| plan.project(columns))
}

impl JoinOn {
    /// As in Spark, the name of one column is short for a list of it.
    fn or_shared_column(self, table: &Relation) -> Self {
        match self {
            Self::Condition(Expression::Sql(name)) if table.schema().has_column_with_unqualified_name(&name) => {
                Self::Columns(vec![name])
            }
            other => other,
        }
    }
}

impl<Name: Into<String>, const N: usize> From<[Name; N]> for JoinOn {
    fn from(names: [Name; N]) -> Self {
        Vec::from(names).into()
    }
}

impl<Name: Into<String>> From<Vec<Name>> for JoinOn {
    fn from(names: Vec<Name>) -> Self {
        Self::Columns(names.into_iter().map(Into::into).collect())
    }
}

impl<Condition: Into<Expression>> From<Condition> for JoinOn {
    fn from(condition: Condition) -> Self {
        Self::Condition(condition.into())
    }
}
