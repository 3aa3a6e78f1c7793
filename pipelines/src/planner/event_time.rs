//! Which columns of a plan are event time.
//!
//! A watermark promises something only of the column that it was declared on. Copies of that column keep the promise.
//! What is computed from it does not, since the result could lie anywhere. A window of event time is event
//! time too, and so are its end and its `window_time`: no window that is still to come out ends before the watermark.

use std::time::Duration;

use arrow::datatypes::TimeUnit::Microsecond;
use arrow::datatypes::{DataType, Field};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan};
use swiftwater_engine::{Error, Result};
use swiftwater_operators::functions::TimeFunction;

use super::optimize::Sealed;
use super::spelling::spell;
use super::user_step::UserStep;
use super::watermark::WatermarkNode;

/// The event-time columns of one plan.
pub struct EventTimes<'a> {
    schema: &'a DFSchema,
    /// For each column that is event time, its watermark's delay.
    delays: Vec<Option<Duration>>,
    /// Whether any source under the plan has a watermark, even one whose column is gone.
    pub has_watermark: bool,
}

impl<'a> EventTimes<'a> {
    pub fn of(plan: &'a LogicalPlan) -> Self {
        let inputs = Sealed::inside(plan).map_or_else(|| plan.inputs(), |node| vec![node]);
        let inputs: Vec<_> = inputs.into_iter().map(Self::of).collect();
        let (schema, watermark) = (plan.schema(), WatermarkNode::of(plan));
        let by_name = |column: &Column| inputs.iter().find_map(|input| input.delay_of_column(column));
        let mut delays: Vec<_> = match (plan, &inputs[..]) {
            (LogicalPlan::SubqueryAlias(_), [input]) => input.delays.clone(),
            (LogicalPlan::Projection(node), [input]) => input.delays_of(&node.expr),
            (LogicalPlan::Distinct(Distinct::On(node)), [input]) => input.delays_of(&node.select_expr),
            (LogicalPlan::Union(_), _) => (0..schema.fields().len()).map(|column| in_all(&inputs, column)).collect(),
            (LogicalPlan::Aggregate(node), [input]) => {
                let given = input.given_window(&node.group_expr);
                let of_window = |(place, key)| match TimeFunction::called_by(key) {
                    Some((function, [time, ..])) if function.makes_windows() => input.delay_of(time),
                    _ => input.delay_of(key).filter(|_| given == Some(place)),
                };
                node.group_expr.iter().enumerate().map(of_window).collect()
            }
            // The user's code cannot be looked into, so a time that keeps its name is taken for a copy.
            _ if UserStep::of(plan).is_some() => {
                let is_time = |field: &Field| matches!(field.data_type(), DataType::Timestamp(Microsecond, _));
                schema
                    .iter()
                    .map(|(_, field)| by_name(&Column::from_name(field.name())).filter(|_| is_time(field)))
                    .collect()
            }
            (LogicalPlan::Extension(_), _) if watermark.is_none() && Sealed::inside(plan).is_none() => Vec::new(),
            _ => schema.columns().iter().map(by_name).collect(),
        };
        delays.resize(schema.fields().len(), None);
        if let Some(watermark) = watermark {
            delays[watermark.column] = Some(watermark.delay);
        }
        Self { schema, delays, has_watermark: watermark.is_some() || inputs.iter().any(|input| input.has_watermark) }
    }

    /// The columns of event time.
    pub fn columns(&self) -> impl Iterator<Item = Column> {
        self.schema.iter().zip(&self.delays).filter(|(_, delay)| delay.is_some()).map(|(field, _)| field.into())
    }

    /// The same, but for whole windows.
    pub fn timestamps(&self) -> Vec<Column> {
        self.columns().filter(|column| self.is_timestamp(&Expr::Column(column.clone()))).collect()
    }

    /// Among keys that make no windows, the place of one that is a window of an earlier aggregate.
    pub fn given_window(&self, keys: &[Expr]) -> Option<usize> {
        let makes_windows = |key| TimeFunction::called_by(key).is_some_and(|(function, _)| function.makes_windows());
        let place = keys.iter().position(|key| self.delay_of(key).is_some() && !self.is_timestamp(key));
        place.filter(|_| !keys.iter().any(makes_windows))
    }

    /// `None` unless `expr` is event time.
    pub fn delay_of(&self, expr: &Expr) -> Option<Duration> {
        match expr {
            Expr::Alias(alias) => self.delay_of(&alias.expr),
            Expr::Column(column) => self.delay_of_column(column),
            Expr::ScalarFunction(call) => match (TimeFunction::called_by(expr), &call.args[..]) {
                (Some((TimeFunction::WindowTime, _)), [window]) => self.delay_of(window),
                (None, [window, field]) if call.name() == "get_field" && spell(field) == "'end'" => {
                    self.delay_of(window)
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// The delay of `time`, which `step` needs to be event time.
    pub fn require(&self, time: &Expr, step: &str) -> Result<Duration> {
        self.delay_of(time).ok_or_else(|| {
            let name = spell(time);
            let help = match self.timestamps().first() {
                Some(column) => format!("use `{}`, or move the watermark", column.name),
                None if self.has_watermark => {
                    "select the watermark's column unchanged, and give every side of a union a watermark".to_owned()
                }
                None => format!("call `with_watermark` on `{name}` first, or give the source a `watermark`"),
            };
            Error::invalid(format!("{step} needs event time, and `{name}` has no watermark")).with_help(help)
        })
    }

    /// The same for a step that cannot take a whole window.
    pub fn require_timestamp(&self, time: &Expr, step: &str) -> Result<()> {
        self.require(time, step)?;
        if self.is_timestamp(time) {
            return Ok(());
        }
        Err(Error::invalid(format!("{step} needs a timestamp, not a window")).with_help("use its `window_time(..)`"))
    }

    fn is_timestamp(&self, expr: &Expr) -> bool {
        matches!(expr.get_type(self.schema), Ok(DataType::Timestamp(..)))
    }

    fn delays_of(&self, exprs: &[Expr]) -> Vec<Option<Duration>> {
        exprs.iter().map(|expr| self.delay_of(expr)).collect()
    }

    fn delay_of_column(&self, column: &Column) -> Option<Duration> {
        self.delays[self.schema.maybe_index_of_column(column)?]
    }
}

/// A column of a union is event time if it is so on every side.
fn in_all(sides: &[EventTimes], column: usize) -> Option<Duration> {
    sides.iter().try_fold(Duration::ZERO, |longest, side| Some(longest.max((*side.delays.get(column)?)?)))
}
