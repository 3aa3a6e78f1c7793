//! The table that a flow reads, and the columns that it wants of it.

use arrow::datatypes::{DataType, Field, FieldRef};
use swiftwater_engine::{Error, Result};

use crate::formats::{parse_schema, type_name};
use crate::options::unreported;
use crate::postgres::changes::catalog::{self, Description, common_type};
use crate::postgres::changes::pgoutput::Relation;
use crate::postgres::changes::rows::SYSTEM_COLUMNS;
use crate::postgres::changes::{Control, Origin};
use crate::postgres::table::TableName;
use crate::{OptionReader, Options, suggest};

#[derive(Clone)]
pub struct Subject {
    pub origin: Origin,
    pub name: TableName,
    /// Empty until they are declared or looked up.
    pub fields: Vec<FieldRef>,
    /// That of a reader with a temporary slot.
    pub own_publication: Option<String>,
}

impl Subject {
    pub fn read(options: &Options, mut reader: OptionReader) -> Result<Self> {
        let origin = Origin::read(options, &mut reader);
        if options.get("dbtable").is_none() {
            reader.required("dbtable");
        }
        let name = reader.parsed("dbtable", TableName::parse);
        let fields = reader.parsed("schema", |text| {
            let fields = parse_schema(text)?.fields().to_vec();
            match fields.iter().find(|field| SYSTEM_COLUMNS.iter().any(|(name, _)| name == field.name())) {
                Some(field) => Err(Error::invalid(format!("`{}` is a column that the source adds", field.name()))),
                None => Ok(fields.iter().map(|field| Field::clone(field).with_nullable(true).into()).collect()),
            }
        });
        reader.finish()?;
        let (origin, name) = origin.zip(name).ok_or_else(unreported)?;
        Ok(Self { origin, name, fields: fields.unwrap_or_default(), own_publication: None })
    }

    pub fn describe(&self) -> String {
        format!("the changes of {} {}", self.name, self.origin.describe())
    }

    /// All lasting readers of a table share one. A table that is dropped and made again gets another.
    pub fn publication(&self, oid: u32) -> String {
        self.own_publication.clone().unwrap_or_else(|| format!("swiftwater_table_{oid}"))
    }

    /// The table as it is now, with only the wanted columns. Fails if it cannot be read as they are declared.
    pub async fn inspect(&self, control: &mut Control) -> Result<Description> {
        let found = "SELECT json_build_array(oid::int8, oid IN (SELECT inhparent FROM pg_inherits))::text
                     FROM pg_class WHERE oid = to_regclass($1) AND relkind IN ('r', 'p')";
        let missing = || Error::external(format!("there is no table {} {}", self.name, self.origin.describe()));
        let (oid, has_heirs): (u32, bool) =
            control.all(found, &[&self.name.quoted()]).await?.pop().ok_or_else(missing)?;
        let query = catalog::query(&format!("c.oid = {oid}"), &self.publication(oid));
        let mut table: Description = control.all(&query, &[]).await?.pop().ok_or_else(missing)?;
        if has_heirs && !table.is_partitioned {
            return Err(Error::invalid(format!(
                "{} is inherited from, and a flow cannot follow the tables that hold its rows",
                self.name
            ))
            .with_help("run `swiftwater feed`, and read the histories"));
        }
        if let Some(obstacle) = table.obstacle() {
            return Err(Error::external(format!("the changes of {} cannot be read: {obstacle}", self.name)));
        }
        Error::all(self.fields.iter().filter_map(|field| self.check_column(&table, field).err()))?;
        table.keep_columns(|column| {
            self.fields.is_empty() || self.fields.iter().any(|field| *field.name() == column.name)
        });
        Ok(table)
    }

    fn check_column(&self, table: &Description, field: &Field) -> Result<()> {
        let name = field.name();
        let Some(column) = table.columns.iter().find(|column| column.name == *name) else {
            let help = suggest(name, table.columns.iter().map(|column| &*column.name));
            return Err(Error::invalid(format!("{} has no column `{name}` in its log", self.name)).with_help(help));
        };
        if holds(field, &column.data_type()) {
            return Ok(());
        }
        let (declared, actual) = (type_name(field.data_type()), type_name(&column.data_type()));
        Err(Error::invalid(format!("{declared} cannot hold every value of the column `{name}` of {}", self.name))
            .with_help(format!("declare it as {actual}, and cast it in the query")))
    }

    /// Fails unless changes that are sent in this shape have all that is wanted.
    pub fn check_sent(&self, table: &Description, relation: &Relation) -> Result<()> {
        let is_sent = |field: &FieldRef| {
            let is_as_now =
                |sent| table.columns.iter().any(|column| column.name == *field.name() && column.declared == sent);
            relation.type_of(field.name()).is_some_and(|sent| is_as_now(sent) || holds(field, &sent.data_type()))
        };
        let problem = match self.fields.iter().find(|field| !is_sent(field)) {
            Some(field) => format!("no column `{}` that {} can hold", field.name(), type_name(field.data_type())),
            None if relation.has_old_rows => return Ok(()),
            None => "no whole old rows, since its replica identity was not FULL".to_owned(),
        };
        Err(Error::external(format!("some changes of {} have {problem}", self.name)))
    }
}

fn holds(field: &Field, values: &DataType) -> bool {
    common_type(field.data_type(), values) == *field.data_type()
}
