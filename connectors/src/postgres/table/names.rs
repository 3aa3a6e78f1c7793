//! Names of tables and columns. They reach SQL only in quotes.

use std::fmt;

use swiftwater_engine::{Error, Result};

/// Postgres cuts a longer name short, with only a notice.
pub const LONGEST_NAME: usize = 63;
const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

/// Holds only letters, digits and underscores.
#[derive(Clone, Debug, PartialEq)]
pub struct TableName {
    pub schema: String,
    pub name: String,
}

impl TableName {
    pub fn parse(text: &str) -> Result<Self> {
        let (schema, name) = text.split_once('.').unwrap_or(("public", text));
        if name.contains('.') {
            return Err(Error::invalid(format!("`{text}` is not `schema.table` or `table`")));
        }
        for part in [schema, name] {
            let starts_well = part.starts_with(|first: char| first.is_alphabetic() || first == '_');
            if !starts_well || !part.chars().all(|next| next.is_alphanumeric() || next == '_') {
                return Err(Error::invalid(format!("`{part}` cannot name a schema or a table"))
                    .with_help("use letters, digits and underscores, with no digit first"));
            }
            check_length(part)?;
        }
        Ok(Self { schema: schema.to_owned(), name: name.to_owned() })
    }

    pub fn sibling(&self, name: &str) -> Self {
        Self { schema: self.schema.clone(), name: name.to_owned() }
    }

    pub fn quoted(&self) -> String {
        format!("{}.{}", quote(&self.schema), quote(&self.name))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn check_new_column(name: &str) -> Result<()> {
    let checked = if name.is_empty() || name.contains('\0') || SYSTEM_COLUMNS.contains(&name) {
        Err(Error::invalid(format!("Postgres does not allow a column named `{}`", name.escape_debug())))
    } else {
        check_length(name)
    };
    checked.map_err(|error| error.with_help("rename it in the query with `AS`"))
}

pub fn check_length(name: &str) -> Result<()> {
    if name.len() > LONGEST_NAME {
        return Err(Error::invalid(format!("the name `{name}` is longer than Postgres' {LONGEST_NAME} bytes")));
    }
    Ok(())
}
