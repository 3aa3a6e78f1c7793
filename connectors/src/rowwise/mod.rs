//! What the databases share whose clients deal in rows and not in Arrow: MySQL and SQL Server.

mod batch;
mod server;

use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field};
pub(crate) use batch::{Batch, Outlet, stream_of};
use chrono::{DateTime, Datelike, NaiveDateTime};
pub(crate) use server::{Server, server_options};
use swiftwater_engine::{Error, Result};

use crate::formats::cells::{Cells, in_column};
use crate::formats::columns::Scalar;
use crate::formats::scalars::MICROS_A_DAY;
use crate::formats::type_name;

pub(crate) async fn within<T>(limit: Option<Duration>, work: impl Future<Output = Result<T>>) -> Result<T> {
    let Some(limit) = limit else { return work.await };
    let late = |_| Error::unavailable(format!("the server did not answer within {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(late)?
}

pub(crate) fn unwritable(data_type: &DataType) -> Error {
    Error::invalid(format!("{} cannot be written to this database", type_name(data_type)))
        .with_help("convert it in the query, with `CAST` or `to_json`")
}

/// A batch whose values all have a place in these databases: none is nested, infinite, NaN or beyond the year 9999.
pub(crate) struct Rows(Vec<Cells>);

impl Rows {
    pub fn of(batch: &RecordBatch) -> Result<Self> {
        let columns = Cells::rows(batch.columns())?.children;
        for (cells, field) in columns.iter().zip(batch.schema_ref().fields()) {
            check(cells, field, batch.num_rows()).map_err(in_column(field.name()))?;
        }
        Ok(Self(columns))
    }

    /// `None` stands for NULL.
    pub fn values(&self, row: usize) -> impl Iterator<Item = Option<Scalar<'_>>> {
        self.0.iter().map(move |cells| if cells.is_null(row) { None } else { cells.scalar(row) })
    }
}

fn check(cells: &Cells, field: &Field, rows: usize) -> Result<()> {
    for row in (0..rows).filter(|&row| !cells.is_null(row)) {
        let value = cells.scalar(row).ok_or_else(|| unwritable(field.data_type()))?;
        let fits = match value {
            Scalar::Float(number) => number.is_finite(),
            Scalar::Date(days) => civil(midnight(days)).is_some(),
            Scalar::Timestamp(micros) => civil(micros).is_some(),
            _ => true,
        };
        if !fits {
            return Err(Error::external(format!("this database cannot hold {value}")));
        }
    }
    Ok(())
}

pub(crate) fn midnight(days: i32) -> i64 {
    i64::from(days).saturating_mul(MICROS_A_DAY)
}

/// For the years 1 to 9999.
pub(crate) fn civil(micros: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros)
        .map(|time| time.naive_utc())
        .filter(|time| (1..=9999).contains(&time.year()))
}

/// About how many bytes a value takes, in memory or on the wire.
pub(crate) fn size(value: Option<Scalar>) -> usize {
    match value {
        Some(Scalar::Text(text)) => text.len() + 8,
        Some(Scalar::Bytes(bytes)) => bytes.len() + 8,
        _ => 16,
    }
}
