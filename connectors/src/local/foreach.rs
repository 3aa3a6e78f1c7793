//! The user's own code as a sink.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use serde::de::DeserializeOwned;
use swiftwater_engine::{Error, Parcel, Result, Sink, SinkInput, SinkPlan, SinkTerms};

use super::blocking::{BlockingSink, Store};

/// What a closure returns: `?` works on any error, and an error stops the flow.
pub type ForeachResult = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// Calls a closure with the flow's rows, at least once.
///
/// The closure may block: the flow slows down to its pace. Each of the sink's actors calls it in the order of that
/// actor's rows, so with a parallelism above 1 calls overlap.
#[derive(Clone)]
pub struct Foreach {
    store: Store,
}

impl Foreach {
    /// Calls `handle` with each row. A row that does not deserialize into `T` is a bad row.
    pub fn row<T: DeserializeOwned>(handle: impl Fn(T) -> ForeachResult + Send + Sync + 'static) -> Self {
        Self::storing(move |parcel| {
            let rows = parcel.batch().rows.clone();
            let deserializer = serde_arrow::Deserializer::from_record_batch(&rows)
                .map_err(|cause| Error::invalid(format!("foreach cannot read these columns: {cause}")))?;
            for (index, row) in deserializer.iter().enumerate() {
                match T::deserialize(row) {
                    Ok(row) => handle(row).map_err(|cause| {
                        Error::external(format!("foreach failed at {}: {cause}", parcel.batch().tags[index]))
                    })?,
                    Err(cause) => {
                        parcel.reject(index, format!("it does not fit `{}`: {cause}", std::any::type_name::<T>()))?
                    }
                }
            }
            Ok(())
        })
    }

    /// Calls `handle` with whatever rows have arrived, one or thousands.
    pub fn batch(handle: impl Fn(&RecordBatch) -> ForeachResult + Send + Sync + 'static) -> Self {
        Self::storing(move |parcel| {
            handle(&parcel.batch().rows).map_err(|cause| Error::external(format!("foreach failed: {cause}")))
        })
    }

    fn storing(store: impl Fn(&mut Parcel) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { store: Arc::new(store) }
    }
}

#[async_trait]
impl Sink for Foreach {
    async fn plan(&self, _: &SinkInput) -> Result<Box<dyn SinkPlan>> {
        Ok(Box::new(BlockingSink { name: "foreach", terms: SinkTerms::default(), store: self.store.clone() }))
    }
}
