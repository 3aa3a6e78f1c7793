//! DataFusion's errors in our own words.

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use swiftwater_engine::Error;

/// Keeps the cause and drops the names of the optimizer rules that it passed through.
pub fn from_datafusion(error: DataFusionError) -> Error {
    match error.find_root() {
        DataFusionError::External(cause) => {
            cause.downcast_ref::<Error>().cloned().unwrap_or_else(|| Error::invalid(cause))
        }
        DataFusionError::ArrowError(cause, _) => match &**cause {
            ArrowError::ExternalError(cause) => Error::invalid(cause),
            cause => Error::invalid(cause),
        },
        DataFusionError::SQL(cause, _) => Error::invalid(cause),
        DataFusionError::Internal(message) => Error::invalid(message),
        other => Error::invalid(other.message()),
    }
}

/// Carries one of our errors through DataFusion, so that [`from_datafusion`] gives it back whole.
pub fn into_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
