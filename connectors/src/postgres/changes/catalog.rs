//! Tables as the catalog describes them. The log says nothing of DDL, so this is how readers learn of it.

use arrow::datatypes::{DataType, TimeUnit};
use postgres_protocol::escape::escape_literal;
use serde::{Deserialize, Serialize};
use swiftwater_engine::Result;
use tokio_postgres::types::Type;

use super::Control;
use crate::formats::timestamp_type;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub oid: u32,
    pub name: String,
    /// Without the generated ones, which are not in the log.
    pub columns: Vec<Column>,
    /// What holds the rows: the table itself, or the leaves of its partitions.
    pub parts: Vec<Part>,
    pub is_partitioned: bool,
    /// The transactions that last altered the columns.
    altered_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    /// Tells a column from an earlier one of its name.
    pub number: i16,
    pub declared: SqlType,
    /// What a domain is made of, or else the same as `declared`.
    base: SqlType,
}

/// An oid and a modifier.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlType(pub u32, pub i32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub oid: u32,
    /// With its schema, and fit for SQL.
    pub name: String,
    pub file: u32,
    pub is_published: bool,
    obstacle: Option<Obstacle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Obstacle {
    Unlogged,
    Identity,
    Generated,
}

/// Each row is a [`Description`] of a table `c` that meets `condition`. It takes no lock on any.
pub(super) fn query(condition: &str, publication: &str) -> String {
    let publication = escape_literal(publication);
    format!(
        "WITH RECURSIVE tree AS (
            SELECT c.oid AS root, c.oid, c.relkind FROM pg_class c WHERE c.relkind IN ('r', 'p') AND {condition}
            UNION ALL
            SELECT root, c.oid, c.relkind FROM tree JOIN pg_inherits ON inhparent = tree.oid
            JOIN pg_class c ON c.oid = inhrelid WHERE tree.relkind = 'p'
        ), parts AS (
            SELECT root, json_agg(json_build_object(
                'oid', c.oid::int8, 'name', format('%s.%I', relnamespace::regnamespace, relname),
                'file', relfilenode::int8,
                'is_published', c.oid IN (SELECT prrelid FROM pg_publication_rel
                    JOIN pg_publication p ON p.oid = prpubid WHERE pubname = {publication}),
                'obstacle', CASE WHEN c.relkind <> 'r' OR relpersistence <> 'p' THEN 'Unlogged'
                    WHEN relreplident <> 'f' THEN 'Identity'
                    WHEN current_setting('server_version_num')::int >= 180000 AND EXISTS (
                        SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '') THEN 'Generated' END
            ) ORDER BY c.oid) FILTER (WHERE c.relkind <> 'p') AS parts
            FROM tree JOIN pg_class c USING (oid) GROUP BY root
        )
        SELECT json_build_object('oid', root::int8, 'name', relname, 'is_partitioned', relkind = 'p',
            'parts', coalesce(parts, '[]'), 'columns', coalesce(columns, '[]'), 'altered_by', altered_by)::text
        FROM parts JOIN pg_class c ON c.oid = root, LATERAL (
            SELECT string_agg(a.xmin::text, ' ' ORDER BY attnum) AS altered_by, json_agg(json_build_object(
                'name', attname, 'number', attnum, 'declared', json_build_array(atttypid::int8, atttypmod),
                'base', CASE typtype WHEN 'd' THEN json_build_array(typbasetype::int8, typtypmod)
                    ELSE json_build_array(atttypid::int8, atttypmod) END
            ) ORDER BY attnum) AS columns
            FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
            WHERE attrelid = root AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
        ) attributes ORDER BY root"
    )
}

/// The tables of a schema, oldest first. A partition counts as part of its table.
pub async fn tables_in(control: &mut Control, schema: &str, publication: &str) -> Result<Vec<Description>> {
    let condition = "NOT c.relispartition AND c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1)";
    control.all(&query(condition, publication), &[schema]).await
}

impl Description {
    /// Why the table's changes cannot be read. Publishing it could then make the server refuse updates of it.
    pub fn obstacle(&self) -> Option<String> {
        self.parts.iter().find_map(|Part { name, obstacle, .. }| {
            Some(match (*obstacle)? {
                Obstacle::Unlogged => format!("{name} is unlogged or foreign, so its changes are not in the log"),
                Obstacle::Identity => {
                    format!("its old rows are not logged: `ALTER TABLE {name} REPLICA IDENTITY FULL`")
                }
                Obstacle::Generated => "it has a generated column, with which PostgreSQL 18 refuses updates".to_owned(),
            })
        })
    }

    /// Each column, with the transaction that last altered it.
    pub fn alterations(&self) -> impl Iterator<Item = (&Column, &str)> {
        self.columns.iter().zip(self.altered_by.iter().flat_map(|all| all.split(' ')))
    }

    /// Forgets the other columns, so that it does not matter what becomes of them.
    pub fn keep_columns(&mut self, is_wanted: impl Fn(&Column) -> bool) {
        let kept = self.alterations().filter(|(column, _)| is_wanted(column));
        let transactions: Vec<_> = kept.map(|(_, transaction)| transaction).collect();
        self.altered_by = Some(transactions.join(" "));
        self.columns.retain(is_wanted);
    }

    /// Whether the log tells all that has happened to the rows that the table had when it was `earlier`.
    pub fn follows_from(&self, earlier: &Self) -> bool {
        // `ALTER COLUMN ... USING` can change every value and keep the type. `VACUUM FULL` alters no column.
        let is_intact = |then: &Part| {
            let now = self.parts.iter().find(|part| part.oid == then.oid);
            now.is_some_and(|now| now.is_published && (now.file == then.file || self.altered_by == earlier.altered_by))
        };
        self.obstacle().is_none() && self.columns == earlier.columns && earlier.parts.iter().all(is_intact)
    }
}

impl Column {
    pub fn data_type(&self) -> DataType {
        self.base.data_type()
    }
}

impl SqlType {
    /// Whatever has no exact counterpart stays the text that Postgres writes.
    pub fn data_type(self) -> DataType {
        let Self(oid, modifier) = self;
        match Type::from_oid(oid).unwrap_or(Type::TEXT) {
            Type::BOOL => DataType::Boolean,
            Type::INT2 => DataType::Int16,
            Type::INT4 => DataType::Int32,
            Type::INT8 => DataType::Int64,
            Type::FLOAT4 => DataType::Float32,
            Type::FLOAT8 => DataType::Float64,
            Type::DATE => DataType::Date32,
            Type::TIMESTAMP => DataType::Timestamp(TimeUnit::Microsecond, None),
            Type::TIMESTAMPTZ => timestamp_type(),
            Type::UUID | Type::BYTEA => DataType::Binary,
            // A negative scale reads as a large one here.
            Type::NUMERIC => match ((modifier - 4) >> 16, (modifier - 4) & 0x7ff) {
                (precision @ 1..=38, scale) if scale <= precision => DataType::Decimal128(precision as u8, scale as i8),
                _ => DataType::Utf8,
            },
            _ => DataType::Utf8,
        }
    }
}

/// The narrowest type that holds every value of both.
pub fn common_type(a: &DataType, b: &DataType) -> DataType {
    use DataType::{Date32, Decimal128, Float32, Float64, Int16, Int32, Int64, Timestamp, Utf8};
    let digits = |of: &DataType| match *of {
        Int16 => Some((5, 0)),
        Int32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        Decimal128(precision, scale) => Some((precision as i8 - scale, scale)),
        _ => None,
    };
    let one_way = |narrow: &DataType, wide: &DataType| match (narrow, wide) {
        (Int16, Int32 | Int64) | (Int32, Int64) | (Date32 | Timestamp(_, None), Timestamp(..)) => Some(wide.clone()),
        (Int16 | Int32 | Float32, Float32 | Float64) => Some(Float64),
        _ => None,
    };
    let decimal = || {
        let (a, b) = digits(a).zip(digits(b))?;
        let (whole, scale) = (a.0.max(b.0), a.1.max(b.1));
        (whole + scale <= 38).then_some(Decimal128((whole + scale) as u8, scale))
    };
    if a == b { a.clone() } else { one_way(a, b).or_else(|| one_way(b, a)).or_else(decimal).unwrap_or(Utf8) }
}
