//! The `SELECT` list, and the projections that other lowerings need.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use swiftwater_engine::Result;
use swiftwater_operators::{Project, Stateless};

use super::Lowering;
use crate::planner::spelling::spell;
use crate::planner::stream::{Derivation, Stream, row_schema};

pub fn lower(lowering: &mut Lowering, node: &Projection) -> Result<Stream> {
    let mut input = &*node.input;
    // A projection that only picks columns adds nothing under another.
    while let LogicalPlan::Projection(inner) = input
        && inner.expr.iter().all(|expr| matches!(expr, Expr::Column(_)))
    {
        input = &inner.input;
    }
    let stream = lowering.lower(input)?;
    project(lowering, stream, &node.expr, input.schema(), row_schema(&node.schema))
}

pub fn project(
    lowering: &mut Lowering,
    stream: Stream,
    exprs: &[Expr],
    input: &DFSchema,
    schema: SchemaRef,
) -> Result<Stream> {
    let columns = exprs.iter().map(|expr| lowering.compile(expr, input)).collect::<Result<Vec<_>>>()?;
    let derive = |(expr, compiled): (&Expr, &Arc<dyn PhysicalExpr>)| match compiled.downcast_ref::<Column>() {
        Some(column) => Derivation::Copy(column.index()),
        None if let Some(window) = window_edge(&stream, expr, input) => Derivation::Edge(window),
        None => Derivation::Computed(stream.habit_of([expr], input)),
    };
    let derivations: Vec<_> = exprs.iter().zip(&columns).map(derive).collect();
    // Steps find columns by number, so new names alone can wait until the sink.
    if derivations.iter().copied().eq((0..stream.schema.fields().len()).map(Derivation::Copy)) {
        return Ok(stream);
    }
    let description = describe(exprs.iter().map(spell), &schema);
    Ok(stream
        .then(Stateless::new(description, Project { columns, schema: schema.clone() }))
        .reshape(schema, &derivations))
}

/// The stream's window column, if `expr` is its start, its end or its time.
fn window_edge(stream: &Stream, expr: &Expr, input: &DFSchema) -> Option<usize> {
    let Expr::ScalarFunction(call) = expr.clone().unalias() else { return None };
    let column = input.maybe_index_of_column(call.args.first()?.try_as_col()?)?;
    stream
        .updates
        .as_ref()?
        .window
        .filter(|&window| window == column && matches!(call.name(), "get_field" | "window_time"))
}

impl Stream {
    /// Keeps as many leading columns as `schema` has, under its names.
    pub fn renamed(self, schema: SchemaRef) -> Self {
        let (ours, theirs) = (self.schema.fields(), schema.fields());
        let alike = |(ours, theirs): (&FieldRef, &FieldRef)| {
            ours.name() == theirs.name() && ours.data_type() == theirs.data_type()
        };
        if ours.len() == theirs.len() && ours.iter().zip(theirs).all(alike) {
            return self;
        }
        self.conformed(schema)
    }

    /// Keeps as many leading columns as `schema` has, and takes no step just to rename them.
    pub fn narrowed(self, schema: SchemaRef) -> Self {
        if self.schema.fields().len() == schema.fields().len() { self } else { self.conformed(schema) }
    }

    /// Like [`Stream::renamed`], but the rows get exactly this schema.
    pub fn conformed(self, schema: SchemaRef) -> Self {
        if self.schema == schema {
            return self;
        }
        let kept = self.schema.fields().iter().take(schema.fields().len());
        let description = describe(kept.clone().map(|field| field.name().clone()), &schema);
        let columns = kept.enumerate().map(|(index, field)| Arc::new(Column::new(field.name(), index)) as _).collect();
        let derivations: Vec<_> = (0..schema.fields().len()).map(Derivation::Copy).collect();
        self.then(Stateless::new(description, Project { columns, schema: schema.clone() }))
            .reshape(schema, &derivations)
    }
}

fn describe(values: impl Iterator<Item = String>, schema: &Schema) -> String {
    let columns = values
        .zip(schema.fields())
        .map(|(value, field)| if value == *field.name() { value } else { format!("{value} AS {}", field.name()) });
    format!("select {}", columns.collect::<Vec<_>>().join(", "))
}
