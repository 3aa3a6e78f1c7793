//! `unnest`: a row for each item of a list, or a column for each field of a struct.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, UInt64Array};
use arrow::compute::{cast, is_null, nullif, take};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::UnnestOptions;
use swiftwater_engine::{Batch, Error, Output, Result};

use crate::stateless::conform;
use crate::{MAX_OUTPUT_ROWS, Transform};

pub struct Unnest {
    pub columns: Vec<Unnested>,
    pub options: UnnestOptions,
    pub schema: SchemaRef,
}

/// What is made of the input column with this number.
#[derive(Clone, Copy)]
pub enum Unnested {
    Repeated(usize),
    Fields(usize),
    /// Lists that are unnested together advance together, and the shorter ones end in NULLs.
    Items {
        column: usize,
        depth: usize,
    },
}

/// A column of lists on its way to being a column of items.
struct Opening {
    values: ArrayRef,
    depth: usize,
}

impl Transform for Unnest {
    fn is_repeatable(&self) -> bool {
        true
    }

    fn apply(&self, batch: &Batch, output: &mut Output) -> Result<()> {
        let opening = |column: &Unnested| match *column {
            Unnested::Items { column, depth } => Some(Opening { values: batch.rows.column(column).clone(), depth }),
            _ => None,
        };
        let mut lists: Vec<_> = self.columns.iter().filter_map(opening).collect();
        let mut origins: Vec<u32> = (0..batch.len() as u32).collect();
        for level in (1..=lists.iter().map(|list| list.depth).max().unwrap_or(0)).rev() {
            let parents = self.open_level(&mut lists, level, origins.len())?;
            origins = parents.values().iter().map(|&parent| origins[parent as usize]).collect();
        }
        for (start, origins) in (0..).step_by(MAX_OUTPUT_ROWS).zip(origins.chunks(MAX_OUTPUT_ROWS)) {
            let items = lists.iter().map(|list| list.values.slice(start, origins.len()));
            output.emit(self.assemble(batch, origins, items)?);
        }
        Ok(())
    }
}

impl Unnest {
    /// Opens the lists that are at least `level` deep, and returns the old row of each new one.
    fn open_level(&self, lists: &mut [Opening], level: usize, rows: usize) -> Result<UInt32Array> {
        let mut lengths = vec![0; rows];
        let mut opened = Vec::new();
        for list in lists.iter() {
            let spans = (list.depth >= level).then(|| spans_of(&list.values)).transpose()?;
            for (length, span) in lengths.iter_mut().zip(spans.iter().flat_map(|(_, spans)| spans)) {
                *length = self.rows_for(span.as_ref()).max(*length);
            }
            opened.push(spans);
        }
        let new_rows = || lengths.iter().enumerate().flat_map(|(row, &length)| (0..length).map(move |nth| (row, nth)));
        let parents = UInt32Array::from_iter_values(new_rows().map(|(row, _)| row as u32));
        for (list, opened) in lists.iter_mut().zip(opened) {
            list.values = match opened {
                Some((items, spans)) => {
                    let picks: UInt64Array =
                        new_rows().map(|(row, nth)| spans[row].clone()?.nth(nth).map(|item| item as u64)).collect();
                    take(&items, &picks, None)?
                }
                None => take(&list.values, &parents, None)?,
            };
        }
        Ok(parents)
    }

    fn rows_for(&self, list: Option<&Range<usize>>) -> usize {
        match list {
            None => self.options.preserve_nulls().into(),
            Some(items) => items.len().max(self.options.expand_empty_as_null().into()),
        }
    }

    fn assemble(&self, batch: &Batch, origins: &[u32], mut items: impl Iterator<Item = ArrayRef>) -> Result<Batch> {
        let picks = UInt32Array::from(origins.to_vec());
        let mut columns = Vec::with_capacity(self.schema.fields().len());
        for column in &self.columns {
            match *column {
                Unnested::Repeated(column) => columns.push(take(batch.rows.column(column), &picks, None)?),
                Unnested::Items { .. } => columns.extend(items.next()),
                Unnested::Fields(column) => {
                    let structs = take(batch.rows.column(column), &picks, None)?;
                    let absent = is_null(&structs)?;
                    for field in structs.as_struct().columns() {
                        columns.push(nullif(field, &absent)?);
                    }
                }
            }
        }
        let columns =
            columns.into_iter().zip(self.schema.fields()).map(|(column, field)| conform(column, field.data_type()));
        let tags = origins.iter().map(|&row| batch.tags[row as usize]).collect();
        Batch::new(self.schema.clone(), columns.collect::<Result<_>>()?, tags)
    }
}

type Spans = Vec<Option<Range<usize>>>;

/// The items of all lists, and which of them each list holds.
fn spans_of(lists: &ArrayRef) -> Result<(ArrayRef, Spans)> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView};
    let (List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item)) =
        lists.data_type()
    else {
        return Err(Error::invalid(format!("a value of type {} cannot be unnested", lists.data_type())));
    };
    let lists = cast(lists, &LargeList(Arc::clone(item)))?;
    let lists = lists.as_list::<i64>();
    let bounds = lists.value_offsets().windows(2).enumerate();
    let spans = bounds.map(|(row, ends)| lists.is_valid(row).then(|| ends[0] as usize..ends[1] as usize));
    Ok((lists.values().clone(), spans.collect()))
}
