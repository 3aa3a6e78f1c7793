//! `unnest` of lists and structs.

use arrow::datatypes::DataType;
use datafusion::logical_expr;
use swiftwater_engine::{Error, Result};
use swiftwater_operators::{Stateless, Unnest, Unnested};

use super::Lowering;
use crate::planner::stream::{Derivation, Habit, Stream, row_schema};

pub fn lower(lowering: &mut Lowering, node: &logical_expr::Unnest) -> Result<Stream> {
    let mut stream = lowering.lower(&node.input)?;
    let (mut columns, mut derivations) = (Vec::new(), Vec::new());
    for (column, field) in stream.schema.fields().iter().enumerate() {
        let habit = stream.habit(column);
        let depths: Vec<_> =
            node.list_type_columns.iter().filter(|(list, _)| *list == column).map(|(_, list)| list.depth).collect();
        match field.data_type() {
            DataType::Struct(fields) if node.struct_type_columns.contains(&column) => {
                columns.push(Unnested::Fields(column));
                derivations.extend(fields.iter().map(|_| Derivation::Computed(habit)));
            }
            _ if depths.is_empty() => {
                columns.push(Unnested::Repeated(column));
                derivations.push(Derivation::Copy(column));
            }
            _ if !habit.steady => {
                return Err(Error::invalid(
                    "an aggregate's list cannot be unnested, because items that leave it could not be taken back",
                )
                .with_help("unnest before the aggregate, or write the list whole"));
            }
            _ => {
                derivations.extend(depths.iter().map(|_| Derivation::Computed(Habit { per_match: true, ..habit })));
                columns.extend(depths.into_iter().map(|depth| Unnested::Items { column, depth }));
            }
        }
    }
    if !node.list_type_columns.is_empty() {
        stream = stream.fan_out();
    }
    let schema = row_schema(&node.schema);
    let unnest = Unnest { columns, options: node.options.clone(), schema: schema.clone() };
    Ok(stream.then(Stateless::new("unnest", unnest)).reshape(schema, &derivations))
}
