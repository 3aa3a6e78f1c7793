//! A query as far as it has been lowered: its stages, and what is known of the rows that leave them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use swiftwater_engine::{OperatorPlan, Routing, Stage, StageInput};

pub struct Stream {
    pub stage: Stage,
    pub schema: SchemaRef,
    /// Rows that agree on these columns are on one actor.
    pub partitioned_by: Option<Vec<usize>>,
    /// Present after an aggregate, where a row replaces the last one of its group.
    pub updates: Option<Updates>,
}

#[derive(Clone)]
pub struct Updates {
    /// The grouping columns, while all of them are in the rows.
    pub key: Option<Vec<usize>>,
    /// For each column, whether it is the same in every update of a group.
    pub steady: Vec<bool>,
    /// Whether a join or `unnest` may have made several rows of each update.
    pub fans_out: bool,
}

impl Stream {
    pub fn new(input: StageInput, schema: SchemaRef) -> Self {
        Self { stage: Stage::new(input), schema, partitioned_by: None, updates: None }
    }

    /// Adds a step to the present stage's actors.
    pub fn then(mut self, step: impl OperatorPlan + 'static) -> Self {
        self.stage.operators.push(Arc::new(step));
        self
    }

    /// Starts a new stage.
    pub fn shuffle(self, routing: Routing, actors: Option<usize>) -> Self {
        let stages = match self.stage {
            // A union that does nothing else needs no actors of its own.
            Stage { input: StageInput::Shuffle { stages, routing: Routing::Forward, .. }, operators, .. }
                if operators.is_empty() =>
            {
                stages
            }
            stage => vec![stage],
        };
        let partitioned_by = if let Routing::ByKey(key) = &routing { Some(key.clone()) } else { None };
        Self {
            partitioned_by,
            updates: self.updates,
            ..Self::new(StageInput::Shuffle { stages, routing, actors }, self.schema)
        }
    }

    /// Notes that the last step made new columns, and where each came from.
    pub fn reshape(mut self, schema: SchemaRef, columns: &[Derivation]) -> Self {
        let follow = |old: Vec<usize>| -> Option<Vec<usize>> {
            old.iter().map(|&old| columns.iter().position(|new| *new == Derivation::Copy(old))).collect()
        };
        self.partitioned_by = self.partitioned_by.and_then(follow);
        self.updates = self.updates.map(|Updates { key, steady, fans_out }| {
            let steady = columns.iter().map(|column| match *column {
                Derivation::Copy(old) => steady[old],
                Derivation::Computed { steady } => steady,
            });
            Updates { key: key.and_then(follow), steady: steady.collect(), fans_out }
        });
        Self { schema, ..self }
    }

    pub fn fan_out(mut self) -> Self {
        self.updates.iter_mut().for_each(|updates| updates.fans_out = true);
        self
    }

    /// Whether `expr` is the same in every update of a group. Columns that are not in `schema` do not count.
    pub fn is_steady(&self, expr: &Expr, schema: &DFSchema) -> bool {
        let Some(updates) = &self.updates else { return true };
        let mut used = expr.column_refs().into_iter().filter_map(|column| schema.maybe_index_of_column(column));
        !expr.is_volatile() && used.all(|column| updates.steady[column])
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Derivation {
    /// The input's column of this number, unchanged.
    Copy(usize),
    Computed {
        steady: bool,
    },
}

/// Every column may be NULL between steps, since a deleted row need hold nothing but its key.
pub fn schema_of<'a>(columns: impl IntoIterator<Item = (&'a String, &'a DataType)>) -> SchemaRef {
    let fields = columns.into_iter().map(|(name, data_type)| Field::new(name, data_type.clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

pub fn row_schema(schema: &DFSchema) -> SchemaRef {
    schema_of(schema.fields().iter().map(|field| (field.name(), field.data_type())))
}
