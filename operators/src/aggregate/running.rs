//! `count`, `sum`, `min`, `max` and `avg` as typed columns, with no dispatch or allocation for a row.
//!
//! A count is saved as one number. The others are saved as the number of rows and then the value's own bytes.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowNativeTypeOp, AsArray, Int64Array, NullBufferBuilder, PrimitiveArray, downcast_primitive,
};
use arrow::datatypes::*;
use swiftwater_engine::state::Slot;
use swiftwater_engine::{Error, Result};

use super::column::{Column, Journaled, Rows};
use super::saved::{Saved, put_number};

/// The typed column for one of DataFusion's own functions, if there is one for these types.
pub fn typed_column(function: &str, argument: Option<&DataType>, result: &DataType) -> Option<Box<dyn Column>> {
    macro_rules! extreme {
        ($type:ty) => {
            extreme::<$type>(result, function == "max")
        };
    }
    Some(match (function, result) {
        ("count", _) => Box::new(Count::default()),
        ("sum", DataType::Int64) => sum::<Int64Type>(result),
        ("sum", DataType::UInt64) => sum::<UInt64Type>(result),
        ("sum", DataType::Float64) => sum::<Float64Type>(result),
        ("avg", DataType::Float64) => running::<Float64Type>(result, add, |total, rows| Some(total / rows as f64)),
        ("sum" | "avg", DataType::Decimal128(..)) => decimal::<Decimal128Type>(function, argument?, result)?,
        ("sum" | "avg", DataType::Decimal256(..)) => decimal::<Decimal256Type>(function, argument?, result)?,
        // Intervals have no natural order, so they follow DataFusion's.
        ("min" | "max", _) if argument == Some(result) && !matches!(result, DataType::Interval(_)) => {
            downcast_primitive! {
                result => (extreme),
                _ => return None,
            }
        }
        _ => return None,
    })
}

fn add<N: ArrowNativeTypeOp>(total: N, value: N) -> Option<N> {
    total.add_checked(value).ok()
}

fn sum<T: ArrowPrimitiveType>(result: &DataType) -> Box<dyn Column> {
    running::<T>(result, add, |total, _| Some(total))
}

fn extreme<T: ArrowPrimitiveType>(result: &DataType, greatest: bool) -> Box<dyn Column> {
    let better =
        move |best: T::Native, value: T::Native| Some(if value.is_gt(best) == greatest { value } else { best });
    running::<T>(result, better, |best, _| Some(best))
}

fn decimal<T: DecimalType>(function: &str, argument: &DataType, result: &DataType) -> Option<Box<dyn Column>> {
    let digits = |data_type: &DataType| match *data_type {
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => Some((precision, scale)),
        _ => None,
    };
    let ((_, given_scale), (precision, scale)) = (digits(argument)?, digits(result)?);
    let rescale = T::Native::usize_as(10).pow_checked(u32::try_from(scale - given_scale).ok()?).ok()?;
    let is_average = function == "avg";
    Some(running::<T>(result, add, move |total, rows| {
        let value =
            if is_average { total.mul_checked(rescale).ok()?.div_wrapping(T::Native::usize_as(rows)) } else { total };
        T::is_valid_decimal_precision(value, precision).then_some(value)
    }))
}

/// `combine` folds a value into those before it, and `finish` makes the result. Either gives `None` on overflow.
fn running<T: ArrowPrimitiveType>(
    result: &DataType,
    combine: impl Fn(T::Native, T::Native) -> Option<T::Native> + Send + 'static,
    finish: impl Fn(T::Native, usize) -> Option<T::Native> + Send + 'static,
) -> Box<dyn Column> {
    Box::new(Running::<T, _, _> { tallies: Journaled::default(), result: result.clone(), combine, finish })
}

struct Running<T: ArrowPrimitiveType, Combine, Finish> {
    tallies: Journaled<Tally<T::Native>>,
    result: DataType,
    combine: Combine,
    finish: Finish,
}

#[derive(Clone, Copy, Default)]
struct Tally<N> {
    rows: usize,
    value: N,
}

impl<T, Combine, Finish> Column for Running<T, Combine, Finish>
where
    T: ArrowPrimitiveType,
    Combine: Fn(T::Native, T::Native) -> Option<T::Native> + Send,
    Finish: Fn(T::Native, usize) -> Option<T::Native> + Send,
{
    fn update(&mut self, rows: Rows) -> Result<ArrayRef> {
        let overflow = || Error::invalid(format!("the result overflows {}", self.result));
        let (values, counted) = (rows.arguments[0].as_primitive::<T>().values(), rows.counted());
        let (mut results, mut nulls) = (Vec::with_capacity(values.len()), NullBufferBuilder::new(values.len()));
        self.tallies.begin_update();
        for (row, (&slot, &value)) in rows.slots.iter().zip(values).enumerate() {
            let tally = self.tallies.edit(slot);
            if counted.as_ref().is_none_or(|counted| counted.is_valid(row)) {
                tally.value =
                    if tally.rows == 0 { value } else { (self.combine)(tally.value, value).ok_or_else(overflow)? };
                tally.rows += 1;
            }
            nulls.append(tally.rows > 0);
            results.push(if tally.rows == 0 {
                tally.value
            } else {
                (self.finish)(tally.value, tally.rows).ok_or_else(overflow)?
            });
        }
        Ok(Arc::new(PrimitiveArray::<T>::new(results.into(), nulls.finish()).with_data_type(self.result.clone())))
    }

    fn undo(&mut self) {
        self.tallies.undo();
    }

    fn push_empty(&mut self) -> Result<()> {
        self.tallies.values.push(Tally::default());
        Ok(())
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        let Tally { rows, value } = self.tallies.values[slot];
        put_number(out, rows);
        out.extend_from_slice(value.to_byte_slice());
        Ok(())
    }

    fn load(&mut self, slot: Slot, saved: &mut Saved) -> Result<()> {
        self.tallies.values[slot] = Tally { rows: saved.number()?, value: saved.native()? };
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.tallies.values.bytes()
    }
}

#[derive(Default)]
struct Count(Journaled<i64>);

impl Column for Count {
    fn update(&mut self, rows: Rows) -> Result<ArrayRef> {
        let counted = rows.counted();
        self.0.begin_update();
        let counts = rows.slots.iter().enumerate().map(|(row, &slot)| {
            let count = self.0.edit(slot);
            *count += i64::from(counted.as_ref().is_none_or(|counted| counted.is_valid(row)));
            *count
        });
        Ok(Arc::new(Int64Array::from(counts.collect::<Vec<_>>())))
    }

    fn undo(&mut self) {
        self.0.undo();
    }

    fn push_empty(&mut self) -> Result<()> {
        self.0.values.push(0);
        Ok(())
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        put_number(out, self.0.values[slot] as usize);
        Ok(())
    }

    fn load(&mut self, slot: Slot, saved: &mut Saved) -> Result<()> {
        self.0.values[slot] = saved.number()? as i64;
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.0.values.bytes()
    }
}
