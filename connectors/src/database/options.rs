//! The options of Spark's JDBC source that every database takes.

use std::num::NonZero;
use std::time::Duration;

use arrow::datatypes::{Field, SchemaRef};
use swiftwater_engine::time::parse_duration;
use swiftwater_engine::{Error, Result};

use super::SessionSettings;
use super::partitions::Partitioning;
use crate::OptionReader;
use crate::formats::{parse_schema, parse_sized_columns};

/// Each partition takes a connection.
const MOST_PARTITIONS: usize = 256;

const ISOLATION_LEVELS: [(&str, Option<&str>); 5] = [
    ("NONE", None),
    ("READ_UNCOMMITTED", Some("READ UNCOMMITTED")),
    ("READ_COMMITTED", Some("READ COMMITTED")),
    ("REPEATABLE_READ", Some("REPEATABLE READ")),
    ("SERIALIZABLE", Some("SERIALIZABLE")),
];

pub(super) enum Relation {
    /// A name, or anything else that may follow `FROM`.
    Table(String),
    Query(String),
}

pub(super) struct ReadOptions {
    pub relation: Relation,
    pub prepare_query: Option<String>,
    pub session_init: Option<String>,
    pub partitioning: Option<Partitioning>,
    pub custom_schema: Option<SchemaRef>,
    pub prefer_ntz: bool,
    pub push_predicates: bool,
    pub push_limit: bool,
    pub refresh_interval: Option<Duration>,
    pub session: SessionSettings,
}

impl ReadOptions {
    pub fn read(reader: &mut OptionReader) -> Option<Self> {
        let relation = match (reader.text("dbtable"), reader.text("query")) {
            (Some(table), None) => Ok(Relation::Table(table)),
            (None, Some(query)) => Ok(Relation::Query(query)),
            (None, None) => Err(Error::invalid("option `dbtable` or `query` is required")),
            _ => Err(Error::invalid("option `query` cannot go with `dbtable`").for_option("query")),
        };
        let relation = relation.map_err(|error| reader.fail(error)).ok();
        let partitioning = read_partitioning(reader);
        if partitioning.is_some() && matches!(relation, Some(Relation::Query(_))) {
            let error = Error::invalid("option `partitionColumn` cannot go with `query`").for_option("partitionColumn");
            reader.fail(error.with_help("give the query as `dbtable`, in the form `(SELECT ...) AS t`"));
        }
        Some(Self {
            prepare_query: reader.text("prepareQuery"),
            session_init: reader.text("sessionInitStatement"),
            partitioning,
            custom_schema: reader.parsed("customSchema", parse_schema),
            prefer_ntz: reader.flag("preferTimestampNTZ").unwrap_or(false),
            push_predicates: reader.flag("pushDownPredicate").unwrap_or(true),
            push_limit: reader.flag("pushDownLimit").unwrap_or(true),
            refresh_interval: reader.refresh_interval(),
            session: SessionSettings {
                query_timeout: read_seconds(reader, "queryTimeout").flatten(),
                batch_rows: reader.number::<u32>("fetchsize").filter(|&rows| rows > 0).map(|rows| rows as usize),
                isolation: None,
            },
            relation: relation?,
        })
    }
}

fn read_partitioning(reader: &mut OptionReader) -> Option<Partitioning> {
    let [column, lower, upper] = ["partitionColumn", "lowerBound", "upperBound"].map(|name| reader.text(name));
    match (column, lower, upper, read_partition_count(reader)) {
        (Some(column), Some(lower), Some(upper), Some(count)) => Some(Partitioning { column, lower, upper, count }),
        (None, None, None, _) => None,
        _ => {
            let all = "`partitionColumn`, `lowerBound`, `upperBound` and `numPartitions`";
            reader.fail(Error::invalid(format!("a partitioned read needs all of {all}")));
            None
        }
    }
}

fn read_partition_count(reader: &mut OptionReader) -> Option<usize> {
    reader.parsed("numPartitions", |text| {
        let count = text.trim().parse().ok().filter(|count| (1..=MOST_PARTITIONS).contains(count));
        count.ok_or_else(|| Error::invalid(format!("`{text}` is not a number from 1 to {MOST_PARTITIONS}")))
    })
}

/// A timeout as JDBC has it, in seconds with 0 for none, or as a duration such as `500 ms`.
pub fn read_seconds(reader: &mut OptionReader, name: &'static str) -> Option<Option<Duration>> {
    let parse = |text: &str| -> Result<_> {
        text.trim()
            .parse::<u32>()
            .map_or_else(|_| parse_duration(text), |seconds| Ok(Duration::from_secs(seconds.into())))
    };
    reader.parsed(name, parse).map(|timeout| Some(timeout).filter(|timeout| !timeout.is_zero()))
}

pub(super) struct WriteOptions {
    pub table: String,
    pub connections: usize,
    pub truncate: bool,
    pub cascade: bool,
    pub create_options: String,
    /// Each with its length, if it is a `VARCHAR(n)` or a `CHAR(n)`.
    pub column_types: Vec<(Field, Option<u32>)>,
    pub primary_key: Vec<String>,
    pub preactions: Option<String>,
    pub postactions: Option<String>,
    pub session: SessionSettings,
}

impl WriteOptions {
    pub fn read(reader: &mut OptionReader) -> Self {
        reader.refuse("query", "is for reads; name the table to write with `dbtable`");
        let truncate = reader.flag("truncate").unwrap_or(false);
        let cascade = reader.flag("cascadeTruncate").unwrap_or(false);
        if cascade && !truncate {
            reader.fail(Error::invalid("option `cascadeTruncate` needs `truncate`").for_option("cascadeTruncate"));
        }
        Self {
            table: reader.required("dbtable"),
            connections: read_partition_count(reader).unwrap_or(1),
            truncate,
            cascade,
            create_options: reader.text("createTableOptions").unwrap_or_default(),
            column_types: reader.parsed("createTableColumnTypes", parse_sized_columns).unwrap_or_default(),
            primary_key: reader.list("primaryKey").unwrap_or_default(),
            preactions: reader.text("preactions"),
            postactions: reader.text("postactions"),
            session: SessionSettings {
                query_timeout: read_seconds(reader, "queryTimeout").flatten(),
                batch_rows: reader.number::<NonZero<u32>>("batchsize").map(|rows| rows.get() as usize),
                isolation: reader.choice("isolationLevel", &ISOLATION_LEVELS).flatten(),
            },
        }
    }
}
