//! What the operators that go by event time share.

use arrow::array::{Array, AsArray, TimestampMicrosecondArray};
use arrow::buffer::BooleanBuffer;
use swiftwater_engine::time::format_time;
use swiftwater_engine::{BadRow, Batch, Output, Result};

use crate::Unwanted;

pub fn times(batch: &Batch, column: usize) -> &TimestampMicrosecondArray {
    batch.rows.column(column).as_primitive()
}

/// Takes out the rows whose time is NULL, and adds them to `left_out`.
pub fn without_timeless(batch: Batch, column: usize, left_out: &mut Vec<BadRow>) -> Result<Batch> {
    let Some(known) = times(&batch, column).nulls().filter(|known| known.null_count() > 0) else { return Ok(batch) };
    let timeless = (0..batch.len()).filter(|&row| known.is_null(row));
    left_out.extend(timeless.map(|row| BadRow::in_batch(&batch, row, "its event time is NULL")));
    Unwanted::Drop.remove(&batch, known.inner().clone())
}

/// Takes out the rows whose time is before the operator's `watermark` or their own. A NULL time is not late.
pub fn without_late(batch: Batch, column: usize, watermark: i64, output: &mut Output) -> Result<Batch> {
    without_late_by(batch, column, watermark, output, |time, watermark| time < watermark)
}

/// The same, with another test of a time against a watermark.
pub fn without_late_by(
    batch: Batch,
    column: usize,
    watermark: i64,
    output: &mut Output,
    is_late: impl Fn(i64, i64) -> bool,
) -> Result<Batch> {
    let times = times(&batch, column);
    let watermark_of = |row: usize| watermark.max(batch.tags[row].watermark);
    let mut late = BooleanBuffer::collect_bool(batch.len(), |row| is_late(times.value(row), watermark_of(row)));
    if let Some(known) = times.nulls() {
        late = &late & known.inner();
    }
    if late.count_set_bits() == 0 {
        return Ok(batch);
    }
    output.late_rows.extend(late.set_indices().map(|row| {
        let (time, watermark) = (format_time(times.value(row)), format_time(watermark_of(row)));
        BadRow::in_batch(&batch, row, format!("its event time {time} is late for the watermark {watermark}"))
    }));
    Unwanted::Drop.remove(&batch, !&late)
}
