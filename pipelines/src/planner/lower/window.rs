//! A `window(..)` or `session_window(..)` among the keys of a `GROUP BY`, or a window that an earlier one made.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, cast};
use swiftwater_engine::{Error, Result};
use swiftwater_operators::functions::{TimeFunction, time_type};
use swiftwater_operators::{WindowShape, from_datafusion};

use crate::planner::event_time::EventTimes;

pub struct WindowKey {
    /// Its place among the keys.
    pub place: usize,
    pub shape: WindowShape,
    /// A timestamp in microseconds.
    pub time: Expr,
    /// The rows bring the window with them. It stays a key like any other, and its last microsecond closes the group.
    pub is_given: bool,
}

impl WindowKey {
    /// Fixed windows that only ever give updates can do without a watermark, and then never close.
    pub fn of(node: &Aggregate, must_close: bool) -> Result<Option<Self>> {
        let times = EventTimes::of(&node.input);
        if let Some(place) = times.given_window(&node.group_expr) {
            let time = TimeFunction::WindowTime.udf().call(vec![node.group_expr[place].clone().unalias()]);
            return Ok(Some(Self { place, shape: WindowShape::fixed(1, 1, 0)?, time, is_given: true }));
        }
        let mut windows = node.group_expr.iter().enumerate().filter_map(|(place, key)| {
            let (function, arguments) = TimeFunction::called_by(key)?;
            function.makes_windows().then_some((place, function, arguments.split_first()?))
        });
        let Some((place, function, (time, lengths))) = windows.next() else { return Ok(None) };
        if windows.next().is_some() {
            return Err(Error::invalid("a GROUP BY can have only one window").with_help("write a flow for each"));
        }
        let shape = function.shape(lengths.iter().map(Expr::as_literal))?;
        match shape {
            WindowShape::Sessions { .. } => drop(times.require(time, "a session window")?),
            _ if must_close => drop(times.require(time, "a window whose final rows are wanted")?),
            _ if times.has_watermark => drop(times.require(time, "a window")?),
            WindowShape::Fixed(_) => {}
        }
        let given = time.get_type(node.input.schema()).map_err(from_datafusion)?;
        let time = match time_type(&given).ok_or_else(|| function.misuse())? {
            wanted if wanted == given => time.clone(),
            _ if matches!(given, DataType::Struct(_)) => TimeFunction::WindowTime.udf().call(vec![time.clone()]),
            wanted => cast(time.clone(), wanted),
        };
        Ok(Some(Self { place, shape, time, is_given: false }))
    }
}
