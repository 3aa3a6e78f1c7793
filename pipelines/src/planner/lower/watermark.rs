//! `with_watermark`. It adds no step: the source's actor stamps the rows that pass this point of its chain.

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::Expr;
use swiftwater_engine::time::EventTime;
use swiftwater_engine::{Error, Result, StageInput};

use super::Lowering;
use super::operands::Operands;
use crate::planner::stream::{Stream, row_schema};
use crate::planner::watermark::WatermarkNode;

pub fn lower(lowering: &mut Lowering, node: &WatermarkNode, wanted: &DFSchema) -> Result<Stream> {
    let mut operands = Operands::passing(&node.input, wanted);
    let time = Column::from(node.input.schema().qualified_field(node.column));
    let column = operands.place(&Expr::Column(time.clone()));
    let (mut stream, _) = operands.lower(lowering)?;
    if !matches!(stream.stage.input, StageInput::Source { .. }) {
        return Err(Error::invalid(format!(
            "the watermark on `{}` comes after rows of different partitions have been mixed",
            time.name
        ))
        .with_help("declare it on each source, before any union, repartition or stateful step"));
    }
    let (WatermarkNode { delay, idle_timeout, future_limit, .. }, after_operators) =
        (node.clone(), stream.stage.operators.len());
    let event_time = EventTime { after_operators, column, delay, idle_timeout, future_limit };
    if stream.stage.event_time.replace(event_time).is_some() {
        return Err(Error::invalid(format!("`{}` would be the stream's second watermark", time.name))
            .with_help("a source has one event time"));
    }
    Ok(stream.narrowed(row_schema(wanted)))
}
