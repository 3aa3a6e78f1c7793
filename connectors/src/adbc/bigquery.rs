//! BigQuery: the options of Spark's connector as those of the ADBC driver, and its SQL.

use std::sync::LazyLock;

use arrow::datatypes::{DataType, Field};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;
use swiftwater_engine::{Error, Literal, Result};

use super::driver::{AdbcDriver, DriverOptions, System, Transactions, no_column_type};
use crate::OptionReader;
use crate::database::{Column, Comparable, Dialect, TableName, decimal_text, standard_literal, timestamp_text};

pub(super) fn read(reader: &mut OptionReader) -> Option<AdbcDriver> {
    reader.refuse("table", "is spelled `dbtable` here");
    let project = reader.required("project");
    let credentials = match (reader.parsed("credentials", key_as_json), reader.text("credentialsFile")) {
        (Some(_), Some(_)) => {
            reader.fail(Error::invalid("option `credentials` cannot go with `credentialsFile`"));
            None
        }
        (Some(json), None) => Some(("json_credential_string", json)),
        (None, path) => path.map(|path| ("json_credential_file", path)),
    };
    let (kind, credentials) = credentials.unzip();
    let (place, mut options) = (format!("in {project}"), DriverOptions::default());
    for (name, value) in [
        ("project_id", Some(project)),
        ("dataset_id", reader.text("dataset")),
        ("location", reader.text("location")),
        ("auth_type", kind.map(|kind| format!("adbc.bigquery.sql.auth_type.{kind}"))),
        ("auth_credentials", credentials),
    ] {
        options.set(&format!("adbc.bigquery.sql.{name}"), value);
    }
    let library = reader.text("driver").unwrap_or_else(|| "bigquery".to_owned());
    Some(AdbcDriver::read(reader, GoogleSql, library, place, options))
}

fn key_as_json(text: &str) -> Result<String> {
    if text.trim_start().starts_with('{') {
        return Ok(text.to_owned());
    }
    let decoded = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
    decoded
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .ok_or_else(|| Error::invalid("it is neither JSON nor base64"))
}

struct GoogleSql;

/// A transaction may hold no DDL.
fn between_transactions(ddl: &str) -> String {
    format!("COMMIT; {ddl}; BEGIN TRANSACTION")
}

impl System for GoogleSql {
    fn refine(&self, column: &mut Column, stored: &Field) {
        use DataType::*;
        match stored.data_type() {
            Boolean | Decimal128(..) | Date32 | Timestamp(..) => column.comparable = Comparable::Order,
            // `JSON` and `GEOGRAPHY` arrive as text too, and have no `=`.
            Utf8 if stored.extension_type_name().is_none() => column.comparable = Comparable::Equality,
            _ => {}
        }
    }

    fn transactions(&self) -> Transactions {
        Transactions::Script
    }
}

impl Dialect for GoogleSql {
    fn name(&self) -> &'static str {
        "bigquery"
    }

    fn load_creates_table(&self) -> bool {
        true
    }

    fn column_type(&self, _: &Field) -> Result<String> {
        Err(no_column_type())
    }

    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('\\', r"\\").replace('`', r"\`"))
    }

    fn literal(&self, value: &Literal, data_type: &DataType) -> Option<String> {
        match (value, data_type) {
            // Here a doubled quote would end the text, and a bare number with a point is a float.
            (Literal::Text(text), _) if text.contains(|sign: char| sign == '\'' || sign.is_control()) => None,
            (Literal::Decimal(digits, scale), _) => Some(format!("NUMERIC '{}'", decimal_text(*digits, *scale))),
            (Literal::Timestamp(micros), DataType::Timestamp(_, Some(_))) => {
                Some(format!("TIMESTAMP '{}+00:00'", timestamp_text(*micros)?))
            }
            (Literal::Timestamp(micros), _) => Some(format!("DATETIME '{}'", timestamp_text(*micros)?)),
            _ => standard_literal(value, data_type),
        }
    }

    /// A table gets an alias, since its own name would hide a column of that name.
    fn select(&self, columns: &str, rest: &str, limit: Option<usize>) -> String {
        static TABLE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(FROM (?:`(?:[^`\\]|\\.)*`\.?)+)( WHERE |$)").expect("a sound pattern"));
        let limit = limit.map(|rows| format!(" LIMIT {rows}")).unwrap_or_default();
        format!("SELECT {columns} {}{limit}", TABLE.replace(rest, "${1} AS swiftwater_table${2}"))
    }

    fn rename(&self, from: &TableName, to: &TableName) -> String {
        between_transactions(&format!("ALTER TABLE {} RENAME TO {}", self.table(from), self.quote(&to.name)))
    }

    /// The replacement is atomic.
    fn swap(&self, stage: &TableName, table: &TableName) -> Vec<String> {
        let (stage, table) = (self.table(stage), self.table(table));
        vec![between_transactions(&format!("CREATE OR REPLACE TABLE {table} COPY {stage}; DROP TABLE {stage}"))]
    }

    fn empty(&self, table: &TableName, cascade: bool) -> Option<String> {
        (!cascade).then(|| format!("DELETE FROM {} WHERE TRUE", self.table(table)))
    }
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::TimeUnit;

    use super::*;
    use crate::Options;
    use crate::formats::timestamp_type;

    #[test]
    fn sparks_options_become_the_drivers() {
        let mut reader = Options::from_iter([("project", "p"), ("dataset", "d"), ("credentials", "e30=")]).reader();
        let options = read(&mut reader).unwrap().options().join(" ").replace("adbc.bigquery.sql.", "");
        assert_eq!(reader.finish(), Ok(()));
        assert_eq!(options, "project_id=p dataset_id=d auth_type=auth_type.json_credential_string auth_credentials={}");
    }

    #[test]
    fn literals_are_exact_or_left_out() {
        let spelled = |value, data_type| GoogleSql.literal(&value, &data_type);
        let local_time = DataType::Timestamp(TimeUnit::Microsecond, None);
        assert_eq!(spelled(Literal::Decimal(-5, 9), DataType::Decimal128(38, 9)).unwrap(), "NUMERIC '-0.000000005'");
        assert_eq!(spelled(Literal::Timestamp(1), local_time).unwrap(), "DATETIME '1970-01-01 00:00:00.000001'");
        let zoned = spelled(Literal::Timestamp(1), timestamp_type());
        assert_eq!(zoned.unwrap(), "TIMESTAMP '1970-01-01 00:00:00.000001+00:00'");
        assert_eq!(spelled(Literal::Text("é \"x\"".to_owned()), DataType::Utf8).unwrap(), "'é \"x\"'");
        for text in ["it's", "a\\", "a\nb"] {
            assert_eq!(spelled(Literal::Text(text.to_owned()), DataType::Utf8), None, "{text}");
        }
    }

    #[test]
    fn a_column_may_have_its_tables_name() {
        let select = |rest, limit| GoogleSql.select("`tag`", rest, limit);
        assert_eq!(select("FROM `d`.`tag`", Some(1)), "SELECT `tag` FROM `d`.`tag` AS swiftwater_table LIMIT 1");
        assert_eq!(select(r"FROM `a\`b` WHERE c", None), r"SELECT `tag` FROM `a\`b` AS swiftwater_table WHERE c");
        assert_eq!(select("FROM `tag` t\n WHERE c", None), "SELECT `tag` FROM `tag` t\n WHERE c");
    }

    #[test]
    fn a_table_is_replaced_by_one_statement_outside_the_transaction() {
        let name = |name: &str| TableName { qualifiers: vec!["my-project".into(), "d".into()], name: name.to_owned() };
        let expected = "COMMIT; CREATE OR REPLACE TABLE `my-project`.`d`.`a\\`b` COPY `my-project`.`d`.`s`; \
            DROP TABLE `my-project`.`d`.`s`; BEGIN TRANSACTION";
        assert_eq!(GoogleSql.swap(&name("s"), &name("a`b")), [expected]);
    }
}
