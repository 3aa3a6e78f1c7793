//! Where a partitioned read cuts its table. The bounds place the cuts, and never filter rows.

use arrow::array::{AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use swiftwater_engine::{Error, Literal, Result};

use super::names::find_column;
use super::{Column, Dialect};
use crate::formats::{timestamp_type, type_name};
use crate::options::blame;

pub(super) struct Partitioning {
    pub column: String,
    pub lower: String,
    pub upper: String,
    pub count: usize,
}

impl Partitioning {
    /// One condition for each partition, or none for a single one.
    pub fn conditions(&self, columns: &[Column], dialect: &dyn Dialect) -> Result<Vec<String>> {
        let found = find_column(&self.column, columns.iter().map(|column| column.name.as_str()));
        let Column { name, data_type, expression, .. } = &columns[found.map_err(blame("partitionColumn"))?];
        let (unit, literal): (_, fn(i64) -> Literal) = match data_type {
            DataType::Date32 => (DataType::Date32, |days| Literal::Date(days as i32)),
            DataType::Timestamp(..) => (timestamp_type(), Literal::Timestamp),
            number if number.is_numeric() => (DataType::Int64, Literal::Integer),
            other => {
                let problem = format!("`{name}` is {}, and not a number, a date or a timestamp", type_name(other));
                return Err(blame("partitionColumn")(Error::invalid(problem)));
            }
        };
        let lower = bound(&self.lower, &unit).map_err(blame("lowerBound"))?;
        let upper = bound(&self.upper, &unit).map_err(blame("upperBound"))?;
        if lower > upper {
            return Err(blame("lowerBound")(Error::invalid("it is above `upperBound`")));
        }
        let cuts = cuts(lower, upper, self.count).map(|cut| dialect.literal(&literal(cut), data_type));
        let cuts = cuts.collect::<Option<Vec<_>>>();
        let cuts = cuts.ok_or_else(|| Error::invalid("the bounds are outside the database's range"))?;
        let first = cuts.first().map(|cut| format!("({expression} < {cut} OR {expression} IS NULL)"));
        let middle = cuts.windows(2).map(|cut| format!("{expression} >= {} AND {expression} < {}", cut[0], cut[1]));
        let last = cuts.last().map(|cut| format!("{expression} >= {cut}"));
        Ok(first.into_iter().chain(middle).chain(last).collect())
    }
}

fn bound(text: &str, unit: &DataType) -> Result<i64> {
    let parsed = cast(&cast(&StringArray::from(vec![text.trim()]), unit)?, &DataType::Int64)?;
    let value = parsed.as_primitive::<Int64Type>().iter().next().flatten();
    value.ok_or_else(|| Error::invalid(format!("`{text}` is not a {}", type_name(unit))))
}

/// Spark's cuts: equal strides, with the remainder shared between the first partition and the last.
fn cuts(lower: i64, upper: i64, count: usize) -> impl Iterator<Item = i64> {
    let span = i128::from(upper) - i128::from(lower);
    let count = span.min(count as i128).max(1);
    let (stride, shift) = (span / count, (span % count + 1) / 2);
    (1..count).map(move |index| (i128::from(lower) + shift + index * stride) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cuts_are_sparks() {
        let cuts = |lower, upper, count| cuts(lower, upper, count).collect::<Vec<_>>();
        assert_eq!(cuts(0, 10, 4), [3, 5, 7]);
        assert_eq!(cuts(0, 11, 4), [4, 6, 8]);
        assert_eq!(cuts(5, 8, 10), [6, 7]);
        assert_eq!(cuts(i64::MIN, i64::MAX, 2), [0]);
        assert!(cuts(7, 7, 4).is_empty() && cuts(0, 100, 1).is_empty());
    }
}
