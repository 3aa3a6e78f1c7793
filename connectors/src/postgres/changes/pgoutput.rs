//! The messages of the `pgoutput` plugin, in version 1 of its protocol: whole transactions, in the order of commits.

use super::Lsn;
use super::catalog::{Column, SqlType};
use crate::postgres::fields::Fields;

/// From 1970 to 2000, where Postgres starts to count.
pub const EPOCH_MICROS: i64 = 946_684_800_000_000;

pub enum Message<'a> {
    Begin { lsn: Lsn, time: i64, xid: u32 },
    Commit { end: Lsn },
    Relation(Relation),
    Change(Change<'a>),
    Truncate(Vec<u32>),
    Other,
}

/// How the rows of a table are sent from here on.
pub struct Relation {
    pub oid: u32,
    pub has_old_rows: bool,
    columns: Vec<(String, SqlType)>,
}

/// An insert has only the new row, and a delete only the old one.
pub struct Change<'a> {
    pub relation: u32,
    pub old: Option<Tuple<'a>>,
    pub new: Option<Tuple<'a>>,
}

#[derive(Clone, Copy, Default)]
pub struct Tuple<'a>(Fields<'a>);

pub enum Cell<'a> {
    Value(Option<&'a [u8]>),
    /// A large value that an update did not touch. Only the old row has it.
    Unchanged,
}

impl<'a> Message<'a> {
    #[inline]
    pub(super) fn parse(mut body: Fields<'a>) -> Option<Self> {
        Some(match body.u8()? {
            b'B' => Self::Begin { lsn: Lsn(body.i64()?), time: body.i64()? + EPOCH_MICROS, xid: body.u32()? },
            b'C' => Self::Commit { end: Lsn(body.bytes(9).and_then(|_| body.i64())?) },
            b'R' => Self::Relation(Relation::parse(body)?),
            b'I' | b'U' | b'D' => Self::Change(Change::parse(body)?),
            b'T' => {
                let (count, _flags) = (body.u32()?, body.u8()?);
                Self::Truncate((0..count).map(|_| body.u32()).collect::<Option<_>>()?)
            }
            _ => Self::Other,
        })
    }
}

impl Relation {
    fn parse(mut body: Fields) -> Option<Self> {
        let (oid, _schema, _name, identity) = (body.u32()?, body.text()?, body.text()?, body.u8()?);
        let columns = (0..body.u16()?).map(|_| {
            let (_flags, name) = (body.u8()?, body.text()?);
            Some((name, SqlType(body.u32()?, body.u32()?.cast_signed())))
        });
        Some(Self { oid, has_old_rows: identity == b'f', columns: columns.collect::<Option<_>>()? })
    }

    /// Whether its changes have whole old rows, and exactly these columns in any order.
    pub fn matches(&self, columns: &[Column]) -> bool {
        let is_sent = |column: &Column| self.type_of(&column.name) == Some(column.declared);
        self.has_old_rows && self.columns.len() == columns.len() && columns.iter().all(is_sent)
    }

    pub fn type_of(&self, column: &str) -> Option<SqlType> {
        self.columns.iter().find(|(name, _)| name == column).map(|(_, declared)| *declared)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|(name, _)| &**name)
    }
}

impl<'a> Change<'a> {
    #[inline]
    fn parse(mut body: Fields<'a>) -> Option<Self> {
        let mut change = Self { relation: body.u32()?, old: None, new: None };
        while let Some(kind) = body.u8() {
            let count = body.u16()?;
            let mut tuple = Tuple(body);
            if kind == b'N' {
                change.new = Some(tuple);
                break;
            }
            change.old = Some(tuple);
            for _ in 0..count {
                tuple.next_cell()?;
            }
            body = tuple.0;
        }
        Some(change)
    }
}

impl<'a> Tuple<'a> {
    #[inline]
    pub fn next_cell(&mut self) -> Option<Cell<'a>> {
        match self.0.u8()? {
            b't' => self.0.value().map(Cell::Value),
            b'n' => Some(Cell::Value(None)),
            b'u' => Some(Cell::Unchanged),
            _ => None,
        }
    }
}
