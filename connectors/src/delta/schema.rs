//! Columns as Delta has them, and the tables that can be written.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use delta_kernel::actions::Protocol;
use delta_kernel::engine::arrow_conversion::{TryIntoArrow, TryIntoKernel};
use delta_kernel::schema::{self as delta, ArrayType, MapType, StructField, StructType};
use delta_kernel::table_configuration::TableConfiguration;
use delta_kernel::table_features::ColumnMappingMode;
use serde_json::{Value, json};
use swiftwater_engine::{Error, Result};

use crate::formats::type_name;

/// Features that ask nothing of a writer like ours, once `check_writable` has found them unused.
const WRITER_FEATURES: &[&str] = &[
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "columnMapping",
    "deletionVectors",
    "domainMetadata",
    "generatedColumns",
    "identityColumns",
    "invariants",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
];

pub(super) fn to_arrow(schema: &StructType) -> Result<SchemaRef> {
    let field = |field: &StructField| -> Result<Field> {
        Ok(Field::new(field.name(), field.data_type().try_into_arrow()?, field.is_nullable()))
    };
    Ok(Arc::new(Schema::new(schema.fields().map(field).collect::<Result<Vec<_>>>()?)))
}

/// An older file may lack any column, and a later version may allow nulls in it.
pub(super) fn all_nullable(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| Field::new(field.name(), field.data_type().clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

pub(super) fn to_delta_schema(schema: &Schema) -> Result<StructType> {
    let fields = schema.fields().iter().map(|field| to_delta(field)).collect::<Result<Vec<_>>>()?;
    StructType::try_new(fields).map_err(Error::invalid)
}

/// The column that stores `field`. It may be null, as may all that it holds.
pub(super) fn to_delta(field: &Field) -> Result<StructField> {
    let stored = stored_type(field.data_type()).ok_or_else(|| {
        let (name, kind) = (field.name(), type_name(field.data_type()));
        Error::invalid(format!("column `{name}` is {kind}, which Delta cannot store")).with_help("cast it in the query")
    })?;
    Ok(StructField::nullable(field.name(), stored))
}

fn stored_type(kind: &DataType) -> Option<delta::DataType> {
    use DataType::*;
    Some(match kind {
        UInt8 => delta::DataType::SHORT,
        UInt16 => delta::DataType::INTEGER,
        UInt32 => delta::DataType::LONG,
        UInt64 => delta::DataType::decimal(20, 0).ok()?,
        Timestamp(_, Some(_)) => delta::DataType::TIMESTAMP,
        Timestamp(_, None) => delta::DataType::TIMESTAMP_NTZ,
        Dictionary(_, values) => stored_type(values)?,
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            ArrayType::new(stored_type(item.data_type())?, true).into()
        }
        Struct(fields) if !fields.is_empty() => {
            let fields = fields.iter().map(|field| to_delta(field).ok()).collect::<Option<Vec<_>>>()?;
            StructType::try_new(fields).ok()?.into()
        }
        Map(entries, _) => {
            let Struct(pair) = entries.data_type() else { return None };
            MapType::new(stored_type(pair[0].data_type())?, stored_type(pair[1].data_type())?, true).into()
        }
        Null | Struct(_) => return None,
        plain => plain.try_into_kernel().ok()?,
    })
}

/// Delta's names ignore letter case.
pub(super) fn find(schema: &Schema, name: &str) -> Option<usize> {
    let lower = name.to_lowercase();
    schema.index_of(name).ok().or_else(|| schema.fields().iter().position(|field| field.name().to_lowercase() == lower))
}

/// Whether a column of the table holds every value of `field` as it is.
pub(super) fn holds(column: &Field, field: &Field) -> Result<bool> {
    use DataType::*;
    let widens = match (field.data_type(), column.data_type()) {
        (Null, _) | (Int8, Int16 | Int32 | Int64) | (Int16, Int32 | Int64) | (Int32, Int64) | (Float32, Float64) => {
            true
        }
        (&Decimal128(digits, scale), &Decimal128(room, places)) => {
            scale <= places && i16::from(digits) - i16::from(scale) <= i16::from(room) - i16::from(places)
        }
        // A time with no zone is in UTC everywhere else too.
        (Timestamp(_, None), Timestamp(TimeUnit::Microsecond, _)) => true,
        _ => false,
    };
    Ok(widens || Some(to_delta(field)?.data_type()) == stored_type(column.data_type()).as_ref())
}

/// The rows in the columns of `schema`, found by name. One that they lack is null, and one that it lacks is an error.
pub(super) fn conform(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    if rows.schema_ref() == schema {
        return Ok(rows.clone());
    }
    if let Some(extra) = rows.schema_ref().fields().iter().find(|field| find(schema, field.name()).is_none()) {
        return Err(Error::invalid(format!("the table has no column `{}`", extra.name())));
    }
    let column = |field: &Arc<Field>| match find(rows.schema_ref(), field.name()) {
        Some(index) => cast(rows.column(index), field),
        None => Ok(new_null_array(field.data_type(), rows.num_rows())),
    };
    let columns = schema.fields().iter().map(column).collect::<Result<_>>()?;
    RecordBatch::try_new(schema.clone(), columns).map_err(Error::invalid)
}

pub(super) fn cast(column: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let cast = cast_with_options(column, field.data_type(), &CastOptions { safe: false, ..CastOptions::default() });
    cast.map_err(|cause| Error::invalid(format!("column `{}`: {cause}", field.name())))
}

/// The protocol that a table of `schema` needs, if the one that it has will not do.
pub(super) fn protocol_for(schema: &StructType, present: Option<&Protocol>) -> Option<Value> {
    let has_feature = present.is_some_and(|present| feature_names(present).contains(&"timestampNtz".to_owned()));
    if has_feature || !has_local_time(&schema.clone().into()) {
        return present.is_none().then(|| json!({"minReaderVersion": 1, "minWriterVersion": 2}));
    }
    let implied = [
        (2, "appendOnly"),
        (2, "invariants"),
        (3, "checkConstraints"),
        (4, "changeDataFeed"),
        (4, "generatedColumns"),
        (5, "columnMapping"),
        (6, "identityColumns"),
    ];
    let mut writer: Vec<_> = match present {
        Some(present) if present.min_writer_version() == 7 => feature_names(present),
        _ => {
            let version = present.map_or(0, Protocol::min_writer_version);
            implied.iter().filter(|(since, _)| *since <= version).map(|(_, name)| name.to_string()).collect()
        }
    };
    writer.push("timestampNtz".into());
    let for_readers = ["columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"];
    let reader: Vec<_> = writer.iter().filter(|name| for_readers.contains(&name.as_str())).collect();
    Some(json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": reader, "writerFeatures": writer}))
}

fn feature_names(protocol: &Protocol) -> Vec<String> {
    protocol
        .writer_features()
        .into_iter()
        .flatten()
        .map(|feature| json!(feature).as_str().unwrap_or("").into())
        .collect()
}

fn has_local_time(kind: &delta::DataType) -> bool {
    match kind {
        delta::DataType::Struct(fields) => fields.fields().any(|field| has_local_time(field.data_type())),
        delta::DataType::Array(array) => has_local_time(array.element_type()),
        delta::DataType::Map(map) => has_local_time(map.key_type()) || has_local_time(map.value_type()),
        plain => *plain == delta::DataType::TIMESTAMP_NTZ,
    }
}

/// Refuses a table with a rule that we would not keep.
pub(super) fn check_writable(table: &TableConfiguration) -> Result<()> {
    let (metadata, schema) = (table.metadata(), table.logical_schema());
    let marked = |key: &str| metadata.schema_string().contains(&format!("\"delta.{key}"));
    let is_binary =
        |name: &String| schema.field(name).is_some_and(|field| *field.data_type() == delta::DataType::BINARY);
    let rules = [
        ("a writer version above 7", table.protocol().min_writer_version() > 7),
        ("column mapping", table.column_mapping_mode() != ColumnMappingMode::None),
        ("CHECK constraints", metadata.configuration().keys().any(|key| key.starts_with("delta.constraints."))),
        ("column invariants", marked("invariants")),
        ("generated columns", marked("generationExpression")),
        ("identity columns", marked("identity.")),
        ("a binary partition column", metadata.partition_columns().iter().any(is_binary)),
    ];
    let features = feature_names(table.protocol()).into_iter().filter(|name| !WRITER_FEATURES.contains(&&**name));
    let used = rules.into_iter().filter(|(_, is_used)| *is_used).map(|(name, _)| name.to_owned());
    match used.chain(features.map(|name| format!("the feature `{name}`"))).collect::<Vec<_>>().join(" and ") {
        obstacles if obstacles.is_empty() => Ok(()),
        obstacles => Err(Error::invalid(format!("it has {obstacles}, with which it cannot be written from here"))),
    }
}
