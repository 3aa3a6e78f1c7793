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
    /// The grouping column that is a window, while it is whole.
    pub window: Option<usize>,
    /// One for each column.
    pub habits: Vec<Habit>,
    /// Whether a join or `unnest` may have made several rows of each update.
    pub fans_out: bool,
}

/// How a value varies among the rows of one group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Habit {
    /// It is the same in every update.
    pub steady: bool,
    /// It may differ between the rows that were made of one update.
    pub per_match: bool,
}

/// What a sink's key names, and so what a deleted row takes out of its table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deletes {
    Nothing,
    Groups,
    /// Single rows among those that a join or `unnest` made of a group.
    Matches,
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
            ..Self::new(StageInput::Shuffle { stages, routing, actors, schema: self.schema.clone() }, self.schema)
        }
    }

    /// Notes that the last step made new columns, and where each came from.
    pub fn reshape(mut self, schema: SchemaRef, columns: &[Derivation]) -> Self {
        let find = |wanted| columns.iter().position(|new| *new == wanted);
        let copy = |old| find(Derivation::Copy(old));
        self.partitioned_by = self.partitioned_by.and_then(|old| old.into_iter().map(copy).collect());
        self.updates = self.updates.map(|Updates { key, window, habits, fans_out }| {
            let habits = columns.iter().map(|column| match *column {
                Derivation::Copy(old) | Derivation::Edge(old) => habits[old],
                Derivation::Computed(habit) => habit,
            });
            let key =
                key.and_then(|old| old.into_iter().map(|old| copy(old).or(find(Derivation::Edge(old)))).collect());
            Updates { key, window: window.and_then(copy), habits: habits.collect(), fans_out }
        });
        Self { schema, ..self }
    }

    pub fn fan_out(mut self) -> Self {
        self.updates.iter_mut().for_each(|updates| updates.fans_out = true);
        self
    }

    pub fn habit(&self, column: usize) -> Habit {
        self.updates.as_ref().map_or(Habit { steady: true, per_match: false }, |updates| updates.habits[column])
    }

    /// Of `exprs` taken together. Columns that are not in `schema` do not count.
    pub fn habit_of<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>, schema: &DFSchema) -> Habit {
        let mut habit = Habit { steady: true, per_match: false };
        for expr in exprs {
            habit.steady &= !expr.is_volatile();
            for column in expr.column_refs().into_iter().filter_map(|column| schema.maybe_index_of_column(column)) {
                habit.steady &= self.habit(column).steady;
                habit.per_match |= self.habit(column).per_match;
            }
        }
        habit
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Derivation {
    /// The input's column of this number, unchanged.
    Copy(usize),
    /// The start or end of the window in the input's column of this number, which tells it from its key's others.
    Edge(usize),
    Computed(Habit),
}

/// Every column may be NULL between steps, since a deleted row need hold nothing but its key.
pub fn schema_of<'a>(columns: impl IntoIterator<Item = (&'a String, &'a DataType)>) -> SchemaRef {
    let fields = columns.into_iter().map(|(name, data_type)| Field::new(name, data_type.clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

pub fn row_schema(schema: &DFSchema) -> SchemaRef {
    schema_of(schema.fields().iter().map(|field| (field.name(), field.data_type())))
}
