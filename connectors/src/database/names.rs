//! Names of tables and columns, as users write them.

use std::fmt;

use swiftwater_engine::{Error, Result};
use uuid::Uuid;

use crate::suggest;

/// A table's name as the catalog spells it, without quotes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    /// The database and the schema, as far as they were given.
    pub qualifiers: Vec<String>,
    pub name: String,
}

impl TableName {
    /// Reads parts with dots between them, each bare or in `""`, backticks or `[]`. `None` for any other SQL.
    pub fn parse(text: &str, fold: impl Fn(&str) -> String) -> Option<Self> {
        let (mut rest, mut qualifiers) = (text.trim(), Vec::new());
        loop {
            let (name, after) = match rest.chars().next()? {
                quote @ ('"' | '`') => quoted(&rest[1..], quote)?,
                '[' => quoted(&rest[1..], ']')?,
                _ => {
                    let end = rest.find(|next: char| !next.is_alphanumeric() && !"_$#-".contains(next));
                    let (bare, after) = rest.split_at(end.unwrap_or(rest.len()));
                    (fold(bare), after)
                }
            };
            if name.is_empty() || name.contains('\0') {
                return None;
            }
            if after.is_empty() {
                return Some(Self { qualifiers, name });
            }
            qualifiers.push(name);
            rest = after.strip_prefix('.')?;
        }
    }

    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.qualifiers.iter().chain([&self.name]).map(String::as_str)
    }

    /// An unused name in the same schema.
    pub fn scratch(&self) -> Self {
        Self { qualifiers: self.qualifiers.clone(), name: format!("swiftwater_{}", Uuid::new_v4().simple()) }
    }
}

/// The text up to `close`, in which a doubled one stands for itself, and what follows.
fn quoted(mut rest: &str, close: char) -> Option<(String, &str)> {
    let mut name = String::new();
    loop {
        let (piece, after) = rest.split_once(close)?;
        name += piece;
        let Some(more) = after.strip_prefix(close) else { return Some((name, after)) };
        name.push(close);
        rest = more;
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.parts().collect::<Vec<_>>().join("."))
    }
}

/// The name of that spelling, or else the only one that differs from it in letter case alone.
pub fn find_name<'a>(wanted: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    names.clone().position(|name| name == wanted).or_else(|| {
        let mut alike = names.enumerate().filter(|(_, name)| name.eq_ignore_ascii_case(wanted));
        alike.next().filter(|_| alike.next().is_none()).map(|(index, _)| index)
    })
}

pub(super) fn find_column<'a>(wanted: &str, names: impl Iterator<Item = &'a str> + Clone) -> Result<usize> {
    find_name(wanted, names.clone())
        .ok_or_else(|| Error::invalid(format!("there is no column `{wanted}`")).with_help(suggest(wanted, names)))
}

pub(super) fn check_distinct<'a>(names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    match names.into_iter().find(|&name| !seen.insert(name)) {
        Some(twice) => Err(Error::invalid(format!("two columns are named `{twice}`"))
            .with_help("leave one out, or rename it with `AS`")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_parts_are_folded() {
        let parts =
            |text| TableName::parse(text, str::to_lowercase).map(|name| name.parts().collect::<Vec<_>>().join("|"));
        assert_eq!(parts(r#" Shop."A ""b"".c" "#).unwrap(), r#"shop|A "b".c"#);
        assert_eq!(parts("my-project.`Da``ta`.[T]]1]").unwrap(), "my-project|Da`ta|T]1");
        for other in ["", "a.", "a..b", "\"a", "(SELECT 1) t", "a b", "a; DROP TABLE b", "f(1)"] {
            assert_eq!(parts(other), None, "{other}");
        }
    }
}
