//! `with_watermark`: says which column is a stream's event time, and how far out of order it may be.

use std::time::Duration;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, ExprSchemable, cast};
use swiftwater_connectors::formats::type_name;
use swiftwater_engine::time::parse_duration;
use swiftwater_engine::{Error, Result};

use super::expression::Named;
use super::{Expression, Stream};
use crate::dialect::{Relation, explain};
use crate::planner::WatermarkNode;

/// A length of time: a [`Duration`], or text such as `10 seconds`. Bad text is reported where it is used.
#[derive(Clone, Debug)]
pub struct Span(Result<Duration>);

/// The settings of a watermark. A delay alone can stand for them.
#[derive(Clone, Debug)]
#[must_use = "pass it to `with_watermark`"]
pub struct Watermark {
    delay: Span,
    idle_timeout: Option<Span>,
    future_limit: Option<Span>,
}

impl Watermark {
    /// A row may be this far behind the latest of its partition and still be on time.
    pub fn delay(delay: impl Into<Span>) -> Self {
        Self { delay: delay.into(), idle_timeout: None, future_limit: None }
    }

    /// A partition that has had no rows for this long stops holding the others back. By default it never does.
    pub fn idle_timeout(self, timeout: impl Into<Span>) -> Self {
        Self { idle_timeout: Some(timeout.into()), ..self }
    }

    /// A row that is further ahead of the clock is set aside, and moves no watermark. By default none is.
    pub fn future_limit(self, limit: impl Into<Span>) -> Self {
        Self { future_limit: Some(limit.into()), ..self }
    }
}

impl Stream {
    /// Makes `time` the stream's event time. It is a timestamp column, or a new one such as
    /// `to_timestamp_millis(sent) AS ts`. A timestamp of another unit becomes one of microseconds.
    pub fn with_watermark(self, time: impl Into<Expression>, watermark: impl Into<Watermark>) -> Result<Self> {
        let Watermark { delay, idle_timeout, future_limit } = watermark.into();
        let delay = delay.of("delay")?;
        let idle_timeout = idle_timeout.map(|span| span.of("idleTimeout")).transpose()?;
        let future_limit = future_limit.map(|span| span.of("futureLimit")).transpose()?;
        if idle_timeout == Some(Duration::ZERO) {
            return Err(Error::invalid("`idleTimeout` must be longer than zero").for_option("idleTimeout"));
        }
        let origin = self.origin.clone();
        let (stream, time) = self.with_event_time(time.into()).map_err(|error| error.for_option("column"))?;
        let Relation { plan: input, hidden } = stream.relation;
        let column = input.schema().index_of_column(&time).map_err(explain)?;
        let plan = WatermarkNode { input, column, delay, idle_timeout, future_limit }.into_plan();
        Ok(Self { relation: Relation { plan, hidden }, origin, ..stream })
    }

    /// The stream with `time` as a column of microseconds, and that column.
    fn with_event_time(self, time: Expression) -> Result<(Self, Column)> {
        let Ok([Named { expr, name }]) = <[Named; 1]>::try_from(self.scope().list([time])?) else {
            return Err(Error::invalid("event time is one column, not `*`"));
        };
        let expr = match expr.get_type(self.relation.schema()).map_err(explain)? {
            DataType::Timestamp(TimeUnit::Microsecond, _) => expr,
            DataType::Timestamp(_, zone) => cast(expr, DataType::Timestamp(TimeUnit::Microsecond, zone)),
            other => {
                return Err(Error::invalid(format!("event time `{name}` is {}, not TIMESTAMP", type_name(&other)))
                    .with_help(format!("convert it, as in `to_timestamp_millis({name}) AS ts`")));
            }
        };
        match expr {
            Expr::Column(column) if column.name == name => Ok((self, column)),
            computed => Ok((self.with_column(&name, computed)?, Column::from_name(name))),
        }
    }
}

impl Span {
    pub(crate) fn of(self, option: &str) -> Result<Duration> {
        self.0.map_err(|error| error.context(format!("`{option}`")).for_option(option))
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(Ok(duration))
    }
}

impl From<&str> for Span {
    fn from(text: &str) -> Self {
        Self(parse_duration(text))
    }
}

impl<Delay: Into<Span>> From<Delay> for Watermark {
    fn from(delay: Delay) -> Self {
        Self::delay(delay)
    }
}
