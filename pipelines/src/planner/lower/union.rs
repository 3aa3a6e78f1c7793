//! `UNION ALL`. A plain `UNION` is a `DISTINCT` over one.

use datafusion::logical_expr::Union;
use swiftwater_engine::{Error, Result, Routing, StageInput};

use super::Lowering;
use crate::planner::providers::reads_stream;
use crate::planner::stream::{Stream, row_schema};

pub fn lower(lowering: &mut Lowering, union: &Union) -> Result<Stream> {
    let schema = row_schema(&union.schema);
    let mut stages = Vec::new();
    for input in &union.inputs {
        if !reads_stream(input) {
            return Err(Error::invalid(
                "a stream cannot be in a UNION with a table, whose rows would be sent again at every start",
            )
            .with_help("join the table to the stream, or read it as a source"));
        }
        let stream = lowering.lower(input)?;
        if stream.updates.is_some() {
            return Err(Error::invalid(
                "an aggregate cannot be in a UNION, because its rows would replace those of the other side",
            )
            .with_help("take the UNION first and aggregate its rows"));
        }
        stages.push(stream.conformed(schema.clone()).stage);
    }
    Ok(Stream::new(
        StageInput::Shuffle { stages, routing: Routing::Forward, actors: None, schema: schema.clone() },
        schema,
    ))
}
