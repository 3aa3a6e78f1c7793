//! What SQLite's driver leaves to its caller: waiting for the file's lock, and running a text of several statements.

use std::sync::LazyLock;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use regex::Regex;
use swiftwater_engine::{Result, RowStream};

use super::session::Session;
use crate::database::{Column, Connection, TableName};

/// Even a read of our own may hold the lock for a moment after its query has had enough rows.
const WAIT_FOR_LOCKS: &str = "PRAGMA busy_timeout = 5000";
const DO_NOT_WAIT: &str = "PRAGMA busy_timeout = 0";

/// A comment, a quoted text or name, a word or a sign.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?<comment>--.*|/\*(?s:.*?)(?:\*/|$))|'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|\w+|\S"#)
        .expect("a valid pattern")
});

pub(super) struct SqliteSession(Session);

impl SqliteSession {
    pub async fn open(mut session: Session) -> Result<Self> {
        session.update(WAIT_FOR_LOCKS).await?;
        Ok(Self(session))
    }
}

#[async_trait]
impl Connection for SqliteSession {
    /// The driver would run the first statement, and pass over the others without a word.
    async fn execute(&mut self, sql: &str) -> Result<()> {
        for statement in statements(sql) {
            self.0.execute(statement).await?;
        }
        Ok(())
    }

    async fn columns(&mut self, select: &str) -> Result<Vec<Column>> {
        self.0.columns(select).await
    }

    async fn read(self: Box<Self>, select: String, schema: SchemaRef) -> Result<RowStream> {
        Box::new(self.0).read(select, schema).await
    }

    async fn exists(&mut self, table: &TableName) -> Result<bool> {
        self.0.exists(table).await
    }

    /// The rows may come from this file, whose lock their read holds. SQLite would then wait for it whenever its cache
    /// is full, so only the start and the commit wait.
    async fn load(&mut self, table: &TableName, schema: &SchemaRef, rows: RowStream) -> Result<()> {
        self.0.update_all(&["BEGIN IMMEDIATE", DO_NOT_WAIT]).await?;
        self.0.load(table, schema, rows).await?;
        self.0.update_all(&[WAIT_FOR_LOCKS, "COMMIT"]).await
    }

    async fn begin(&mut self) -> Result<()> {
        self.0.begin().await
    }

    async fn commit(&mut self) -> Result<()> {
        self.0.commit().await
    }
}

fn statements(sql: &str) -> Vec<&str> {
    let (mut statements, mut start, mut words) = (Vec::new(), 0, Vec::new());
    let tokens = TOKEN.captures_iter(sql).filter(|found| found.name("comment").is_none());
    for token in tokens.map(|found| found.get_match()) {
        if token.as_str() == ";" && !is_inside_trigger(&words) {
            statements.extend((!words.is_empty()).then(|| &sql[start..token.start()]));
            (start, words) = (token.end(), Vec::new());
        } else {
            words.push(token.as_str().to_ascii_uppercase());
        }
    }
    statements.extend((!words.is_empty()).then(|| &sql[start..]));
    statements
}

/// A trigger has statements of its own, and lasts until `; END`.
fn is_inside_trigger(words: &[String]) -> bool {
    let head = words.iter().filter(|word| !matches!(word.as_str(), "TEMP" | "TEMPORARY")).take(2);
    head.eq(["CREATE", "TRIGGER"]) && words[words.len() - 2..] != [";", "END"]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let quoted = r#"SELECT 'it''s;', "a;", `b;`, [c;] /* d;
            ' */ -- e; ""#;
        assert_eq!(statements(&format!("{quoted}\n;é;; -- the end")), [&format!("{quoted}\n"), "é"]);
        assert_eq!(statements(" ; /* never closed; "), [""; 0]);
    }

    #[test]
    fn a_trigger_is_one_statement() {
        let trigger = "create temp trigger t after insert on a begin select case when 1 then 2 end; select 3; end";
        assert_eq!(statements(&format!("{trigger};DROP TRIGGER t;VACUUM")), [trigger, "DROP TRIGGER t", "VACUUM"]);
    }
}
