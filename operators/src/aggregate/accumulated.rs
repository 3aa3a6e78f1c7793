//! Any aggregate at all, through one DataFusion [`Accumulator`] for each key.
//!
//! A batch query asks an accumulator for its answer once, at the end, so `state` and `evaluate` are allowed to empty
//! it. Here it has to go on living after both. It is saved as the arrays of its `state`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use swiftwater_engine::Result;
use swiftwater_engine::state::{Slot, SlotVec};

use super::column::{Column, Rows};
use super::trailing::Fold;
use crate::from_datafusion;
use crate::saved::{Saved, put_array};
use crate::stateless::conform;

/// An aggregate function, and the care that its accumulators need.
pub struct Recipe {
    pub function: Arc<AggregateFunctionExpr>,
    pub state_types: Vec<DataType>,
    /// DataFusion's own survive evaluation, and no row's value makes them fail.
    pub is_built_in: bool,
    /// The function expects its rows sorted, but merges sorted states in any order.
    merges_each_row: bool,
    /// The function may keep what it is given, and a slice would keep its whole batch alive.
    keeps_rows: bool,
}

impl Recipe {
    pub fn new(function: Arc<AggregateFunctionExpr>, is_built_in: bool) -> DataFusionResult<Self> {
        let state_types: Vec<_> = function.state_fields()?.iter().map(|field| field.data_type().clone()).collect();
        let needs_order = !function.order_bys().is_empty() && function.order_sensitivity().hard_requires();
        let recipe = Self {
            is_built_in,
            merges_each_row: needs_order && !function.fun().supports_within_group_clause(),
            keeps_rows: state_types.iter().any(DataType::is_nested),
            function,
            state_types,
        };
        // Finds wrong arguments now, rather than at the first row.
        recipe.function.create_accumulator()?;
        Ok(recipe)
    }

    /// Whether its state is a few plain values, however many rows it has had. Sketches are not.
    pub fn has_small_state(&self) -> bool {
        let is_extreme = matches!(self.function.fun().name(), "min" | "max");
        is_extreme || self.state_types.iter().all(|state| state.is_primitive() || *state == DataType::Boolean)
    }

    pub fn save_state(&self, state: &[ArrayRef], out: &mut Vec<u8>) -> Result<()> {
        for (array, data_type) in state.iter().zip(&self.state_types) {
            put_array(out, &conform(array.clone(), data_type)?.to_data());
        }
        Ok(())
    }

    pub fn load_state(&self, saved: &mut Saved) -> Result<Vec<ArrayRef>> {
        self.state_types.iter().map(|data_type| saved.array(data_type)).collect()
    }

    fn add(&self, accumulator: &mut dyn Accumulator, arguments: &[ArrayRef], row: usize) -> DataFusionResult<()> {
        let one = |column: &ArrayRef| match self.keeps_rows {
            true => take(column, &UInt32Array::from(vec![row as u32]), None),
            false => Ok(column.slice(row, 1)),
        };
        let row = arguments.iter().map(one).collect::<Result<Vec<_>, _>>()?;
        if !self.merges_each_row {
            return accumulator.update_batch(&row);
        }
        let mut alone = self.function.create_accumulator()?;
        alone.update_batch(&row)?;
        accumulator.merge_batch(&arrays(alone.state()?)?)
    }

    fn result(&self, accumulator: &mut Box<dyn Accumulator>) -> DataFusionResult<ScalarValue> {
        if self.is_built_in {
            return accumulator.evaluate();
        }
        self.rebuild(&self.state(accumulator)?)?.evaluate()
    }

    /// Rebuilds the accumulator only if asking emptied it, because merging may round differently.
    fn state(&self, accumulator: &mut Box<dyn Accumulator>) -> DataFusionResult<Vec<ArrayRef>> {
        let state = accumulator.state()?;
        let is_intact = accumulator.state().is_ok_and(|again| again == state);
        let state = arrays(state)?;
        if !is_intact {
            *accumulator = self.rebuild(&state)?;
        }
        Ok(state)
    }

    fn rebuild(&self, state: &[ArrayRef]) -> DataFusionResult<Box<dyn Accumulator>> {
        let mut accumulator = self.function.create_accumulator()?;
        accumulator.merge_batch(state)?;
        Ok(accumulator)
    }
}

fn arrays(state: Vec<ScalarValue>) -> DataFusionResult<Vec<ArrayRef>> {
    state.into_iter().map(|value| value.compacted().to_array()).collect()
}

/// For `OVER`, a part is the state of an accumulator that is not kept.
impl Fold for Arc<Recipe> {
    type Part = Vec<ArrayRef>;

    fn parts(&self, rows: &Rows) -> Result<Vec<Option<Self::Part>>> {
        let part = |row| {
            let mut alone = self.function.create_accumulator()?;
            self.add(&mut *alone, rows.arguments, row)?;
            arrays(alone.state()?)
        };
        let parts = (0..rows.slots.len()).map(|row| rows.is_selected(row).then(|| part(row)).transpose());
        parts.collect::<DataFusionResult<_>>().map_err(from_datafusion)
    }

    fn combine(&self, earlier: &Self::Part, later: &Self::Part) -> Result<Self::Part> {
        let mut both = self.rebuild(earlier).map_err(from_datafusion)?;
        both.merge_batch(later).and_then(|()| both.state()).and_then(arrays).map_err(from_datafusion)
    }

    fn results(&self, wholes: Vec<Option<Self::Part>>) -> Result<ArrayRef> {
        let results = wholes.iter().map(|whole| match whole {
            Some(state) => self.rebuild(state)?.evaluate(),
            None => self.function.create_accumulator()?.evaluate(),
        });
        results.collect::<DataFusionResult<Vec<_>>>().and_then(ScalarValue::iter_to_array).map_err(from_datafusion)
    }

    fn heap_bytes(part: &Self::Part) -> usize {
        part.iter().map(|array| size_of_val(array) + array.get_array_memory_size()).sum()
    }

    fn save_part(&self, part: &Self::Part, out: &mut Vec<u8>) -> Result<()> {
        self.save_state(part, out)
    }

    fn load_part(&self, saved: &mut Saved) -> Result<Self::Part> {
        self.load_state(saved)
    }
}

pub struct Accumulated {
    recipe: Arc<Recipe>,
    accumulators: SlotVec<Box<dyn Accumulator>>,
    /// Copies from before the present update, unless the function is built in.
    spares: HashMap<Slot, Box<dyn Accumulator>>,
    /// As of the last save, since measuring an accumulator can visit all that it holds.
    sizes: SlotVec<usize>,
    total_size: usize,
}

impl Accumulated {
    pub fn new(recipe: Arc<Recipe>) -> Self {
        Self {
            recipe,
            accumulators: SlotVec::default(),
            spares: HashMap::new(),
            sizes: SlotVec::default(),
            total_size: 0,
        }
    }

    /// An accumulator cannot go back, so it is copied before it is changed.
    fn keep_spare(&mut self, slot: Slot) -> DataFusionResult<()> {
        if !self.recipe.is_built_in && !self.spares.contains_key(&slot) {
            let spare = self.recipe.rebuild(&self.recipe.state(&mut self.accumulators[slot])?)?;
            self.spares.insert(slot, spare);
        }
        Ok(())
    }

    fn measure(&mut self, slot: Slot) {
        let size = self.accumulators[slot].size();
        self.total_size = self.total_size + size - std::mem::replace(&mut self.sizes[slot], size);
    }
}

impl Column for Accumulated {
    fn update(&mut self, rows: Rows) -> Result<ArrayRef> {
        self.spares.clear();
        let results = rows.slots.iter().enumerate().map(|(row, &slot)| {
            if rows.is_selected(row) {
                self.keep_spare(slot)?;
                self.recipe.add(&mut *self.accumulators[slot], rows.arguments, row)?;
            }
            if rows.wants_results { self.recipe.result(&mut self.accumulators[slot]) } else { Ok(ScalarValue::Null) }
        });
        results.collect::<DataFusionResult<Vec<_>>>().and_then(ScalarValue::iter_to_array).map_err(from_datafusion)
    }

    /// A built-in function needs none, since it is updated only once every other column has taken the rows.
    fn undo(&mut self) {
        self.spares.drain().for_each(|(slot, spare)| self.accumulators[slot] = spare);
    }

    fn merge(&mut self, into: Slot, from: Slot) -> Result<()> {
        let state = self.recipe.state(&mut self.accumulators[from]).map_err(from_datafusion)?;
        self.accumulators[into].merge_batch(&state).map_err(from_datafusion)
    }

    fn clear(&mut self, slot: Slot) -> Result<()> {
        self.accumulators[slot] = self.recipe.function.create_accumulator().map_err(from_datafusion)?;
        self.measure(slot);
        Ok(())
    }

    fn push_empty(&mut self) -> Result<()> {
        self.accumulators.push(self.recipe.function.create_accumulator().map_err(from_datafusion)?);
        self.sizes.push(0);
        self.measure(self.sizes.len() as Slot - 1);
        Ok(())
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        let state = self.recipe.state(&mut self.accumulators[slot]).map_err(from_datafusion)?;
        self.recipe.save_state(&state, out)?;
        self.measure(slot);
        Ok(())
    }

    fn load(&mut self, slot: Slot, saved: &mut Saved) -> Result<()> {
        let state = self.recipe.load_state(saved)?;
        self.accumulators[slot].merge_batch(&state).map_err(from_datafusion)?;
        self.measure(slot);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.accumulators.bytes() + self.sizes.bytes() + self.total_size
    }
}
