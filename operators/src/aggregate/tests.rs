//! What only shows from inside: saved bytes, and functions that SQL cannot name. SQL cases cover the rest.

use arrow::array::RecordBatch;
use arrow::array::{AsArray, Int64Array, ListArray, StringViewArray};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type, Schema};
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result as DataFusionResult;
use datafusion::functions_aggregate::first_last::{first_value_udaf, last_value_udaf};
use datafusion::functions_aggregate::{array_agg::array_agg_udaf, count::count_udaf, sum::sum_udaf};
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::col;

use super::accumulated::Accumulated;
use super::column::Column;
use super::*;
use crate::saved::{Saved, put_array};

fn input() -> SchemaRef {
    let field: FieldRef = Arc::new(Field::new("n", DataType::Int64, true));
    Arc::new(Schema::new([field]))
}

/// One key of one aggregate over `n`.
struct Group {
    call: AggregateCall,
    column: Box<dyn Column>,
}

impl Group {
    fn new(function: Arc<AggregateUDF>, distinct: bool) -> Self {
        let builder = AggregateExprBuilder::new(function, vec![col("n", &input()).unwrap()]);
        let function = builder.schema(input()).alias("result").with_distinct(distinct).build().unwrap();
        let call = AggregateCall::new(Arc::new(function), None, &input()).unwrap();
        let mut column = call.new_column();
        column.push_empty().unwrap();
        Self { call, column }
    }

    fn add(&mut self, values: &[i64]) -> ArrayRef {
        self.try_add(values).unwrap()
    }

    fn try_add(&mut self, values: &[i64]) -> Result<ArrayRef> {
        let rows = RecordBatch::try_new(input(), vec![Arc::new(Int64Array::from(values.to_vec()))]).unwrap();
        self.call.update(&mut *self.column, Rows::of(&vec![0; values.len()]), &rows)
    }

    fn save(&mut self) -> Vec<u8> {
        let mut saved = Vec::new();
        self.column.save(0, &mut saved).unwrap();
        saved
    }
}

#[test]
fn saved_bytes_are_pinned() {
    let pinned: [(_, _, &[u8]); 4] = [
        (count_udaf(), false, &[2]),
        (sum_udaf(), false, &[2, 14, 0, 0, 0, 0, 0, 0, 0]),
        (count_udaf(), true, &[1, 9, 1, 7, 0, 0, 0, 0, 0, 0, 0, 1]),
        (array_agg_udaf(), true, b"\x01\0\0\x01\x08\0\0\0\0\x01\0\0\0\x01\0\0\x01\x08\x07\0\0\0\0\0\0\0"),
    ];
    for (function, distinct, bytes) in pinned {
        let mut group = Group::new(function.clone(), distinct);
        group.add(&[7, 7]);
        assert_eq!(group.save(), bytes, "{}", function.name());
    }
}

#[test]
fn a_saved_array_reads_back_whole_or_not_at_all() {
    let lists =
        ListArray::from_iter_primitive::<Int64Type, _, _>([Some(vec![Some(1)]), None, Some(vec![None, Some(2)])]);
    let texts = StringViewArray::from(vec![Some("longer than a view holds"), None]);
    for array in [Arc::new(lists.slice(1, 2)) as ArrayRef, Arc::new(texts)] {
        let mut bytes = Vec::new();
        put_array(&mut bytes, &array.to_data());
        assert_eq!(&Saved::new(&bytes).array(array.data_type()).unwrap(), &array);
        for length in 0..bytes.len() {
            assert!(Saved::new(&bytes[..length]).array(array.data_type()).is_err());
        }
    }
}

/// A sum that forgets everything whenever it is asked, and fails once it has gone below zero.
#[derive(Debug, Default)]
struct Forgetful(i64);

impl Accumulator for Forgetful {
    fn update_batch(&mut self, values: &[ArrayRef]) -> DataFusionResult<()> {
        self.0 += values[0].as_primitive::<Int64Type>().values().iter().sum::<i64>();
        if self.0 < 0 { exec_err!("overdrawn") } else { Ok(()) }
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> DataFusionResult<()> {
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> DataFusionResult<ScalarValue> {
        Ok(std::mem::take(&mut self.0).into())
    }

    fn state(&mut self) -> DataFusionResult<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

fn forgetful() -> Group {
    let (result, state) = (Arc::new(DataType::Int64), Arc::new(vec![DataType::Int64]));
    let make = Arc::new(|_: datafusion::logical_expr::function::AccumulatorArgs| Ok(Box::<Forgetful>::default() as _));
    let function = create_udaf("forgetful", vec![DataType::Int64], result, Volatility::Immutable, make, state);
    Group::new(Arc::new(function), false)
}

#[test]
fn an_accumulator_that_fails_halfway_is_taken_back() {
    let mut group = forgetful();
    group.add(&[5]);
    assert!(group.call.can_undo() && group.try_add(&[1, -9]).unwrap_err().message().contains("overdrawn"));
    group.column.undo();
    assert_eq!(group.add(&[-2]).as_primitive::<Int64Type>().values(), &[3]);
}

#[test]
fn an_accumulator_that_empties_itself_still_adds_up() {
    let mut group = forgetful();
    assert_eq!(group.add(&[1, 2]).as_primitive::<Int64Type>().values(), &[1, 3]);
    group.save();
    assert_eq!(group.add(&[4]).as_primitive::<Int64Type>().values(), &[7]);
}

#[test]
fn a_picked_value_and_datafusions_accumulator_load_each_others_bytes() {
    for (function, expected) in [(first_value_udaf(), 7), (last_value_udaf(), 9)] {
        let recipe = Group::new(function.clone(), false).call.recipe.unwrap();
        let as_accumulator = || {
            let mut group =
                Group { column: Box::new(Accumulated::new(recipe.clone())), ..Group::new(function.clone(), false) };
            group.column.push_empty().unwrap();
            group
        };
        let as_picked = || Group::new(function.clone(), false);
        for (mut saving, mut loading) in [(as_accumulator(), as_picked()), (as_picked(), as_accumulator())] {
            loading.column.load(0, &mut Saved::new(&saving.save())).unwrap();
            saving.add(&[7, 8, 9]);
            loading.column.load(0, &mut Saved::new(&saving.save())).unwrap();
            let result = loading.call.results(&mut *loading.column, Rows::of(&[0])).unwrap();
            assert_eq!(result.as_primitive::<Int64Type>().values(), &[expected]);
        }
    }
}
