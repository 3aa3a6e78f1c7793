//! A join between a stream and tables, which is also what `IN`, `EXISTS` and scalar subqueries become.

use std::sync::Arc;

use datafusion::common::{DFSchema, JoinType, NullEquality};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Operator, binary_expr, lit};
use swiftwater_engine::time::format_duration;
use swiftwater_engine::{Error, Result};
use swiftwater_operators::functions::is_clock;
use swiftwater_operators::{BroadcastJoin, JoinKind, JoinRules, PairCondition, TableSide, Unwanted, from_datafusion};

use super::{Lowering, refusals, row_by_row};
use crate::planner::providers::{Input, Rows, reads_stream};
use crate::planner::spelling::spell;
use crate::planner::stream::{Derivation, Habit, Stream, row_schema};
use crate::planner::walk::{any_part, for_each_node};

pub fn lower(lowering: &mut Lowering, node: &Join) -> Result<Stream> {
    let sides = Sides::of(node)?;
    let (kind, input) = (sides.kind()?, sides.stream.schema());
    let mut stream = lowering.lower(sides.stream)?;
    let table = table_side(lowering, &sides)?;

    let tests = stream.habit_of(sides.keys.iter().map(|(key, _)| key).chain(&sides.condition), input);
    let steady = tests.steady && table.is_fixed();
    let unwanted = match kind {
        // A group that never matches has nothing to delete, and no table columns to say what.
        JoinKind::Inner if steady => Unwanted::Drop,
        // These keep every row.
        JoinKind::Outer | JoinKind::Mark => Unwanted::Drop,
        _ => lowering.unwanted(&stream, tests)?,
    };
    let rules = JoinRules {
        kind,
        keys: sides.keys.iter().map(|(key, _)| lowering.compile(key, input)).collect::<Result<_>>()?,
        condition: sides.condition.as_ref().map(|condition| pair_condition(lowering, condition, &sides)).transpose()?,
        unwanted,
        table_first: sides.table_first,
        schema: row_schema(&node.schema),
    };

    let adds_columns = matches!(kind, JoinKind::Inner | JoinKind::Outer);
    let fans_out = adds_columns && !sides.is_scalar_subquery() && sides.table.max_rows().is_none_or(|rows| rows > 1);
    let given = (0..input.fields().len()).map(Derivation::Copy);
    let found = (0..node.schema.fields().len() - input.fields().len()).map(|column| {
        Derivation::Computed(Habit { steady, per_match: tests.per_match || (fans_out && !sides.is_key(column)) })
    });
    let derivations: Vec<_> =
        if sides.table_first && adds_columns { found.chain(given).collect() } else { given.chain(found).collect() };
    if fans_out {
        stream = stream.fan_out();
    }
    let (description, schema) = (sides.describe(kind, &table), rules.schema.clone());
    Ok(stream.then(BroadcastJoin { description, table: Arc::new(table), rules }).reshape(schema, &derivations))
}

/// A join as the stream sees it.
struct Sides<'a> {
    node: &'a Join,
    stream: &'a LogicalPlan,
    table: &'a LogicalPlan,
    table_first: bool,
    /// The stream's half, then the table's.
    keys: Vec<(Expr, Expr)>,
    condition: Option<Expr>,
}

impl<'a> Sides<'a> {
    fn of(node: &'a Join) -> Result<Self> {
        let table_first = reads_stream(&node.right);
        let (stream, table) = if table_first { (&node.right, &node.left) } else { (&node.left, &node.right) };
        let pairs =
            node.on.iter().cloned().map(|(left, right)| if table_first { (right, left) } else { (left, right) });
        // A key that moves with the clock cannot go into a hash table.
        let (moving, keys): (Vec<_>, Vec<_>) = pairs.partition(|(_, of_table)| of_table.is_volatile());
        let equals =
            if node.null_equality == NullEquality::NullEqualsNull { Operator::IsNotDistinctFrom } else { Operator::Eq };
        let moving = moving.into_iter().map(|(left, right)| binary_expr(left, equals, right));
        let condition = conjunction(moving.chain(node.filter.clone().filter(|filter| *filter != lit(true))));
        Ok(Self { node, stream, table, table_first, keys, condition })
    }

    fn kind(&self) -> Result<JoinKind> {
        Ok(match if self.table_first { self.node.join_type.swap() } else { self.node.join_type } {
            JoinType::Inner => JoinKind::Inner,
            JoinType::Left => JoinKind::Outer,
            JoinType::LeftSemi => JoinKind::Semi,
            JoinType::LeftMark => JoinKind::Mark,
            JoinType::LeftAnti if !self.node.null_aware => JoinKind::Anti,
            JoinType::LeftAnti if self.keys.len() == 1 && self.condition.is_none() => JoinKind::NotIn,
            JoinType::LeftAnti => {
                return Err(Error::invalid("NOT IN is not supported with a subquery that refers to the stream")
                    .with_help("write it with NOT EXISTS"));
            }
            _ => {
                return Err(Error::invalid(format!(
                    "this {} join keeps or drops the table's rows by whether any stream row matches, and that is never final",
                    self.node.join_type.to_string().to_uppercase()
                ))
                .with_help("use an inner join, or put the stream on the side that is kept"));
            }
        })
    }

    /// Whether this column of the table is a key, and so the same in all matches of a row.
    fn is_key(&self, column: usize) -> bool {
        let mut keys = self.keys.iter().filter_map(|(_, key)| key.try_as_col());
        keys.any(|key| self.table.schema().maybe_index_of_column(key) == Some(column))
    }

    /// Only its alias tells that the optimizer made the table's side from a scalar subquery.
    fn is_scalar_subquery(&self) -> bool {
        self.table.schema().iter().any(|(alias, _)| alias.is_some_and(|alias| alias.table().starts_with("__scalar_sq")))
    }

    fn describe(&self, kind: JoinKind, table: &TableSide) -> String {
        let mut text = match kind {
            JoinKind::Inner => "join",
            JoinKind::Outer => "left join",
            JoinKind::Semi | JoinKind::Mark => "semi join",
            JoinKind::Anti | JoinKind::NotIn => "anti join",
        }
        .to_owned();
        let tables: Vec<_> = Input::all_in(self.table).into_iter().map(|input| input.name).collect();
        text += &format!(" broadcast {}", if tables.is_empty() { "values".to_owned() } else { tables.join(", ") });
        let keys = self.keys.iter().map(|(left, right)| left.clone().eq(right.clone()));
        text.extend(
            keys.chain(self.condition.clone())
                .zip(0..)
                .map(|(test, nth)| format!(" {} {}", if nth == 0 { "on" } else { "and" }, spell(&test))),
        );
        text.extend(table.refresh_interval.map(|interval| format!(", reloaded every {}", format_duration(interval))));
        let manner =
            if table.row_by_row.is_some() { ", kept fresh by its changes" } else { ", reloaded as it changes" };
        text.extend(table.changes.first().map(|_| manner));
        text
    }
}

fn table_side(lowering: &mut Lowering, sides: &Sides) -> Result<TableSide> {
    let schema = sides.table.schema();
    let refreshing = Input::all_in(sides.table).into_iter().filter_map(|input| match input.rows {
        Rows::Table(table) if table.refresh_interval().is_some() || table.changes().is_some() => {
            Some((table, input.name))
        }
        _ => None,
    });
    let refreshing: Vec<_> = refreshing.collect();
    let mut exprs = Vec::new();
    for_each_node(sides.table, &mut |node| exprs.extend(node.expressions()));
    exprs.iter().for_each(|expr| lowering.replay.note_functions(expr));
    let reads_clock =
        |expr: &Expr| any_part(expr, |part| matches!(part, Expr::ScalarFunction(call) if is_clock(&call.func)));
    match refreshing.first() {
        Some((_, name)) => lowering.replay.doubt(format!("table `{name}` is reloaded while the flow runs")),
        None if exprs.iter().any(reads_clock) => {
            return Err(Error::invalid(
                "a query over tables reads the clock, which would stand still once they are loaded",
            )
            .with_help(
                "move the test to the ON or WHERE of a join with the stream, or give the table a `refreshInterval`",
            ));
        }
        None => {}
    }
    sides.keys.iter().try_for_each(|(_, key)| refusals::check_key(key, schema))?;
    let is_scalar = sides.is_scalar_subquery() && sides.keys.is_empty() && sides.condition.is_none();
    let may_follow = !is_scalar && !refreshing.is_empty() && !exprs.iter().any(reads_clock);
    Ok(TableSide {
        session: lowering.session.clone(),
        plan: sides.table.clone(),
        keys: sides.keys.iter().map(|(_, key)| lowering.compile(key, schema)).collect::<Result<_>>()?,
        nulls_match: sides.node.null_equality == NullEquality::NullEqualsNull,
        is_scalar,
        row_by_row: may_follow.then(|| row_by_row::lower(lowering, sides.table)).flatten(),
        refresh_interval: refreshing.iter().filter_map(|(table, _)| table.refresh_interval()).min(),
        changes: refreshing.iter().filter_map(|(table, _)| table.changes()).collect(),
    })
}

/// Compiles the condition against just the columns that it uses, so that no others are copied for each candidate.
fn pair_condition(lowering: &mut Lowering, condition: &Expr, sides: &Sides) -> Result<PairCondition> {
    let mut fields = Vec::new();
    let mut used_of = |schema: &DFSchema| {
        let mut used: Vec<_> =
            condition.column_refs().into_iter().filter_map(|column| schema.maybe_index_of_column(column)).collect();
        used.sort_unstable();
        used.dedup();
        fields.extend(
            used.iter()
                .map(|&column| schema.qualified_field(column))
                .map(|(alias, field)| (alias.cloned(), field.clone())),
        );
        used
    };
    let (stream_columns, table_columns) = (used_of(sides.stream.schema()), used_of(sides.table.schema()));
    let schema = DFSchema::new_with_metadata(fields, Default::default()).map_err(from_datafusion)?;
    Ok(PairCondition {
        expr: lowering.compile(condition, &schema)?,
        stream_columns,
        table_columns,
        schema: row_schema(&schema),
    })
}
