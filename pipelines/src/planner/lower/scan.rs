//! Reading a source. The optimizer has already narrowed the scan to the columns that the query uses.

use std::sync::Arc;

use datafusion::logical_expr::TableScan;
use swiftwater_engine::{Error, Result, StageInput};

use super::Lowering;
use crate::planner::providers::{Input, Rows};
use crate::planner::stream::Stream;

pub fn lower(lowering: &mut Lowering, scan: &TableScan) -> Result<Stream> {
    let Some(Input { name, rows: Rows::Stream(source) }) = Input::of(scan) else {
        return Err(Error::internal(format!("`{}` is not a stream", scan.table_name)));
    };
    // Each use of a source reads it separately, and has its own positions.
    let name = match lowering.next_use(&format!("source {name}")) {
        1 => name,
        nth => format!("{name}#{nth}"),
    };
    let columns = scan.projection.clone().unwrap_or_else(|| (0..source.schema().fields().len()).collect());
    let schema = Arc::new(source.schema().project(&columns)?);
    Ok(Stream::new(StageInput::Source { name, source, columns }, schema))
}
