//! Rows that a flow cannot handle, and what becomes of them.

use std::fmt;

use arrow::array::RecordBatch;

use crate::secrets::mask;
use crate::{Batch, Error, ErrorKind, Tag};

/// What a flow does with a bad row when it has no dead-letter sink.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnBadRow {
    /// Stop, naming the row. The checkpoint never passes it.
    #[default]
    Fail,
    /// Count the row and go on.
    Skip,
}

#[derive(Clone, Debug)]
pub struct BadRow {
    pub tag: Tag,
    pub reason: String,
    pub content: BadContent,
}

#[derive(Clone, Debug)]
pub enum BadContent {
    /// A message that could not be decoded.
    Message { key: Option<Vec<u8>>, value: Option<Vec<u8>> },
    /// One row, as it reached the step that failed.
    Row(RecordBatch),
}

impl BadRow {
    pub fn message(tag: Tag, key: Option<&[u8]>, value: Option<&[u8]>, reason: impl fmt::Display) -> Self {
        let content = BadContent::Message { key: key.map(<[u8]>::to_vec), value: value.map(<[u8]>::to_vec) };
        Self { tag, reason: mask(reason), content }
    }

    pub fn in_batch(batch: &Batch, row: usize, reason: impl fmt::Display) -> Self {
        Self { tag: batch.tags[row], reason: mask(reason), content: BadContent::Row(batch.rows.slice(row, 1)) }
    }

    pub(crate) fn to_error(&self) -> Error {
        Error::new(ErrorKind::BadRow, format!("bad row at {}: {}", self.tag, self.reason))
    }
}
