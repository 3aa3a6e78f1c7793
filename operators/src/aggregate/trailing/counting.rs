//! `count(DISTINCT ..)` of a moving stretch of rows: how often each value occurs in it, kept up as its ends move.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use hashbrown::HashMap;
use swiftwater_engine::Result;
use swiftwater_engine::state::Keys;

use super::timeline::{Entries, Summary, Timelines};
use crate::aggregate::column::{Column, Rows};
use crate::aggregate::unique::Value;
use crate::saved::{Saved, put_bytes};

pub fn distinct_count(range: i64) -> Box<dyn Column> {
    Box::new(Timelines::new(DistinctCount, range))
}

struct DistinctCount;

#[derive(Default)]
struct Occurrences {
    stretch: Range<usize>,
    counts: HashMap<Value, usize>,
}

impl Occurrences {
    fn add(&mut self, value: &Value) {
        *self.counts.entry(value.clone()).or_default() += 1;
    }

    fn take(&mut self, value: &Value) {
        match self.counts.get_mut(value) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.counts.remove(value)),
        }
    }
}

impl Summary for DistinctCount {
    type Item = Value;
    type Memo = Occurrences;
    type Answer = i64;

    fn items(&self, rows: &Rows) -> Result<Vec<Option<Value>>> {
        let values = Keys::encode(rows.arguments, rows.slots.len())?;
        Ok(rows.map_counted(|row| values.get(row).into()))
    }

    /// As if it were the only one of its value, with a copy in the counts.
    fn extra_bytes(value: &Value) -> usize {
        size_of::<(Value, usize)>() + if value.spilled() { 2 * value.len() } else { 0 }
    }

    fn note_inserted(seen: &mut Occurrences, index: usize, value: &Value) {
        if seen.stretch.contains(&index) {
            seen.add(value);
        }
        let Range { start, end } = seen.stretch;
        seen.stretch = start + usize::from(index < start)..end + usize::from(index < end);
    }

    fn note_removed(seen: &mut Occurrences, index: usize, value: &Value) {
        if seen.stretch.contains(&index) {
            seen.take(value);
        }
        let Range { start, end } = seen.stretch;
        seen.stretch = start - usize::from(index < start)..end - usize::from(index < end);
    }

    fn answer(&self, seen: &mut Occurrences, rows: &mut Entries<Value>, new: Range<usize>) -> Result<i64> {
        let old = std::mem::replace(&mut seen.stretch, new.clone());
        (new.start..old.start).chain(old.end..new.end).for_each(|index| seen.add(&rows[index].1));
        (old.start..new.start).chain(new.end..old.end).for_each(|index| seen.take(&rows[index].1));
        Ok(seen.counts.len() as i64)
    }

    fn finish(&self, answers: Vec<i64>) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from(answers)))
    }

    fn save(&self, value: &Value, out: &mut Vec<u8>) -> Result<()> {
        put_bytes(out, value);
        Ok(())
    }

    fn load(&self, saved: &mut Saved) -> Result<Value> {
        saved.bytes().map(Value::from)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;

    use super::*;

    #[test]
    fn long_values_count_as_memory_for_as_long_as_they_are_kept() {
        let mut column = distinct_count(10);
        column.push_empty().unwrap();
        let empty = column.bytes();
        let arguments: &[ArrayRef] = &[Arc::new(StringArray::from(vec!["x".repeat(1000)]))];
        for time in [0, 1, 100] {
            column.update(Rows { arguments, times: &[time], watermark: time, ..Rows::of(&[0]) }).unwrap();
        }
        assert!((2000..2500).contains(&(column.bytes() - empty)), "{}", column.bytes());
        column.clear(0).unwrap();
        assert_eq!(column.bytes(), empty);
    }
}
