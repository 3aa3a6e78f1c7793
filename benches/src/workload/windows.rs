//! The right answer to `windowed`: each merchant's payments in each tumbling window that the watermark closes.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::input::Input;

const SIZE_US: u64 = 250_000;
/// Just short of a window. So a backlog of whole windows closes the last but one with its last 10,000 rows, and an
/// engine that has written that window has no work left.
const DELAY_US: u64 = 240_000;
/// The payments of a backlog in one window.
const PAYMENTS: u64 = 250_000;

/// The nearest backlog of whole windows that is at most `rows`, but long enough for [`a_third`] to be shorter.
pub fn whole(rows: u64) -> u64 {
    (rows / PAYMENTS).max(3) * PAYMENTS
}

/// About a third of such a backlog, and long enough to close a window.
pub fn a_third(rows: u64) -> u64 {
    (rows / PAYMENTS / 3).max(2) * PAYMENTS
}

/// By the window's start and the merchant.
fn counts(input: &Input) -> HashMap<(u64, u64), u64> {
    let (watermark, mut counts) = (input.end_us().saturating_sub(DELAY_US), HashMap::new());
    for payment in input.payments() {
        let start = input.sent_us(payment) / SIZE_US * SIZE_US;
        if start + SIZE_US <= watermark {
            *counts.entry((start, payment.merchant())).or_default() += 1;
        }
    }
    counts
}

pub fn rows_from(input: &Input) -> u64 {
    counts(input).len() as u64
}

pub fn check(rows: &[Value], input: &Input) -> Result<()> {
    let mut awaited = counts(input);
    for row in rows {
        let key = row["start_us"].as_u64().zip(row["merchant_id"].as_u64());
        let found = key.and_then(|key| awaited.remove_entry(&key));
        let ((start, merchant), n) = found.with_context(|| format!("{row} is repeated, or of no closed window"))?;
        let answer = json!({ "merchant_id": merchant, "start_us": start, "n": n });
        ensure!(*row == answer, "wrote {row} for {answer}");
    }
    ensure!(awaited.is_empty(), "{} counts are missing", awaited.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::Shape;

    #[test]
    fn a_wrong_missing_or_repeated_count_is_refused() {
        let input = Input::backlog(&Shape::USUAL, 2000);
        let row = |((start, merchant), n)| json!({ "merchant_id": merchant, "start_us": start, "n": n });
        let mut rows: Vec<_> = counts(&input).into_iter().map(row).collect();
        check(&rows, &input).unwrap();
        assert!(check(&rows[1..], &input).is_err());
        assert!(check(&[&rows[..], &rows[..1]].concat(), &input).is_err());
        rows[0]["n"] = json!(99);
        assert!(check(&rows, &input).is_err());
    }
}
