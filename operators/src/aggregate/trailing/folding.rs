//! The aggregate of a moving stretch of rows, in amortised constant time and without ever subtracting.
//!
//! One place in the stretch is the pivot. A row before it holds the fold from itself up to the pivot, and a row after
//! it holds the fold from the pivot up to itself. So the stretch is its first row's fold and its last row's, combined.
//! When the stretch leaves the pivot behind, its middle becomes the pivot and its rows are folded again, which happens
//! once in half a stretch's length. A row out of order spoils only the folds between itself and the nearer end.
//!
//! Nothing outside a stretch has a part in its answer. So `min` and `max` work as `sum` does, and floats cannot drift.

use std::ops::Range;

use arrow::array::ArrayRef;
use swiftwater_engine::Result;

use super::timeline::{Entries, Summary, Timelines};
use crate::aggregate::column::{Column, Rows};
use crate::saved::Saved;

/// An aggregate whose value for some rows follows from its values for their two halves.
pub trait Fold: Send + 'static {
    type Part: Clone + Send;

    /// Each row alone. `None` for one that does not count.
    fn parts(&self, rows: &Rows) -> Result<Vec<Option<Self::Part>>>;

    fn combine(&self, earlier: &Self::Part, later: &Self::Part) -> Result<Self::Part>;

    /// `None` stands for no rows.
    fn results(&self, wholes: Vec<Option<Self::Part>>) -> Result<ArrayRef>;

    /// The memory that a part points to.
    fn heap_bytes(_part: &Self::Part) -> usize {
        0
    }

    /// Only ever the part of one row.
    fn save_part(&self, part: &Self::Part, out: &mut Vec<u8>) -> Result<()>;

    fn load_part(&self, saved: &mut Saved) -> Result<Self::Part>;
}

pub fn folding(fold: impl Fold, range: i64) -> Box<dyn Column> {
    Box::new(Timelines::new(Folding(fold), range))
}

struct Folding<F>(F);

struct Item<Part> {
    own: Part,
    /// Of the rows between this one and the pivot, this one included.
    folded: Part,
}

impl<Part: Clone> Item<Part> {
    fn new(own: Part) -> Self {
        Self { folded: own.clone(), own }
    }
}

/// The folds of the rows in `from..to` are valid, and `from <= pivot <= to`.
#[derive(Default)]
struct Folded {
    from: usize,
    pivot: usize,
    to: usize,
}

impl<F: Fold> Summary for Folding<F> {
    type Item = Item<F::Part>;
    type Memo = Folded;
    type Answer = Option<F::Part>;

    fn items(&self, rows: &Rows) -> Result<Vec<Option<Self::Item>>> {
        Ok(self.0.parts(rows)?.into_iter().map(|part| part.map(Item::new)).collect())
    }

    fn extra_bytes(item: &Self::Item) -> usize {
        2 * F::heap_bytes(&item.own)
    }

    fn note_inserted(valid: &mut Folded, index: usize, _: &Self::Item) {
        if index < valid.pivot {
            *valid = Folded { from: valid.from.max(index) + 1, pivot: valid.pivot + 1, to: valid.to + 1 };
        } else {
            valid.to = valid.to.min(index);
        }
    }

    fn note_removed(valid: &mut Folded, index: usize, _: &Self::Item) {
        if index < valid.pivot {
            *valid = Folded { from: valid.from.max(index + 1) - 1, pivot: valid.pivot - 1, to: valid.to - 1 };
        } else {
            valid.to = valid.to.min(index);
        }
    }

    fn answer(
        &self,
        valid: &mut Folded,
        rows: &mut Entries<Self::Item>,
        stretch: Range<usize>,
    ) -> Result<Self::Answer> {
        let Range { start, end } = stretch;
        if start == end {
            return Ok(None);
        }
        if !(start..=end).contains(&valid.pivot) {
            let pivot = start.midpoint(end);
            *valid = Folded { from: pivot, pivot, to: pivot };
        }
        for index in (start..valid.from).rev() {
            let own = &rows[index].1.own;
            rows[index].1.folded =
                if index + 1 == valid.pivot { own.clone() } else { self.0.combine(own, &rows[index + 1].1.folded)? };
            valid.from = index;
        }
        for index in valid.to..end {
            let own = &rows[index].1.own;
            rows[index].1.folded =
                if index == valid.pivot { own.clone() } else { self.0.combine(&rows[index - 1].1.folded, own)? };
            valid.to = index + 1;
        }
        let (first, last) = (&rows[start].1.folded, &rows[end - 1].1.folded);
        Ok(Some(match valid.pivot {
            pivot if pivot == start => last.clone(),
            pivot if pivot == end => first.clone(),
            _ => self.0.combine(first, last)?,
        }))
    }

    fn finish(&self, answers: Vec<Self::Answer>) -> Result<ArrayRef> {
        self.0.results(answers)
    }

    fn save(&self, item: &Self::Item, out: &mut Vec<u8>) -> Result<()> {
        self.0.save_part(&item.own, out)
    }

    fn load(&self, saved: &mut Saved) -> Result<Self::Item> {
        self.0.load_part(saved).map(Item::new)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use arrow::array::{AsArray, Int64Array};
    use arrow::datatypes::Int64Type;

    use super::*;

    /// The least time, with a count of the work.
    struct Earliest(Arc<AtomicUsize>);

    impl Fold for Earliest {
        type Part = i64;

        fn parts(&self, rows: &Rows) -> Result<Vec<Option<i64>>> {
            Ok(rows.times.iter().copied().map(Some).collect())
        }

        fn combine(&self, earlier: &i64, later: &i64) -> Result<i64> {
            self.0.fetch_add(1, Ordering::Relaxed);
            Ok(*earlier.min(later))
        }

        fn results(&self, wholes: Vec<Option<i64>>) -> Result<ArrayRef> {
            Ok(Arc::new(Int64Array::from(wholes)))
        }

        fn save_part(&self, _: &i64, _: &mut Vec<u8>) -> Result<()> {
            unreachable!("nothing is saved")
        }

        fn load_part(&self, _: &mut Saved) -> Result<i64> {
            unreachable!("nothing is loaded")
        }
    }

    #[test]
    fn the_work_for_a_row_does_not_grow_with_its_range() {
        let times: Vec<i64> = (0..40_000).collect();
        for range in [10, 1000, 10_000] {
            let work = Arc::new(AtomicUsize::new(0));
            let mut column = folding(Earliest(work.clone()), range);
            column.push_empty().unwrap();
            let least = column.update(Rows { times: &times, ..Rows::of(&vec![0; times.len()]) }).unwrap();
            let expected: Vec<_> = times.iter().map(|time| (time - range).max(0)).collect();
            assert_eq!(least.as_primitive::<Int64Type>().values()[..], expected[..]);
            assert!(work.load(Ordering::Relaxed) <= 4 * times.len(), "range {range}: {work:?}");
        }
    }
}
