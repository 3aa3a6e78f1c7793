//! A join of two streams.
//!
//! A side's rows are held with all of its columns, not just those that the query now selects, so that saved state
//! still serves when the select list changes. Only a source's hidden columns are left out unless they are used.

mod condition;

use std::collections::HashSet;

use arrow::datatypes::{DataType, TimeUnit};
use condition::Condition;
use datafusion::common::{Column, DFSchema, JoinType, ScalarValue};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, cast, lit};
use swiftwater_engine::{Error, Result, Routing, StageInput, StateIdentity};
use swiftwater_operators::{StreamJoin, StreamSide, from_datafusion};

use super::operands::Operands;
use super::project::project;
use super::{Lowering, refusals};
use crate::planner::event_time::EventTimes;
use crate::planner::lineage::Lineage;
use crate::planner::providers::{Input, Rows};
use crate::planner::spelling::{spell, spell_length};
use crate::planner::stream::{Stream, row_schema, schema_of};

pub fn lower(lowering: &mut Lowering, node: &Join, wanted: &DFSchema) -> Result<Stream> {
    let (kind, keeps_unmatched) = kind_of(node)?;
    let Condition { mut keys, times, reach, rest } = Condition::of(node)?;
    let (plans, rest) = ([&*node.left, &*node.right], conjunction(rest));
    let lineages = plans.map(Lineage::of);
    keys.iter().try_for_each(|[left, _]| refusals::check_key(left, node.left.schema()))?;
    keys.sort_by_cached_key(|key| [0, 1].map(|side| lineages[side].spell(&key[side])));

    let used: HashSet<_> =
        wanted.columns().into_iter().chain(rest.iter().flat_map(Expr::column_refs).cloned()).collect();
    let held = [held_columns(plans[0], &lineages[0], &used)?, held_columns(plans[1], &lineages[1], &used)?];
    let fields = held.iter().flatten().map(|(_, column)| node.schema.qualified_field_from_column(column));
    let fields = fields.map(|found| found.map(|(table, field)| (table.cloned(), field.clone()))).collect();
    let pairs = Result::and_then(fields, |fields| DFSchema::new_with_metadata(fields, Default::default()));
    let pairs = pairs.map_err(from_datafusion)?;

    // The shuffled rows are the key, the side, the time, and then the columns of a pair.
    let (is_right, time, first_held) = (keys.len(), keys.len() + 1, keys.len() + 2);
    let mut names: Vec<_> = (1..=keys.len()).map(|number| format!("key {number}")).collect();
    names.extend(["is right", "event time"].map(str::to_owned));
    names.extend(pairs.columns().iter().map(Column::flat_name));
    let (mut stages, mut meanings, mut schema, mut lag) = (Vec::new(), Vec::new(), None, 0);
    for side in 0..2 {
        let own_key: Vec<_> = keys.iter().map(|key| key[side].clone()).collect();
        let own_time = Expr::Column(times[side].clone());
        let mut exprs = own_key.clone();
        exprs.extend([lit(side == 1), cast(own_time.clone(), DataType::Timestamp(TimeUnit::Microsecond, None))]);
        for (column, field) in pairs.columns().into_iter().zip(pairs.fields()) {
            let null = || ScalarValue::try_from(field.data_type()).map(lit).map_err(from_datafusion);
            exprs.push(if plans[side].schema().has_column(&column) { Expr::Column(column) } else { null()? });
        }
        let spread_before = lowering.time_spread;
        let (stream, own) = Operands::of(plans[side], exprs).lower_final(lowering, "a join of two streams")?;
        // A row is held by one of its times, and an earlier join may have given it an older one.
        let passes_another =
            EventTimes::of(plans[side]).columns().any(|other| other != times[side] && wanted.has_column(&other));
        let spread = if passes_another { (lowering.time_spread - spread_before).max(1) } else { 0 };
        lag = reach[side].saturating_add(spread).max(lag);
        let shared =
            schema.get_or_insert_with(|| schema_of(names.iter().zip(own.fields().iter().map(|f| f.data_type()))));
        // The sources are named, or two sides of one shape could change places unnoticed.
        let sources = stream.stage.sources().map(|(name, _)| name).collect::<Vec<_>>().join(", ");
        stages.push(stream.conformed(shared.clone()).stage);

        let mut key = lineages[side].of_key(&own_key)?;
        key.sort_by_key(|&(_, place)| place);
        meanings.push(format!(
            "{sources}, key ({}), partners up to {} after {}, columns ({})",
            key.into_iter().map(|(part, _)| part).collect::<Vec<_>>().join(", "),
            spell_length(reach[side]),
            lineages[side].spell(&own_time),
            held[side].iter().map(|(meaning, _)| meaning.as_str()).collect::<Vec<_>>().join(", "),
        ));
    }

    lowering.time_spread = lowering.time_spread.saturating_add(reach[0].max(reach[1]));
    let spans = [0..held[0].len(), held[0].len()..pairs.fields().len()];
    let key: Vec<_> = (0..keys.len()).collect();
    let tests = keys.iter().map(|[left, right]| format!("{} = {}, ", spell(left), spell(right))).collect::<String>();
    let [left, right] = times.each_ref().map(Column::flat_name);
    let (earliest, latest) = (spell_length(reach[1].saturating_neg()), spell_length(reach[0]));
    let join = StreamJoin {
        description: format!("{kind} join of streams on {tests}{right} from {earliest} to {latest} after {left}"),
        identity: StateIdentity {
            name: lowering.state_name("join"),
            schema: format!("{kind}; left: {}; right: {}", meanings[0], meanings[1]),
        },
        key: key.clone(),
        is_right,
        time,
        sides: [0, 1].map(|side| StreamSide {
            columns: spans[side].clone().map(|column| first_held + column).collect(),
            types: spans[side].clone().map(|column| pairs.field(column).data_type().clone()).collect(),
            reach: reach[side],
            keeps_unmatched: keeps_unmatched[side],
        }),
        lag,
        condition: rest.map(|rest| lowering.compile(&rest, &pairs)).transpose()?,
        schema: row_schema(&pairs),
    };
    let schema = schema.expect("each side has set it");
    let input = StageInput::Shuffle { stages, routing: Routing::ByKey(key), actors: None, schema };
    let columns: Vec<_> = wanted.columns().into_iter().map(Expr::Column).collect();
    project(lowering, Stream::new(input, row_schema(&pairs)).then(join), &columns, &pairs, row_schema(wanted))
}

/// Its name, and for each side whether a row with no partner is kept.
fn kind_of(node: &Join) -> Result<(&'static str, [bool; 2])> {
    match node.join_type {
        JoinType::Inner => Ok(("inner", [false, false])),
        JoinType::Left => Ok(("left", [true, false])),
        JoinType::Right => Ok(("right", [false, true])),
        JoinType::Full => Ok(("full", [true, true])),
        _ => {
            Err(Error::invalid("a join of two streams must be inner or outer, so not INTERSECT, EXCEPT, semi or anti")
                .with_help("use a left join, and test the right side for NULL"))
        }
    }
}

/// Each with what it means, in the order of those words.
fn held_columns(side: &LogicalPlan, lineage: &Lineage, used: &HashSet<Column>) -> Result<Vec<(String, Column)>> {
    let mut hidden = HashSet::new();
    for Input { rows, .. } in Input::all_in(side) {
        if let Rows::Stream(source) = rows {
            let schema = source.schema();
            hidden.extend(schema.fields().iter().rev().take(source.hidden_columns()).map(|field| field.name().clone()));
        }
    }
    let mut columns = side.schema().columns();
    columns.retain(|column| used.contains(column) || !hidden.contains(&column.name));
    let exprs: Vec<_> = columns.iter().cloned().map(Expr::Column).collect();
    for column in &exprs {
        refusals::check_key(column, side.schema()).map_err(|_| {
            Error::invalid(format!("a join of two streams cannot hold a value of the type of `{}`", spell(column)))
                .with_help("leave the column out before the join, or turn it into text with `to_json`")
        })?;
    }
    Ok(lineage.of_key(&exprs)?.into_iter().map(|(meaning, place)| (meaning, columns[place].clone())).collect())
}
