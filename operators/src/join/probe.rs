//! Looks a batch up in the table. Output keeps the order of the stream, whatever the kind of join.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use swiftwater_engine::state::Keys;
use swiftwater_engine::{Batch, Output, Result};
use tokio::sync::watch;

use super::lookup::{Lookup, NONE};
use super::{JoinKind, JoinRules, PairCondition};
use crate::stateless::{conform, evaluate, holds};
use crate::unwanted::is_lone_delete;
use crate::{MAX_OUTPUT_ROWS, Transform, Unwanted};

pub struct Probe {
    pub rules: JoinRules,
    pub lookup: watch::Receiver<Arc<Lookup>>,
}

/// The numbers of a stream row and a table row.
type Pair = (u32, u32);

impl Transform for Probe {
    fn apply(&self, batch: &Batch, output: &mut Output) -> Result<()> {
        let (rules, lookup) = (&self.rules, self.lookup.borrow().clone());
        let keys = rules.keys.iter().map(|key| evaluate(&**key, &batch.rows)).collect::<Result<Vec<_>>>();
        let (keys, mut pairs) =
            match keys.and_then(|keys| rules.matches(batch, &keys, &lookup).map(|pairs| (keys, pairs))) {
                Ok(found) => found,
                Err(_) if is_lone_delete(batch) => Default::default(),
                Err(error) => return Err(error.context("in a join's condition")),
            };
        if matches!(rules.kind, JoinKind::Inner | JoinKind::Outer) {
            if rules.kind == JoinKind::Outer || rules.unwanted == Unwanted::Delete {
                pairs = with_unmatched(pairs, batch.len());
            }
            for pairs in pairs.chunks(MAX_OUTPUT_ROWS) {
                output.emit(rules.combine(batch, &lookup, pairs)?);
            }
            return Ok(());
        }
        let mut matched = vec![false; batch.len()];
        pairs.iter().for_each(|&(row, _)| matched[row as usize] = true);
        output.emit(rules.sift(batch, &keys, &lookup, matched.into())?);
        Ok(())
    }
}

impl JoinRules {
    fn matches(&self, batch: &Batch, key_columns: &[ArrayRef], lookup: &Lookup) -> Result<Vec<Pair>> {
        let keys = Keys::encode(key_columns, batch.len())?;
        let one_is_enough = !matches!(self.kind, JoinKind::Inner | JoinKind::Outer);
        let most = if one_is_enough && self.condition.is_none() { 1 } else { usize::MAX };
        let candidates =
            (0..keys.len()).flat_map(|row| lookup.find(keys.get(row)).take(most).map(move |found| (row as u32, found)));
        let mut pairs = Vec::with_capacity(keys.len());
        let Some(condition) = &self.condition else {
            candidates.for_each(|pair| pairs.push(pair));
            return Ok(pairs);
        };
        // Candidates are tested a few at a time, since there may be one for every row of both sides.
        let mut candidates = candidates.peekable();
        while candidates.peek().is_some() {
            let some: Vec<_> = candidates.by_ref().take(MAX_OUTPUT_ROWS).collect();
            pairs.extend(condition.test(&batch.rows, lookup, &some)?.set_indices().map(|index| some[index]));
            if one_is_enough {
                pairs.dedup_by_key(|(row, _)| *row);
            }
        }
        Ok(pairs)
    }

    /// A row with the columns of both sides for each pair.
    fn combine(&self, batch: &Batch, lookup: &Lookup, pairs: &[Pair]) -> Result<Batch> {
        let one_each = pairs.len() == batch.len() && pairs.iter().zip(0..).all(|(pair, row)| pair.0 == row);
        let Batch { rows, mut tags } = if one_each { batch.clone() } else { batch.take(&stream_rows(pairs))? };
        if self.kind == JoinKind::Inner && self.unwanted == Unwanted::Delete {
            tags.iter_mut().zip(pairs).for_each(|(tag, &(_, found))| tag.deleted |= found == NONE);
        }
        let (found, (_, given, _)) = (lookup.take(0..lookup.width(), &table_rows(pairs))?, rows.into_parts());
        let (first, second) = if self.table_first { (found, given) } else { (given, found) };
        let columns = first.into_iter().chain(second).zip(self.schema.fields());
        let columns = columns.map(|(column, field)| conform(column, field.data_type())).collect::<Result<_>>()?;
        Batch::new(self.schema.clone(), columns, tags)
    }

    /// For the kinds that only ask whether a row has a match.
    fn sift(&self, batch: &Batch, keys: &[ArrayRef], lookup: &Lookup, matched: BooleanBuffer) -> Result<Batch> {
        let wanted = match self.kind {
            JoinKind::Mark => {
                let mark: ArrayRef = Arc::new(BooleanArray::new(matched, None));
                return Batch::new(self.schema.clone(), [batch.rows.columns(), &[mark]].concat(), batch.tags.clone());
            }
            JoinKind::Semi => matched,
            JoinKind::NotIn if lookup.null_keys > 0 => BooleanBuffer::new_unset(batch.len()),
            JoinKind::NotIn if lookup.rows > 0 => keys
                .iter()
                .filter_map(|key| key.logical_nulls())
                .fold(!&matched, |wanted, known| &wanted & known.inner()),
            _ => !&matched,
        };
        self.unwanted.remove(batch, wanted)
    }
}

impl PairCondition {
    fn test(&self, stream: &RecordBatch, table: &Lookup, pairs: &[Pair]) -> Result<BooleanBuffer> {
        let (stream_rows, table_rows) = (stream_rows(pairs), table_rows(pairs));
        let given = self.stream_columns.iter().map(|&column| take(stream.column(column), &stream_rows, None));
        let found = table.take(self.table_columns.iter().copied(), &table_rows)?.into_iter().map(Ok);
        let columns =
            given.chain(found).zip(self.schema.fields()).map(|(column, field)| conform(column?, field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(pairs.len()));
        holds(
            &*self.expr,
            &RecordBatch::try_new_with_options(self.schema.clone(), columns.collect::<Result<_>>()?, &options)?,
        )
    }
}

/// Pairs each stream row that has no match with [`NONE`].
fn with_unmatched(pairs: Vec<Pair>, rows: usize) -> Vec<Pair> {
    let mut all = Vec::with_capacity(pairs.len().max(rows));
    let mut next_row = 0;
    for (row, found) in pairs {
        all.extend((next_row..row).map(|unmatched| (unmatched, NONE)));
        all.push((row, found));
        next_row = row + 1;
    }
    all.extend((next_row..rows as u32).map(|unmatched| (unmatched, NONE)));
    all
}

fn stream_rows(pairs: &[Pair]) -> UInt32Array {
    UInt32Array::from_iter_values(pairs.iter().map(|pair| pair.0))
}

fn table_rows(pairs: &[Pair]) -> UInt32Array {
    if pairs.iter().all(|pair| pair.1 != NONE) {
        return UInt32Array::from_iter_values(pairs.iter().map(|pair| pair.1));
    }
    pairs.iter().map(|&(_, found)| (found != NONE).then_some(found)).collect()
}
