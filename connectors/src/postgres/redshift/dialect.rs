//! Redshift's SQL. Its `TRUNCATE` commits the transaction, so the standard `DELETE` stays in its place.

use arrow::datatypes::Field;
use swiftwater_engine::{Error, Result};

use crate::OptionReader;
use crate::database::{Dialect, TableName};
use crate::formats::type_name;
use crate::postgres::table::{Kind, quote};

/// Redshift cuts a longer name short.
const LONGEST_NAME: usize = 127;

#[derive(Default)]
pub struct RedshiftDialect {
    /// How the rows of a new table are spread and sorted.
    attributes: String,
}

impl RedshiftDialect {
    pub fn read(reader: &mut OptionReader) -> Self {
        let styles = ["AUTO", "EVEN", "KEY", "ALL"].map(|style| (style, style));
        let attributes = [
            reader.choice("diststyle", &styles).map(|style| format!(" DISTSTYLE {style}")),
            reader.text("distkey").map(|column| format!(" DISTKEY ({})", quote(&column))),
            reader.text("sortkeyspec").map(|clause| format!(" {clause}")),
        ];
        Self { attributes: attributes.into_iter().flatten().collect() }
    }
}

impl Dialect for RedshiftDialect {
    fn name(&self) -> &'static str {
        "redshift"
    }

    fn column_type(&self, field: &Field) -> Result<String> {
        if !(1..=LONGEST_NAME).contains(&field.name().len()) {
            return Err(Error::invalid(format!("a name in Redshift has 1 to {LONGEST_NAME} bytes")));
        }
        match Kind::of(field.data_type()) {
            // Its `text` holds only 256 bytes.
            Kind::Text | Kind::Null => Ok("varchar(65535)".to_owned()),
            Kind::Bytes => Ok("varbyte".to_owned()),
            kind if is_storable(kind) => Ok(kind.column_type()),
            _ => Err(unstorable(field)),
        }
    }

    fn fold(&self, name: &str) -> String {
        name.to_ascii_lowercase()
    }

    fn has_transactional_ddl(&self) -> bool {
        true
    }

    fn create(&self, table: &TableName, definitions: &str, options: &str) -> String {
        format!("CREATE TABLE {} ({definitions}) {options}{}", self.table(table), self.attributes)
    }
}

pub fn is_storable(kind: Kind) -> bool {
    match kind {
        Kind::Decimal { precision, scale } => precision <= 38 && (0..=37).contains(&scale),
        Kind::Interval | Kind::List(_) | Kind::Nested => false,
        _ => true,
    }
}

pub fn unstorable(field: &Field) -> Error {
    Error::invalid(format!("{} cannot be written to Redshift", type_name(field.data_type())))
        .with_help("make it a STRING, as with `to_json` or CAST")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;

    #[test]
    fn a_new_table_is_spread_and_sorted_as_asked() {
        let options = [("diststyle", "key"), ("distkey", "user id"), ("sortkeyspec", "COMPOUND SORTKEY (a, b)")];
        let dialect = RedshiftDialect::read(&mut Options::from_iter(options).reader());
        let table = TableName::parse("Shop.Orders", |name| dialect.fold(name)).unwrap();
        assert_eq!(
            dialect.create(&table, "a int", "BACKUP NO"),
            r#"CREATE TABLE "shop"."orders" (a int) BACKUP NO DISTSTYLE KEY DISTKEY ("user id") COMPOUND SORTKEY (a, b)"#
        );
        assert_eq!(dialect.empty(&table, false).unwrap(), r#"DELETE FROM "shop"."orders""#);
    }
}
