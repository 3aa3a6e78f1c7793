//! Chooses the key and the version column, which decide between upserts and inserts.

use std::collections::{BTreeSet, HashSet};

use arrow::datatypes::Schema;
use swiftwater_engine::{Error, Result, RowKind, SinkInput};

use super::catalog::Table;
use super::names::check_new_column;
use super::types::Kind;
use crate::database::find_name;
use crate::formats::type_name;
use crate::postgres::settings::Settings;
use crate::suggest;

const MOST_COLUMNS: usize = 1600;

/// Indices of the stream's columns.
pub struct Keys {
    /// In the primary key's order, so that all writers sort their rows alike.
    pub key: Option<Vec<usize>>,
    pub version: Option<usize>,
}

impl Keys {
    /// Also checks that the stream's columns can be a table's.
    pub fn for_new_table(settings: &Settings, input: &SinkInput) -> Result<Self> {
        let fields = input.schema.fields();
        if !(1..=MOST_COLUMNS).contains(&fields.len()) {
            return Err(Error::invalid(format!("a table takes 1 to {MOST_COLUMNS} columns, not {}", fields.len())));
        }
        let mut seen = HashSet::new();
        Error::all(fields.iter().filter_map(|field| match seen.insert(field.name()) {
            true => check_new_column(field.name()).err(),
            false => Some(Error::invalid(format!("the stream has two columns named `{}`", field.name()))),
        }))?;
        let key = match (given_key(settings, &input.schema)?, &input.kind) {
            (None, RowKind::Updates { key }) => Some(key_of_groups(key.as_deref())?),
            (given, _) => given,
        };
        Self::new(settings, &input.schema, key)
    }

    /// `source_of` finds the stream's column that fills a column of the table.
    pub(super) fn for_table(
        settings: &Settings,
        schema: &Schema,
        table: &Table,
        source_of: impl Fn(&str) -> Option<usize>,
    ) -> Result<Self> {
        // A key that the table fills in itself, such as a serial number, never conflicts: the rows are inserted.
        let key: Option<Vec<_>> = table.primary_key.iter().map(|name| source_of(name)).collect();
        let key = key.filter(|key| !key.is_empty());
        if let Some(given) = given_key(settings, schema)?
            && key.as_deref().map(as_set) != Some(as_set(&given))
        {
            let error = match &*table.primary_key {
                [] => Error::invalid("`upsertkey` is set, but the table has no primary key")
                    .with_help("add one on those columns, or remove `upsertkey` to insert every row"),
                columns => Error::invalid(format!("`upsertkey` is not the primary key, ({})", columns.join(", ")))
                    .with_help("name exactly those columns, or remove `upsertkey`"),
            };
            return Err(error.for_option("upsertkey"));
        }
        if key.is_some() && table.key_is_deferrable {
            return Err(Error::invalid("its primary key is deferrable, and Postgres cannot upsert on such a key")
                .with_help("make the key NOT DEFERRABLE"));
        }
        Self::new(settings, schema, key)
    }

    fn new(settings: &Settings, schema: &Schema, key: Option<Vec<usize>>) -> Result<Self> {
        let unfit = |index: usize, role: &str| {
            let field = schema.field(index);
            Error::invalid(format!(
                "column `{}` is {}, so it cannot be {role}",
                field.name(),
                type_name(field.data_type())
            ))
        };
        let kind = |index: usize| Kind::of(schema.field(index).data_type());
        let is_complex = |index: &&usize| matches!(kind(**index), Kind::List(_) | Kind::Nested | Kind::Null);
        if let Some(&index) = key.iter().flatten().find(is_complex) {
            let help = "select plain columns, such as a struct's fields, and name them in `upsertkey`";
            return Err(unfit(index, "part of the key").with_help(help).for_option("upsertkey"));
        }
        let Some(name) = &settings.version_column else { return Ok(Self { key, version: None }) };
        let version = stream_column(schema, name, "versionColumn")?;
        let error = match (&key, kind(version)) {
            (None, _) => Error::invalid("`versionColumn` needs a key").with_help("set `upsertkey`"),
            (Some(key), _) if key.contains(&version) => Error::invalid("`versionColumn` cannot be part of the key"),
            (_, Kind::Integer(_) | Kind::Single | Kind::Double | Kind::Decimal { .. })
            | (_, Kind::Date | Kind::Timestamp { .. }) => return Ok(Self { key, version: Some(version) }),
            _ => unfit(version, "the version").with_help("use a number, a date or a timestamp"),
        };
        Err(error.for_option("versionColumn"))
    }

    pub fn same_as(&self, other: &Self) -> bool {
        self.key.as_deref().map(as_set) == other.key.as_deref().map(as_set)
    }
}

fn as_set(columns: &[usize]) -> BTreeSet<usize> {
    columns.iter().copied().collect()
}

/// A table with no key would take every update as a new row, which must be a choice and not an accident.
fn key_of_groups(groups: Option<&[usize]>) -> Result<Vec<usize>> {
    let (cause, remedy) = match groups {
        Some([]) => {
            ("the aggregate has no GROUP BY", "select a constant, such as `1 AS id`, and name it in `upsertkey`")
        }
        Some(groups) => return Ok(groups.to_vec()),
        None => (
            "the aggregate's grouping columns are not all selected as they are, or a group makes several rows",
            "name the columns that tell the rows apart in `upsertkey`",
        ),
    };
    Err(Error::invalid(format!("the new table needs a key, and none can be inferred: {cause}"))
        .with_help(format!("{remedy}; or, to keep every update as a row, create the table with no primary key")))
}

fn given_key(settings: &Settings, schema: &Schema) -> Result<Option<Vec<usize>>> {
    let Some(names) = &settings.upsert_key else { return Ok(None) };
    let key: Vec<_> = names.iter().map(|name| stream_column(schema, name, "upsertkey")).collect::<Result<_>>()?;
    if as_set(&key).len() < key.len() {
        return Err(Error::invalid("`upsertkey` names a column twice").for_option("upsertkey"));
    }
    Ok(Some(key))
}

fn stream_column(schema: &Schema, name: &str, option: &str) -> Result<usize> {
    let names = schema.fields().iter().map(|field| field.name().as_str());
    find_name(name, names.clone()).ok_or_else(|| {
        Error::invalid(format!("`{option}` names `{name}`, which is not a column of the stream"))
            .with_help(suggest(name, names))
            .for_option(option)
    })
}
