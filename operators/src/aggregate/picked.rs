//! `first_value` and `last_value`, as the bytes of one row for each key.
//!
//! They are saved as DataFusion's accumulators are: the value, what it is ordered by, and whether there is one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, NullArray, new_null_array};
use arrow::datatypes::DataType;
use arrow::row::{self, RowConverter, SortField};
use swiftwater_engine::Result;
use swiftwater_engine::state::{Slot, SlotVec};

use super::accumulated::Recipe;
use super::column::{Column, Rows};
use crate::saved::Saved;
use crate::stateless::conform;

pub struct Picked {
    recipe: Arc<Recipe>,
    is_last: bool,
    values: RowConverter,
    /// Makes bytes that compare as `ORDER BY` does, if there is one.
    ranks: Option<RowConverter>,
    null: row::OwnedRow,
    picks: SlotVec<Pick>,
    picked_bytes: usize,
}

/// A rank and then a value. Empty for a key that has had no row.
#[derive(Clone, Default)]
struct Pick {
    bytes: Vec<u8>,
    rank_length: usize,
}

impl Pick {
    fn rank_and_value(&self) -> Option<(&[u8], &[u8])> {
        (!self.bytes.is_empty()).then(|| self.bytes.split_at(self.rank_length))
    }
}

impl Picked {
    /// `None` for another function, or for types that have no such bytes.
    pub fn new(recipe: &Arc<Recipe>) -> Option<Self> {
        let (name, sorts) = (recipe.function.fun().name(), recipe.function.order_bys());
        let [value_type, rank_types @ .., DataType::Boolean] = &recipe.state_types[..] else { return None };
        if !recipe.is_built_in || !matches!(name, "first_value" | "last_value") || rank_types.len() != sorts.len() {
            return None;
        }
        let ranks =
            rank_types.iter().zip(sorts).map(|(of, sort)| SortField::new_with_options(of.clone(), sort.options));
        let ranks = (!sorts.is_empty()).then(|| RowConverter::new(ranks.collect())).transpose().ok()?;
        let values = RowConverter::new(vec![SortField::new(value_type.clone())]).ok()?;
        let null = values.convert_columns(&[new_null_array(value_type, 1)]).ok()?.row(0).owned();
        let (recipe, is_last) = (recipe.clone(), name == "last_value");
        Some(Self { recipe, is_last, values, ranks, null, picks: SlotVec::default(), picked_bytes: 0 })
    }

    /// The ranks and the values of a value's column and those that order it.
    fn encode(&self, columns: &[ArrayRef]) -> Result<(Option<row::Rows>, row::Rows)> {
        let typed = columns.iter().zip(&self.recipe.state_types).map(|(column, of)| conform(column.clone(), of));
        let columns = typed.collect::<Result<Vec<_>>>()?;
        let ranks = self.ranks.as_ref().map(|ranks| ranks.convert_columns(&columns[1..])).transpose()?;
        Ok((ranks, self.values.convert_columns(&columns[..1])?))
    }

    /// Of rows with equal ranks, the one that came first stays.
    fn offer(&mut self, slot: Slot, rank: &[u8], value: &[u8]) {
        let pick = &mut self.picks[slot];
        let wins = pick.rank_and_value().is_none_or(|(held, _)| match self.is_last {
            true => rank > held || self.ranks.is_none(),
            false => rank < held,
        });
        if wins {
            self.picked_bytes = self.picked_bytes + rank.len() + value.len() - pick.bytes.len();
            pick.bytes.clear();
            pick.bytes.reserve_exact(rank.len() + value.len());
            pick.bytes.extend_from_slice(rank);
            pick.bytes.extend_from_slice(value);
            pick.rank_length = rank.len();
        }
    }

    fn offer_row(&mut self, slot: Slot, (ranks, values): &(Option<row::Rows>, row::Rows), row: usize) {
        self.offer(slot, ranks.as_ref().map_or(&[], |ranks| ranks.row(row).data()), values.row(row).data());
    }
}

impl Column for Picked {
    fn update(&mut self, rows: Rows) -> Result<ArrayRef> {
        let count = rows.slots.len();
        let offers_any = (0..count).any(|row| rows.is_selected(row));
        let offered = offers_any.then(|| self.encode(rows.arguments)).transpose()?;
        let ignored = rows.arguments[0].logical_nulls().filter(|_| self.recipe.function.ignore_nulls());
        let (parser, mut results) = (self.values.parser(), self.values.empty_rows(count, 0));
        for (row, &slot) in rows.slots.iter().enumerate() {
            if let Some(offered) = &offered
                && rows.is_selected(row)
                && ignored.as_ref().is_none_or(|ignored| ignored.is_valid(row))
            {
                self.offer_row(slot, offered, row);
            }
            if rows.wants_results {
                results
                    .push(self.picks[slot].rank_and_value().map_or(self.null.row(), |(_, value)| parser.parse(value)));
            }
        }
        if !rows.wants_results {
            return Ok(Arc::new(NullArray::new(count)));
        }
        conform(self.values.convert_rows(&results)?.remove(0), &self.recipe.state_types[0])
    }

    /// No row makes it fail, and it is updated only once every column that can fail has taken the rows.
    fn undo(&mut self) {}

    fn merge(&mut self, into: Slot, from: Slot) -> Result<()> {
        if let Some((rank, value)) = self.picks[from].clone().rank_and_value() {
            self.offer(into, rank, value);
        }
        Ok(())
    }

    fn push_empty(&mut self) -> Result<()> {
        self.picks.push(Pick::default());
        Ok(())
    }

    fn clear(&mut self, slot: Slot) -> Result<()> {
        self.picked_bytes -= std::mem::take(&mut self.picks[slot]).bytes.len();
        Ok(())
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        let decode = |converter: &RowConverter, bytes: &[u8]| converter.convert_rows([converter.parser().parse(bytes)]);
        let (pick, types) = (self.picks[slot].rank_and_value(), &self.recipe.state_types);
        let mut state = match (pick, &self.ranks) {
            (Some((rank, value)), Some(ranks)) => [decode(&self.values, value)?, decode(ranks, rank)?].concat(),
            (Some((_, value)), None) => decode(&self.values, value)?,
            (None, _) => types[..types.len() - 1].iter().map(|of| new_null_array(of, 1)).collect(),
        };
        state.push(Arc::new(BooleanArray::from(vec![pick.is_some()])));
        self.recipe.save_state(&state, out)
    }

    fn load(&mut self, slot: Slot, saved: &mut Saved) -> Result<()> {
        let mut state = self.recipe.load_state(saved)?;
        if state.pop().is_some_and(|is_set| is_set.as_boolean().true_count() > 0) {
            self.offer_row(slot, &self.encode(&state)?, 0);
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.picks.bytes() + self.picked_bytes
    }
}
