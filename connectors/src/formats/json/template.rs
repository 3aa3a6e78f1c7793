//! The quick way through messages that are all spelled alike.
//!
//! A producer writes the same keys in the same order each time, so the text between the values repeats too.
//! Comparing that text costs a fraction of parsing it. A message that differs takes the ordinary way.

use std::mem;

use jiter::Jiter;

use super::Input;
use crate::formats::columns::Record;

/// The text around the values of one sound message.
pub(super) struct Template {
    gaps: Vec<Gap>,
    end: Literal,
}

/// A place for a value.
struct Gap {
    before: Literal,
    column: Option<usize>,
}

impl Template {
    /// `None` for a message that repeats a column's key.
    pub(super) fn of(message: &[u8], record: &Record) -> Option<Self> {
        let (mut jiter, mut gaps, mut read) = (Jiter::new(message).with_allow_inf_nan(), Vec::new(), 0);
        let mut seen = vec![false; record.columns.len()];
        let mut next = jiter.next_object().ok()?;
        while let Some(key) = next {
            let column = record.column_named(key);
            if column.is_some_and(|column| mem::replace(&mut seen[column], true)) {
                return None;
            }
            gaps.push(Gap { before: Literal::new(jiter.slice_to_current(read)), column });
            jiter.next_skip().ok()?;
            read = jiter.current_index();
            next = jiter.next_key().ok()?;
        }
        Some(Self { gaps, end: Literal::new(&message[read..]) })
    }

    /// Reads a message that fits, and has no fault, into row `row`. Otherwise the record must be truncated.
    pub(super) fn read(&self, mut rest: &[u8], record: &mut Record, row: usize) -> Option<()> {
        let mut filled = 0;
        for Gap { before, column } in &self.gaps {
            rest = before.strip_from(rest)?;
            let mut input = Input::strict(rest);
            match *column {
                Some(column) => record.columns[column].read_json(&mut input).ok()?,
                None => input.jiter.next_skip().ok()?,
            }
            filled += usize::from(column.is_some());
            rest = &rest[input.jiter.current_index()..];
        }
        self.end.strip_from(rest).filter(|rest| rest.is_empty())?;
        record.complete(row, filled).ok()
    }
}

/// Text that is compared in one step if it is short, since a call to `memcmp` costs more than the comparison.
struct Literal {
    bytes: Box<[u8]>,
    head: u128,
    head_mask: u128,
}

const HEAD: usize = size_of::<u128>();

impl Literal {
    fn new(bytes: &[u8]) -> Self {
        let word =
            |byte_at: fn(&u8) -> u8| u128::from_le_bytes(std::array::from_fn(|at| bytes.get(at).map_or(0, byte_at)));
        Self { bytes: bytes.into(), head: word(|byte| *byte), head_mask: word(|_| u8::MAX) }
    }

    #[inline]
    fn strip_from<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        match text.first_chunk::<HEAD>() {
            Some(head) if self.bytes.len() <= HEAD => {
                (u128::from_le_bytes(*head) & self.head_mask == self.head).then(|| &text[self.bytes.len()..])
            }
            _ => text.strip_prefix(&*self.bytes),
        }
    }
}
