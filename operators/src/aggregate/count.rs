//! `count`. It is saved as one number, and a row in `OVER` as nothing but its time.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use swiftwater_engine::Result;
use swiftwater_engine::state::Slot;

use super::column::{Column, Journaled, Rows};
use super::trailing::{Fold, folding};
use crate::saved::{Saved, put_number};

pub fn count(range: Option<i64>) -> Box<dyn Column> {
    range.map_or_else(|| Box::new(Count::default()) as _, |range| folding(Ones, range))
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

    fn merge(&mut self, into: Slot, from: Slot) -> Result<()> {
        self.0.values[into] += self.0.values[from];
        Ok(())
    }

    fn clear(&mut self, slot: Slot) -> Result<()> {
        self.0.values[slot] = 0;
        Ok(())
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

struct Ones;

impl Fold for Ones {
    type Part = i64;

    fn parts(&self, rows: &Rows) -> Result<Vec<Option<i64>>> {
        Ok(rows.map_counted(|_| 1))
    }

    fn combine(&self, earlier: &i64, later: &i64) -> Result<i64> {
        Ok(earlier + later)
    }

    fn results(&self, wholes: Vec<Option<i64>>) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(wholes.into_iter().map(Option::unwrap_or_default))))
    }

    fn save_part(&self, _part: &i64, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn load_part(&self, _saved: &mut Saved) -> Result<i64> {
        Ok(1)
    }
}
