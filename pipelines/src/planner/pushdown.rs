//! Reading a table that streams in parts, and offering it the filters that it can understand.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::TryStreamExt;
use swiftwater_engine::{Comparison, Error, Literal, Part, PartitionedTable, Predicate, Scan};
use swiftwater_operators::into_datafusion;

/// A longer `NOT IN` would nest too deep.
const MOST_EXCLUDED: usize = 32;

pub async fn scan(
    name: &str,
    table: &dyn PartitionedTable,
    columns: Option<&Vec<usize>>,
    filters: &[Expr],
    limit: Option<usize>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = table.schema();
    let scan = Scan {
        columns: columns.cloned().unwrap_or_else(|| Scan::all(&schema).columns),
        filters: filters.iter().filter_map(|filter| predicate(filter, &schema)).collect(),
        limit: limit.filter(|_| filters.is_empty()),
    };
    let (name, schema) = (name.to_owned(), Arc::new(schema.project(&scan.columns)?));
    let parts = table.parts(&scan).await.map_err(|error| into_datafusion(in_table(&name, error)))?;
    if parts.is_empty() {
        return Ok(Arc::new(EmptyExec::new(schema)));
    }
    let partition = |part| Arc::new(Partition { name: name.clone(), schema: schema.clone(), part }) as _;
    let partitions = parts.into_iter().map(partition).collect();
    Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, scan.limit)?))
}

pub fn in_table(name: &str, error: Error) -> Error {
    error.context(format!("table `{name}`"))
}

struct Partition {
    name: String,
    schema: SchemaRef,
    part: Part,
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let name = self.name.clone();
        let rows = (self.part)().map_err(move |error| into_datafusion(in_table(&name, error)));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), rows))
    }
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// A predicate that holds wherever `filter` does.
pub fn predicate(filter: &Expr, schema: &Schema) -> Option<Predicate> {
    let column = |expr: &Expr| schema.index_of(&expr.try_as_col()?.name).ok();
    let value = |column: usize, expr: &Expr| literal(expr.as_literal()?, schema.field(column).data_type());
    let compare = |subject: &Expr, comparison, other: &Expr| {
        let column = column(subject)?;
        Some(Predicate::Compare { column, comparison, value: value(column, other)? })
    };
    let is = |subject: &Expr, wanted| compare(subject, Comparison::Equal, &lit(wanted));
    let and = |left, right| Predicate::And(Box::new(left), Box::new(right));
    match filter {
        Expr::Column(_) => is(filter, true),
        Expr::IsTrue(subject) => is(subject, true),
        Expr::Not(subject) | Expr::IsFalse(subject) => is(subject, false),
        Expr::IsNull(subject) => column(subject).map(Predicate::IsNull),
        Expr::IsNotNull(subject) => column(subject).map(Predicate::IsNotNull),
        Expr::InList(test) if test.negated => {
            let excluded = test.list.iter().take(MOST_EXCLUDED);
            excluded.filter_map(|other| compare(&test.expr, Comparison::NotEqual, other)).reduce(and)
        }
        Expr::InList(test) if !test.list.is_empty() => {
            let column = column(&test.expr)?;
            Some(Predicate::In {
                column,
                values: test.list.iter().map(|one| value(column, one)).collect::<Option<_>>()?,
            })
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            [left, right].into_iter().filter_map(|side| predicate(side, schema)).reduce(and)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            Some(Predicate::Or(predicate(left, schema)?.into(), predicate(right, schema)?.into()))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            compare(left, comparison(*op)?, right).or_else(|| compare(right, comparison(op.swap()?)?, left))
        }
        _ => None,
    }
}

fn comparison(operator: Operator) -> Option<Comparison> {
    Some(match operator {
        Operator::Eq => Comparison::Equal,
        Operator::NotEq => Comparison::NotEqual,
        Operator::Lt => Comparison::Less,
        Operator::LtEq => Comparison::LessOrEqual,
        Operator::Gt => Comparison::Greater,
        Operator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

fn literal(value: &ScalarValue, column_type: &DataType) -> Option<Literal> {
    // Systems disagree on NaN, and on whether the two zeros are equal.
    let float = |value: f64| (value != 0.0 && !value.is_nan()).then_some(Literal::Float(value));
    match *value {
        _ if column_type.is_string() => Some(Literal::Text(value.try_as_str()??.to_owned())),
        _ if value.data_type() != *column_type => None,
        ScalarValue::Boolean(value) => value.map(Literal::Boolean),
        ScalarValue::Int8(value) => Some(Literal::Integer(value?.into())),
        ScalarValue::Int16(value) => Some(Literal::Integer(value?.into())),
        ScalarValue::Int32(value) => Some(Literal::Integer(value?.into())),
        ScalarValue::Int64(value) => value.map(Literal::Integer),
        ScalarValue::Float32(value) => float(value?.into()),
        ScalarValue::Float64(value) => float(value?),
        ScalarValue::Decimal128(digits, _, scale) => Some(Literal::Decimal(digits?, scale)),
        ScalarValue::Date32(days) => days.map(Literal::Date),
        ScalarValue::TimestampMicrosecond(micros, _) => micros.map(Literal::Timestamp),
        _ => None,
    }
}
