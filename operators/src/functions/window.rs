//! `window`, `session_window` and `window_time`, and the mark that `WITHIN WATERMARK` leaves in a query.
//!
//! In a stream's `GROUP BY` the planner reads a window's shape from the call, and never evaluates it. Elsewhere only
//! a tumbling window has a value, since it is the only kind that follows from one row alone.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, TimestampMicrosecondArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit, TimestampMicrosecondType};
use datafusion::common::ScalarValue;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use swiftwater_engine::time::{micros, parse_duration};
use swiftwater_engine::{Error, Result};

use crate::{WindowShape, into_datafusion};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TimeFunction {
    Window,
    SessionWindow,
    WindowTime,
    WithinWatermark,
}

impl TimeFunction {
    pub const ALL: [Self; 4] = [Self::Window, Self::SessionWindow, Self::WindowTime, Self::WithinWatermark];

    pub fn name(self) -> &'static str {
        match self {
            Self::Window => "window",
            Self::SessionWindow => "session_window",
            Self::WindowTime => "window_time",
            Self::WithinWatermark => "within_watermark",
        }
    }

    pub fn makes_windows(self) -> bool {
        matches!(self, Self::Window | Self::SessionWindow)
    }

    pub fn udf(self) -> Arc<ScalarUDF> {
        let signature = match self {
            Self::WithinWatermark => Signature::nullary(Volatility::Immutable),
            _ => Signature::variadic_any(Volatility::Immutable),
        };
        Arc::new(Udf { function: self, signature }.into())
    }

    /// The function that `expr` calls, if it is one of these, and its arguments.
    pub fn called_by(expr: &Expr) -> Option<(Self, &[Expr])> {
        match expr {
            Expr::Alias(alias) => Self::called_by(&alias.expr),
            Expr::ScalarFunction(call) => Some((call.func.inner().downcast_ref::<Udf>()?.function, &call.args)),
            _ => None,
        }
    }

    /// `lengths` are the arguments after the time. One that is not a constant is `None`.
    pub fn shape<'a>(self, lengths: impl IntoIterator<Item = Option<&'a ScalarValue>>) -> Result<WindowShape> {
        let lengths = lengths.into_iter().map(constant_length).collect::<Result<Vec<_>>>();
        match (self, &lengths.map_err(|error| error.context(format!("`{}`", self.name())))?[..]) {
            (Self::Window, &[size]) => WindowShape::fixed(size, size, 0),
            (Self::Window, &[size, slide]) => WindowShape::fixed(size, slide, 0),
            (Self::Window, &[size, slide, offset]) => WindowShape::fixed(size, slide, offset),
            (Self::SessionWindow, &[gap]) => WindowShape::sessions(gap),
            _ => Err(self.misuse()),
        }
    }

    pub fn misuse(self) -> Error {
        Error::invalid(match self {
            Self::Window => "`window` takes a timestamp and a size, and then perhaps a slide and an offset",
            Self::SessionWindow => "`session_window` takes a timestamp and a gap",
            Self::WindowTime => "`window_time` takes one window",
            Self::WithinWatermark => "WITHIN WATERMARK belongs after a stream's `DISTINCT ON (..)`",
        })
    }
}

/// The microseconds in `'10 seconds'` or `INTERVAL '10 seconds'`. A day has 24 hours.
pub fn constant_length(value: Option<&ScalarValue>) -> Result<i64> {
    let uneven = || Error::invalid("months and years have no fixed length").with_help("count in days");
    match (value, value.and_then(|value| value.try_as_str().flatten())) {
        (_, Some(text)) if ["month", "year"].iter().any(|unit| text.to_lowercase().contains(unit)) => Err(uneven()),
        (_, Some(text)) => match text.trim().strip_prefix('-') {
            Some(length) => Ok(-micros(parse_duration(length)?)),
            None => Ok(micros(parse_duration(text)?)),
        },
        (Some(ScalarValue::IntervalMonthDayNano(Some(interval))), _) if interval.months != 0 => Err(uneven()),
        (Some(ScalarValue::IntervalMonthDayNano(Some(interval))), _) => {
            Ok(i64::from(interval.days).saturating_mul(86_400_000_000).saturating_add(interval.nanoseconds / 1000))
        }
        _ => Err(Error::invalid("a length of time must be a constant, such as '10 seconds'")),
    }
}

/// The type of the event time in a timestamp, or in a window.
pub fn time_type(of: &DataType) -> Option<DataType> {
    match of {
        DataType::Timestamp(_, zone) => Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
        DataType::Struct(fields) if fields.iter().map(|field| field.name()).eq(["start", "end"]) => {
            Some(fields[1].data_type()).filter(|end| matches!(end, DataType::Timestamp(..))).and_then(time_type)
        }
        _ => None,
    }
}

pub(crate) fn window_column(
    window_type: &DataType,
    bounds: impl Iterator<Item = (i64, i64)>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let DataType::Struct(fields) = window_type else { return Err(Error::internal("a window is a struct")) };
    let (starts, ends): (Vec<_>, Vec<_>) = bounds.unzip();
    let column = |times: Vec<i64>| {
        let times = TimestampMicrosecondArray::new(times.into(), nulls.clone());
        Arc::new(times.with_data_type(fields[0].data_type().clone())) as ArrayRef
    };
    Ok(Arc::new(StructArray::try_new(fields.clone(), vec![column(starts), column(ends)], nulls)?))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Udf {
    function: TimeFunction,
    signature: Signature,
}

impl Udf {
    fn result_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let time = arguments.first().and_then(time_type).ok_or_else(|| self.function.misuse());
        match (self.function, arguments) {
            (TimeFunction::WithinWatermark, _) => Ok(DataType::Boolean),
            (TimeFunction::WindowTime, [DataType::Struct(_)]) => time,
            (TimeFunction::WindowTime, _) => Err(self.function.misuse()),
            _ => time
                .map(|time| ["start", "end"].map(|name| Field::new(name, time.clone(), true)))
                .map(|fields| DataType::Struct(fields.into_iter().collect())),
        }
    }

    fn evaluate(&self, call: &ScalarFunctionArgs) -> Result<ArrayRef> {
        let Some((time, lengths)) = call.args.split_first() else { return Err(self.function.misuse()) };
        let times = event_times(&time.to_array(call.number_rows).map_err(crate::from_datafusion)?)?;
        if self.function == TimeFunction::WindowTime {
            return Ok(Arc::new(times));
        }
        let constants = lengths.iter().map(|length| match length {
            ColumnarValue::Scalar(value) => Some(value),
            ColumnarValue::Array(_) => None,
        });
        match self.function.shape(constants)? {
            WindowShape::Fixed(grid) if grid.size == grid.slide => {
                let bounds = times.values().iter().map(|&time| grid.last_start(time)).map(|at| (at, grid.end(at)));
                window_column(call.return_field.data_type(), bounds, times.nulls().cloned())
            }
            _ => Err(only_in_group_by()),
        }
    }
}

pub fn only_in_group_by() -> Error {
    Error::invalid("sliding and session windows can only be keys of a stream's GROUP BY")
}

/// A window's time is its last microsecond.
fn event_times(column: &ArrayRef) -> Result<TimestampMicrosecondArray> {
    let time_type = time_type(column.data_type()).ok_or_else(|| Error::internal("the type was checked"))?;
    let Some(windows) = column.as_struct_opt() else { return Ok(cast(column, &time_type)?.as_primitive().clone()) };
    let ends = cast(windows.column(1), &time_type)?;
    let last = ends.as_primitive::<TimestampMicrosecondType>().values().iter().map(|end| end.saturating_sub(1));
    let nulls = NullBuffer::union(windows.nulls(), ends.nulls());
    Ok(TimestampMicrosecondArray::new(last.collect(), nulls).with_data_type(time_type))
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> DataFusionResult<DataType> {
        self.result_type(arguments).map_err(into_datafusion)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> DataFusionResult<FieldRef> {
        let types: Vec<_> = call.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        if self.function.makes_windows() {
            self.function.shape(call.scalar_arguments.iter().skip(1).copied()).map_err(into_datafusion)?;
        }
        Ok(Arc::new(Field::new(self.name(), self.return_type(&types)?, true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        self.evaluate(&call).map(ColumnarValue::Array).map_err(into_datafusion)
    }
}
