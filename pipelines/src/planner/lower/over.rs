//! `OVER (PARTITION BY .. ORDER BY time RANGE INTERVAL .. PRECEDING)`. The calls of one node share keys and order.

use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::{Expr, Window, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition};
use swiftwater_engine::{Error, Result, Routing, StateIdentity};
use swiftwater_operators::functions::constant_length;
use swiftwater_operators::{Aggregate, AggregateOutput, Extent};

use super::Lowering;
use super::calls::{Call, Calls};
use super::operands::Operands;
use crate::planner::event_time::EventTimes;
use crate::planner::lineage::Lineage;
use crate::planner::spelling::{spell, spell_length};
use crate::planner::stream::{Stream, row_schema};

pub fn lower(lowering: &mut Lowering, node: &Window, wanted: &DFSchema) -> Result<Stream> {
    let overs = node.window_expr.iter().map(Over::of).collect::<Result<Vec<_>>>()?;
    let Over { keys, time, .. } = overs.first().ok_or_else(|| Error::internal("OVER with no function"))?;
    let (mut operands, lineage) = (Operands::passing(&node.input, wanted), Lineage::of(&node.input));
    let passed = operands.len();
    let (key, meaning) = operands.place_key(keys, &lineage)?;
    for other in &overs {
        if other.time != *time || operands.place_key(&other.keys, &lineage)?.0 != key {
            return Err(unsupported("these OVER clauses differ only in what is a key and what is the order"));
        }
    }
    EventTimes::of(&node.input).require_timestamp(time, "OVER")?;
    let extent = Extent::Trailing { time: operands.place(time) };
    let calls = overs.iter().map(|over| Call::new(over.call.clone(), Some(over.range), &mut operands));
    let calls = calls.collect::<Result<Vec<_>>>()?;
    let (stream, input) = operands.lower_final(lowering, "OVER")?;
    let calls = Calls::compile(lowering, &calls, &input, &lineage)?;
    lowering.replay.doubt("OVER answers a row from those that arrived before it".to_owned());

    let names = node.schema.columns().split_off(node.input.schema().fields().len());
    let results = calls.results.into_iter().zip(names).filter(|(_, name)| wanted.has_column(name));
    let described: Vec<_> =
        overs.iter().map(|over| format!("{} over {}", spell(&over.call), spell_length(over.range))).collect();
    let schema = row_schema(wanted);
    let aggregate = Aggregate {
        description: format!("add {}", described.join(", ")),
        identity: StateIdentity {
            name: lowering.state_name("over"),
            schema: format!("{meaning}, by {}, values ({})", lineage.spell(time), calls.meaning),
        },
        input: row_schema(&input),
        key: key.clone(),
        calls: calls.saved,
        outputs: (0..passed).map(AggregateOutput::Key).chain(results.map(|(result, _)| result)).collect(),
        schema: schema.clone(),
        extent,
    };
    let partitioned_by = key.iter().all(|&column| column < passed).then(|| key.clone());
    Ok(Stream { schema, partitioned_by, ..stream.shuffle(Routing::ByKey(key), None).then(aggregate) })
}

struct Over {
    /// As a plain aggregate.
    call: Expr,
    keys: Vec<Expr>,
    time: Expr,
    range: i64,
}

impl Over {
    fn of(expr: &Expr) -> Result<Self> {
        let Expr::WindowFunction(function) = expr.clone().unalias_nested().data else {
            return Err(Error::internal(format!("`{expr}` is not a window function")));
        };
        let WindowFunction { fun: WindowFunctionDefinition::AggregateUDF(function), params } = *function else {
            return Err(unsupported("only aggregates such as count and sum can run in OVER on a stream"));
        };
        let frame = &params.window_frame;
        let (time, range) = match (&params.order_by[..], frame.units, &frame.start_bound, &frame.end_bound) {
            ([order], WindowFrameUnits::Range, WindowFrameBound::Preceding(range), WindowFrameBound::CurrentRow)
                if order.asc && !range.is_null() =>
            {
                (order.expr.clone(), constant_length(Some(range)).map_err(|error| error.context("RANGE"))?)
            }
            _ => return Err(unsupported("OVER on a stream must reach back a fixed time from each row")),
        };
        if range < 0 {
            return Err(Error::invalid("the RANGE of OVER cannot be negative"));
        }
        let call = AggregateFunction::new_udf(
            function,
            params.args,
            params.distinct,
            params.filter,
            vec![],
            params.null_treatment,
        );
        Ok(Self { call: Expr::AggregateFunction(call), keys: params.partition_by, time, range })
    }
}

fn unsupported(reason: &str) -> Error {
    Error::invalid(reason)
        .with_help("write `OVER (PARTITION BY key ORDER BY ts RANGE INTERVAL '10 minutes' PRECEDING)`")
}
