//! Predicates as SQL. The engine checks them again, so a condition may let too many rows through, but never too few.

use swiftwater_engine::{Comparison, Predicate};

use super::{Column, Comparable, Dialect};

/// Some systems refuse a longer `IN` list.
const MOST_VALUES: usize = 1000;

/// `None` stands for true.
pub(super) fn condition(predicate: &Predicate, columns: &[Column], dialect: &dyn Dialect) -> Option<String> {
    let usable = |index: usize, needed| Some(&columns[index]).filter(|column| column.comparable >= needed);
    let part = |predicate| condition(predicate, columns, dialect);
    Some(match predicate {
        Predicate::Compare { column, comparison, value } => {
            let needed = if *comparison == Comparison::Equal { Comparable::Equality } else { Comparable::Order };
            let column = usable(*column, needed)?;
            format!("{} {} {}", column.expression, comparison.sql(), dialect.literal(value, &column.data_type)?)
        }
        Predicate::In { column, values } => {
            let column = usable(*column, Comparable::Equality).filter(|_| values.len() <= MOST_VALUES)?;
            let values = values.iter().map(|value| dialect.literal(value, &column.data_type));
            format!("{} IN ({})", column.expression, values.collect::<Option<Vec<_>>>()?.join(", "))
        }
        Predicate::IsNull(column) => format!("{} IS NULL", usable(*column, Comparable::Nulls)?.expression),
        Predicate::IsNotNull(column) => format!("{} IS NOT NULL", usable(*column, Comparable::Nulls)?.expression),
        Predicate::And(left, right) => match (part(left), part(right)) {
            (Some(left), Some(right)) => format!("({left} AND {right})"),
            (left, right) => left.or(right)?,
        },
        Predicate::Or(left, right) => format!("({} OR {})", part(left)?, part(right)?),
    })
}
