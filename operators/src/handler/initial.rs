//! A handler's first state, from a table.
//!
//! The table is fed in while the flow opens, so the first checkpoint holds all of the result. A run that finds no such
//! checkpoint starts from empty state and feeds it in again; one that finds it does not read the table.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options, filter, filter_record_batch};
use arrow::datatypes::{DataType, FieldRef, Fields};
use swiftwater_engine::cluster::Share;
use swiftwater_engine::state::Keys;
use swiftwater_engine::{Error, Result, Table, Tag};

use super::operator::HandlerOperator;
use super::{Handler, InitialState};
use crate::typed::RowReader;

/// Hands an operator some of the table's rows, with their keys.
type Feed<H> = dyn Fn(&mut HandlerOperator<H>, &[ArrayRef], &RecordBatch) -> Result<()> + Send + Sync;

const PLACE: &str = "its initial state";
/// Keys can move to disk after this many rows.
const ROWS_PER_STEP: usize = 1024;

pub struct InitialRows<H: Handler> {
    table: Arc<dyn Table>,
    feed: Arc<Feed<H>>,
}

impl<H: InitialState> InitialRows<H> {
    pub fn new(table: Arc<dyn Table>) -> Result<Self> {
        let reader =
            RowReader::<H::Row>::new(table.schema().fields()).map_err(|error| error.context("initial state"))?;
        let feed = move |operator: &mut HandlerOperator<H>, keys: &[ArrayRef], rows: &RecordBatch| {
            let (prepared, tags) = (reader.prepare(rows.columns())?, vec![Tag::of_timer(0); rows.num_rows()]);
            let mut first_bad = None;
            let reject = |row, reason| _ = first_bad.get_or_insert((row, reason));
            operator.handle_rows(keys, &reader.rows(&prepared)?, &tags, H::on_initial_row, reject)?;
            let Some((row, reason)) = first_bad else { return Ok(()) };
            let key = keys.iter().map(|column| arrow::util::display::array_value_to_string(column, row));
            let key = key.collect::<Result<Vec<_>, _>>()?.join(", ");
            Err(Error::invalid(format!("the row with key ({key}): {reason}")))
        };
        Ok(Self { table, feed: Arc::new(feed) })
    }
}

impl<H: Handler> InitialRows<H> {
    /// The table's column for each part of the key.
    pub(super) fn key_columns(&self, keys: &Fields) -> Result<Vec<usize>> {
        let schema = self.table.schema();
        let find = |key: &FieldRef| match schema.fields().find(key.name()) {
            Some((index, column)) if is_same_family(key.data_type(), column.data_type()) => Ok(index),
            _ => Err(Error::invalid(format!(
                "{PLACE}: the table needs the key column `{}`, of type {}",
                key.name(),
                key.data_type()
            ))),
        };
        keys.iter().map(find).collect()
    }

    pub(super) async fn seed(
        &self,
        mut operators: Vec<HandlerOperator<H>>,
        keys: Fields,
        share: Share,
    ) -> Result<Vec<HandlerOperator<H>>> {
        let (feed, key_columns) = (self.feed.clone(), self.key_columns(&keys)?);
        let batches = self.table.load().await.map_err(|error| error.context(PLACE))?;
        let seeding = tokio::task::spawn_blocking(move || {
            let exactly = CastOptions { safe: false, ..CastOptions::default() };
            for rows in batches.into_iter().flat_map(in_steps) {
                let cast =
                    |(&column, key): (_, &FieldRef)| cast_with_options(rows.column(column), key.data_type(), &exactly);
                let columns =
                    key_columns.iter().zip(&keys).map(cast).collect::<Result<Vec<_>, _>>().map_err(Error::invalid)?;
                let encoded = Keys::encode(&columns, rows.num_rows())?;
                let owners = encoded.owners(operators.len()).zip(share.owners(&encoded));
                let owners: Vec<_> = owners.map(|(actor, index)| (index == share.index).then_some(actor)).collect();
                for (index, operator) in operators.iter_mut().enumerate() {
                    let owned = BooleanArray::from_iter(owners.iter().map(|&owner| Some(owner == Some(index))));
                    let columns = columns.iter().map(|column| filter(column, &owned)).collect::<Result<Vec<_>, _>>()?;
                    feed(operator, &columns, &filter_record_batch(&rows, &owned)?)?;
                    operator.wait_for_room()?;
                }
            }
            Ok(operators)
        });
        seeding.await.map_err(Error::from_task).flatten().map_err(|error| error.context(PLACE))
    }
}

fn in_steps(rows: RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let length = rows.num_rows();
    (0..length).step_by(ROWS_PER_STEP).map(move |start| rows.slice(start, ROWS_PER_STEP.min(length - start)))
}

/// Whether a cast keeps a key's meaning. One from a number to text would not: `007` has already become `7`.
fn is_same_family(one: &DataType, other: &DataType) -> bool {
    let is_time = |data_type: &DataType| matches!(data_type, DataType::Timestamp(..));
    let families: [fn(&DataType) -> bool; 3] = [DataType::is_integer, DataType::is_string, is_time];
    one == other || families.iter().any(|is_in| is_in(one) && is_in(other))
}

impl<H: Handler> Clone for InitialRows<H> {
    fn clone(&self) -> Self {
        Self { table: self.table.clone(), feed: self.feed.clone() }
    }
}
