//! The writer of a sink that keeps an epoch's rows in files and commits them at its end: the file and Delta sinks.

use std::convert::Infallible;
use std::time::Duration;

use arrow::array::{Array, BooleanArray};
use async_trait::async_trait;
use swiftwater_engine::{Batch, Delivery, Marker, Parcel, Result, SinkInput, SinkQueue, SinkTerms, Work, Writer};

use crate::delta::off_the_runtime;
use crate::sinks::choose_delivery;

const MOST_ROWS_AT_ONCE: usize = 16 << 10;

/// Its calls block.
pub(crate) trait Target: Send + 'static {
    fn write(&mut self, batch: Batch) -> Result<()>;

    /// Makes the rows so far visible. Under exactly-once there is a marker to store with them.
    fn commit(&mut self, marker: Option<Marker>) -> Result<()>;
}

pub(crate) fn terms(chosen: Option<Delivery>, input: &SinkInput, key: Option<Vec<usize>>) -> Result<SinkTerms> {
    let delivery = choose_delivery(chosen, &input.kind, Delivery::ExactlyOnce)?;
    let default_interval = Some(Duration::from_secs(1));
    let confirms_at_flush = delivery == Delivery::AtLeastOnce;
    Ok(SinkTerms { delivery, key, max_writers: Some(1), default_interval, confirms_at_flush, ..SinkTerms::default() })
}

pub(crate) struct EpochWriter<T> {
    pub target: T,
    pub delivery: Delivery,
    /// The columns in which the target takes no null.
    pub required: Vec<usize>,
}

#[async_trait(?Send)]
impl<T: Target> Writer for EpochWriter<T> {
    async fn run(self: Box<Self>, mut queue: SinkQueue) -> Result<Infallible> {
        let Self { mut target, delivery, required } = *self;
        let mut uncommitted = Vec::new();
        loop {
            let (mut work, mut parcels, mut batches, mut rows) = (Some(queue.next().await), Vec::new(), Vec::new(), 0);
            while let Some(Work::Rows(mut parcel)) = work.take_if(|work| matches!(work, Work::Rows(_))) {
                rows += parcel.batch().len();
                batches.push(without_nulls(&mut parcel, &required)?);
                parcels.push(parcel);
                work = if rows < MOST_ROWS_AT_ONCE { queue.try_next() } else { None };
            }
            if !batches.is_empty() {
                target = with(target, |target| target.write(Batch::concat(batches)?)).await?;
            }
            match delivery {
                Delivery::ExactlyOnce => parcels.into_iter().for_each(Parcel::confirm),
                Delivery::AtLeastOnce => uncommitted.extend(parcels),
            }
            match work {
                Some(Work::Commit(commit)) => {
                    let marker = commit.marker();
                    target = with(target, move |target| target.commit(Some(marker))).await?;
                    commit.confirm();
                }
                Some(Work::Flush) if !uncommitted.is_empty() => {
                    target = with(target, |target| target.commit(None)).await?;
                    uncommitted.drain(..).for_each(Parcel::confirm);
                }
                _ => {}
            }
        }
    }
}

async fn with<T: Target>(mut target: T, work: impl FnOnce(&mut T) -> Result<()> + Send + 'static) -> Result<T> {
    off_the_runtime(move || work(&mut target).map(|()| target)).await
}

fn without_nulls(parcel: &mut Parcel, required: &[usize]) -> Result<Batch> {
    let batch = parcel.batch().clone();
    if required.iter().all(|&column| batch.rows.column(column).null_count() == 0) {
        return Ok(batch);
    }
    let mut keep = vec![true; batch.len()];
    for row in (0..batch.len()).filter(|&row| !batch.tags[row].deleted) {
        if let Some(&column) = required.iter().find(|&&column| batch.rows.column(column).is_null(row)) {
            let name = batch.rows.schema_ref().field(column).name();
            parcel.reject(row, format!("column `{name}` is null, but the table says NOT NULL"))?;
            keep[row] = false;
        }
    }
    batch.filter(&BooleanArray::from(keep))
}
