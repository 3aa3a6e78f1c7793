//! Fits a stream's columns to a table's, and finds before any row moves whatever would fail for all of them.

use arrow::datatypes::Field;
use swiftwater_engine::{Error, Result, RowKind, SinkInput};

use super::catalog::{Column, Table};
use super::keys::Keys;
use super::names::quote;
use super::types::Wire;
use crate::database::find_name;
use crate::formats::cells::in_column;
use crate::postgres::settings::Settings;
use crate::suggest;

pub struct Layout {
    /// The columns that are written, in the stream's order.
    pub columns: Vec<Mapping>,
    pub keys: Keys,
    /// Ways in which the table will not hold what the query seems to say.
    pub warnings: Vec<String>,
}

/// One column of the stream, on its way into one of the table.
pub struct Mapping {
    pub source: usize,
    pub wire: Wire,
    pub(super) quoted_name: String,
    pub(super) cast: String,
    pub(super) cast_as_stored: String,
    pub(super) always_identity: bool,
}

impl Layout {
    pub fn fit(settings: &Settings, input: &SinkInput, table: &Table) -> Result<Self> {
        let (mut filled, mut columns, mut errors) = (Vec::<(&Column, usize)>::new(), Vec::new(), Vec::new());
        let mut warnings = Vec::new();
        for (source, field) in input.schema.fields().iter().enumerate() {
            let mapped = target_of(field, table).and_then(|column| {
                if filled.iter().any(|(other, _)| other.name == column.name) {
                    return Err(Error::invalid(format!("the stream has two columns for `{}`", column.name)));
                }
                if column.generated {
                    warnings
                        .push(format!("the table computes `{}` itself, so the stream's value is dropped", column.name));
                } else {
                    filled.push((column, source));
                    columns.push(Mapping::new(source, field, column)?);
                }
                Ok(())
            });
            errors.extend(mapped.err());
        }
        let source_of = |name: &str| filled.iter().find(|(column, _)| column.name == name).map(|&(_, source)| source);
        let omitted = table.columns.iter().filter(|column| source_of(&column.name).is_none());
        errors.extend(omitted.filter_map(|column| check_omitted(column, table).err()));
        Error::all(errors)?;
        if columns.is_empty() {
            return Err(Error::invalid("the stream has no column that the table can take"));
        }

        let keys = Keys::for_table(settings, &input.schema, table, source_of)?;
        let orders_alike = |&(column, source): &(&Column, usize)| {
            Some(source) == keys.version && matches!(&*column.base_type.category, "N" | "D")
        };
        if keys.version.is_some() && !filled.iter().any(orders_alike) {
            let error = Error::invalid("the table's version column must be a number, a date or a timestamp");
            return Err(error.for_option("versionColumn"));
        }
        if keys.key.as_ref().is_some_and(|key| key.len() < columns.len()) && !table.may_update {
            return Err(
                Error::external("this role may not upsert").with_help("grant it SELECT and UPDATE on the table")
            );
        }
        if keys.key.is_none() && matches!(input.kind, RowKind::Updates { .. }) {
            warnings
                .push("the stream fills no primary key, so each update of a group is inserted as a new row".to_owned());
        }
        Ok(Self { columns, keys, warnings })
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Mapping> {
        self.keys.key.iter().flatten().filter_map(|&source| self.column(source))
    }

    /// What is sent of a deleted row.
    pub fn delete_columns(&self) -> impl Iterator<Item = &Mapping> {
        self.key_columns().chain(self.version_column())
    }

    pub(super) fn version_column(&self) -> Option<&Mapping> {
        self.column(self.keys.version?)
    }

    fn column(&self, source: usize) -> Option<&Mapping> {
        self.columns.iter().find(|column| column.source == source)
    }
}

impl Mapping {
    fn new(source: usize, field: &Field, column: &Column) -> Result<Self> {
        let wire = Wire::between(field.data_type(), &column.base_type);
        Ok(Self {
            source,
            wire: wire.map_err(in_column(field.name()))?,
            quoted_name: quote(&column.name),
            cast: column.base_type.without_size(),
            cast_as_stored: column.base_type.as_stored(),
            always_identity: column.always_identity,
        })
    }
}

fn target_of<'a>(field: &Field, table: &'a Table) -> Result<&'a Column> {
    let names = table.columns.iter().map(|column| column.name.as_str());
    let index = find_name(field.name(), names.clone()).ok_or_else(|| {
        Error::invalid(format!("it has no column `{}`", field.name())).with_help(suggest(field.name(), names))
    })?;
    Ok(&table.columns[index])
}

fn check_omitted(column: &Column, table: &Table) -> Result<()> {
    if column.generated && table.primary_key.contains(&column.name) {
        return Err(Error::invalid(format!("its primary key holds the generated column `{}`", column.name))
            .with_help("compute the value in the query, and store it in an ordinary column"));
    }
    if column.not_null && !column.has_default {
        return Err(Error::invalid(format!("column `{}` is NOT NULL, and the stream lacks it", column.name))
            .with_help("select it in the query, or give it a default"));
    }
    Ok(())
}
