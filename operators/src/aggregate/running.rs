//! `sum`, `min`, `max` and `avg` as typed columns, with no dispatch or allocation for a row.
//!
//! Each is saved as the number of rows and then the value's own bytes.
//! In `OVER` the same rules fold stretches of rows, and a row is saved as just its value.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowNativeTypeOp, AsArray, NullBufferBuilder, PrimitiveArray, downcast_primitive};
use arrow::datatypes::*;
use swiftwater_engine::state::Slot;
use swiftwater_engine::{Error, Result};

use super::column::{Column, Journaled, Rows};
use super::count::count;
use super::trailing::{Fold, folding};
use crate::saved::{Saved, put_number};

/// The typed column for one of DataFusion's own functions, if there is one for these types. It has a `range`
/// in `OVER`.
pub fn typed_column(
    function: &str,
    argument: Option<&DataType>,
    result: &DataType,
    range: Option<i64>,
) -> Option<Box<dyn Column>> {
    let wanted = Wanted { result, range };
    macro_rules! extreme {
        ($type:ty) => {
            extreme::<$type>(wanted, function == "max")
        };
    }
    Some(match (function, result) {
        ("count", _) => count(range),
        ("sum", DataType::Int64) => sum::<Int64Type>(wanted),
        ("sum", DataType::UInt64) => sum::<UInt64Type>(wanted),
        ("sum", DataType::Float64) => sum::<Float64Type>(wanted),
        ("avg", DataType::Float64) => running::<Float64Type>(wanted, add, |total, rows| Some(total / rows as f64)),
        ("sum" | "avg", DataType::Decimal128(..)) => decimal::<Decimal128Type>(function, argument?, wanted)?,
        ("sum" | "avg", DataType::Decimal256(..)) => decimal::<Decimal256Type>(function, argument?, wanted)?,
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

#[derive(Clone, Copy)]
struct Wanted<'a> {
    result: &'a DataType,
    range: Option<i64>,
}

fn add<N: ArrowNativeTypeOp>(total: N, value: N) -> Option<N> {
    total.add_checked(value).ok()
}

fn sum<T: ArrowPrimitiveType>(wanted: Wanted) -> Box<dyn Column> {
    running::<T>(wanted, add, |total, _| Some(total))
}

fn extreme<T: ArrowPrimitiveType>(wanted: Wanted, greatest: bool) -> Box<dyn Column> {
    let better =
        move |best: T::Native, value: T::Native| Some(if value.is_gt(best) == greatest { value } else { best });
    running::<T>(wanted, better, |best, _| Some(best))
}

fn decimal<T: DecimalType>(function: &str, argument: &DataType, wanted: Wanted) -> Option<Box<dyn Column>> {
    let digits = |data_type: &DataType| match *data_type {
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => Some((precision, scale)),
        _ => None,
    };
    let ((_, given_scale), (precision, scale)) = (digits(argument)?, digits(wanted.result)?);
    let rescale = T::Native::usize_as(10).pow_checked(u32::try_from(scale - given_scale).ok()?).ok()?;
    let is_average = function == "avg";
    Some(running::<T>(wanted, add, move |total, rows| {
        let value =
            if is_average { total.mul_checked(rescale).ok()?.div_wrapping(T::Native::usize_as(rows)) } else { total };
        T::is_valid_decimal_precision(value, precision).then_some(value)
    }))
}

/// `combine` folds a value into those before it, and `finish` makes the result. Either gives `None` on overflow.
fn running<T: ArrowPrimitiveType>(
    wanted: Wanted,
    combine: impl Fn(T::Native, T::Native) -> Option<T::Native> + Send + 'static,
    finish: impl Fn(T::Native, usize) -> Option<T::Native> + Send + 'static,
) -> Box<dyn Column> {
    let rules = Rules::<T, _, _> { result: wanted.result.clone(), combine, finish, values: PhantomData };
    match wanted.range {
        Some(range) => folding(rules, range),
        None => Box::new(Running { tallies: Journaled::default(), rules }),
    }
}

struct Rules<T, Combine, Finish> {
    result: DataType,
    combine: Combine,
    finish: Finish,
    values: PhantomData<fn(T)>,
}

impl<T, Combine, Finish> Rules<T, Combine, Finish> {
    #[cold]
    fn overflow(&self) -> Error {
        Error::invalid(format!("the result overflows {}", self.result))
    }
}

impl<T, Combine, Finish> Fold for Rules<T, Combine, Finish>
where
    T: ArrowPrimitiveType,
    Combine: Fn(T::Native, T::Native) -> Option<T::Native> + Send + 'static,
    Finish: Fn(T::Native, usize) -> Option<T::Native> + Send + 'static,
{
    type Part = Tally<T::Native>;

    fn parts(&self, rows: &Rows) -> Result<Vec<Option<Self::Part>>> {
        let values = rows.arguments[0].as_primitive::<T>().values();
        Ok(rows.map_counted(|row| Tally { rows: 1, value: values[row] }))
    }

    #[inline]
    fn combine(&self, earlier: &Self::Part, later: &Self::Part) -> Result<Self::Part> {
        let value = match (earlier.rows, later.rows) {
            (0, _) => later.value,
            (_, 0) => earlier.value,
            _ => (self.combine)(earlier.value, later.value).ok_or_else(|| self.overflow())?,
        };
        Ok(Tally { rows: earlier.rows + later.rows, value })
    }

    fn results(&self, wholes: Vec<Option<Self::Part>>) -> Result<ArrayRef> {
        let finish = |whole: Self::Part| (self.finish)(whole.value, whole.rows).ok_or_else(|| self.overflow());
        let results = wholes.into_iter().map(|whole| whole.map(finish).transpose());
        Ok(Arc::new(results.collect::<Result<PrimitiveArray<T>>>()?.with_data_type(self.result.clone())))
    }

    fn save_part(&self, part: &Self::Part, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(part.value.to_byte_slice());
        Ok(())
    }

    fn load_part(&self, saved: &mut Saved) -> Result<Self::Part> {
        Ok(Tally { rows: 1, value: saved.native()? })
    }
}

struct Running<T: ArrowPrimitiveType, Combine, Finish> {
    tallies: Journaled<Tally<T::Native>>,
    rules: Rules<T, Combine, Finish>,
}

#[derive(Clone, Copy, Default)]
struct Tally<N> {
    rows: usize,
    value: N,
}

impl<T, Combine, Finish> Column for Running<T, Combine, Finish>
where
    T: ArrowPrimitiveType,
    Combine: Fn(T::Native, T::Native) -> Option<T::Native> + Send + 'static,
    Finish: Fn(T::Native, usize) -> Option<T::Native> + Send + 'static,
{
    fn update(&mut self, rows: Rows) -> Result<ArrayRef> {
        let rules = &self.rules;
        let (values, counted) = (rows.arguments[0].as_primitive::<T>().values(), rows.counted());
        let (mut results, mut nulls) = (Vec::with_capacity(values.len()), NullBufferBuilder::new(values.len()));
        self.tallies.begin_update();
        for (row, (&slot, &value)) in rows.slots.iter().zip(values).enumerate() {
            let tally = self.tallies.edit(slot);
            if counted.as_ref().is_none_or(|counted| counted.is_valid(row)) {
                *tally = rules.combine(tally, &Tally { rows: 1, value })?;
            }
            nulls.append(tally.rows > 0);
            results.push(if tally.rows == 0 {
                tally.value
            } else {
                (rules.finish)(tally.value, tally.rows).ok_or_else(|| rules.overflow())?
            });
        }
        Ok(Arc::new(PrimitiveArray::<T>::new(results.into(), nulls.finish()).with_data_type(rules.result.clone())))
    }

    fn undo(&mut self) {
        self.tallies.undo();
    }

    fn merge(&mut self, into: Slot, from: Slot) -> Result<()> {
        let tallies = &mut self.tallies.values;
        tallies[into] = self.rules.combine(&tallies[into], &tallies[from])?;
        Ok(())
    }

    fn clear(&mut self, slot: Slot) -> Result<()> {
        self.tallies.values[slot] = Tally::default();
        Ok(())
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
