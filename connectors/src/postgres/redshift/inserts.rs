//! Rows as the text of `INSERT`s. Each value is a quoted literal, which the server reads as its column's type.

use std::fmt::Write;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use swiftwater_engine::{Error, Result};

use super::dialect::{is_storable, unstorable};
use crate::formats::cells::in_column;
use crate::postgres::table::Kind;

/// A statement may have 16 MB, and one more row may add 4 MB.
const STATEMENT_BYTES: usize = 4 << 20;

const TEXT: FormatOptions = FormatOptions::new()
    .with_display_error(false)
    .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.6f"))
    .with_timestamp_tz_format(Some("%Y-%m-%d %H:%M:%S%.6f%:z"));

/// `head` ends with `VALUES`.
pub fn statements(head: &str, batch: &RecordBatch, most_rows: Option<usize>) -> Result<Vec<String>> {
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let kind = Some(Kind::of(field.data_type())).filter(|&kind| is_storable(kind));
        let kind = kind.ok_or_else(|| unstorable(field)).map_err(in_column(field.name()))?;
        columns.push((field.name(), kind, column.logical_nulls(), ArrayFormatter::try_new(column, &TEXT)?));
    }
    let (mut statements, mut sql, mut rows, mut text) = (Vec::new(), String::new(), 0, String::new());
    for row in 0..batch.num_rows() {
        sql += if rows == 0 { head } else { "," };
        for (index, (name, kind, nulls, values)) in columns.iter().enumerate() {
            sql.push(if index == 0 { '(' } else { ',' });
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                sql += "NULL";
                continue;
            }
            text.clear();
            let spelled = values.value(row).write(&mut text).map_err(Error::external);
            spelled.and_then(|()| literal(&text, *kind, &mut sql)).map_err(in_column(name))?;
        }
        sql.push(')');
        rows += 1;
        if Some(rows) == most_rows || sql.len() >= STATEMENT_BYTES || row + 1 == batch.num_rows() {
            statements.push(std::mem::take(&mut sql));
            rows = 0;
        }
    }
    Ok(statements)
}

fn literal(text: &str, kind: Kind, sql: &mut String) -> Result<()> {
    match (kind, text) {
        (Kind::Bytes, hex) => write!(sql, "from_hex('{hex}')").map_err(Error::internal)?,
        (Kind::Single | Kind::Double, "inf") => *sql += "'Infinity'",
        (Kind::Single | Kind::Double, "-inf") => *sql += "'-Infinity'",
        _ if text.contains('\0') => return Err(Error::external("Redshift cannot store a NUL character in text")),
        // Whether a backslash escapes depends on a setting of the server. So none is sent, but a stand-in for it.
        _ if text.contains('\\') => {
            let mut unused =
                ['~', '^', '|'].into_iter().chain('\u{e000}'..=char::MAX).filter(|&sign| !text.contains(sign));
            let sign = unused.next().ok_or_else(|| Error::external("the text is too long for Redshift"))?;
            *sql += "replace(";
            push_quoted(&text.replace('\\', sign.encode_utf8(&mut [0; 4])), sql);
            write!(sql, ", '{sign}', chr(92))").map_err(Error::internal)?;
        }
        _ => push_quoted(text, sql),
    }
    Ok(())
}

fn push_quoted(text: &str, sql: &mut String) {
    for piece in text.split('\'') {
        sql.extend(["'", piece, "'"]);
    }
}
