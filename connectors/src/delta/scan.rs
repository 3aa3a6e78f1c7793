//! Reads the rows of a table's files.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Schema, SchemaRef};
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::expressions::Scalar;
use delta_kernel::schema::{StructField, StructType};
use delta_kernel::table_features::ColumnMappingMode;
use delta_kernel::{DeltaResult, Engine, FileMeta};
use swiftwater_engine::{Error, Result};

use super::actions::DataFile;
use super::kernel::failure;
use super::table::within;
use super::{Place, Table, schema};
use crate::formats::type_name;

/// Some of a table's columns, as its files name them.
#[derive(Clone)]
pub(super) struct Scan {
    place: Place,
    engine: Arc<dyn Engine>,
    schema: SchemaRef,
    columns: Vec<Column>,
    stored: Arc<StructType>,
}

#[derive(Clone)]
enum Column {
    Stored(usize),
    Partition(StructField),
    /// The table gains it in a later version.
    Absent,
}

impl Table {
    /// All rows of this version, oldest file first, in the columns of [`Table::schema`]. Taking a batch blocks.
    pub fn scan(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let scan = self.scan_of(self.schema())?;
        Ok(self.files().into_iter().flat_map(move |file| scan.read(&file)))
    }

    /// The size of the files that a scan reads.
    pub fn stored_bytes(&self) -> u64 {
        self.files().iter().map(|file| file.size).sum()
    }

    /// `schema` has some of the columns of this version or of a later one.
    pub(super) fn scan_of(&self, schema: SchemaRef) -> Result<Scan> {
        let (logical, partitions) =
            (self.configuration.logical_schema(), self.configuration.logical_partition_columns());
        let physical = |field: &StructField| field.make_physical(self.configuration.column_mapping_mode());
        let (mut columns, mut stored) = (Vec::new(), Vec::new());
        let present = self.schema();
        for wanted in schema.fields() {
            let Some(column) = schema::find(&present, wanted.name()).map(|index| present.field(index)) else {
                // With column mapping it may be there under an earlier name.
                if self.configuration.column_mapping_mode() != ColumnMappingMode::None {
                    return Err(self.lacks(wanted.name()));
                }
                columns.push(Column::Absent);
                continue;
            };
            if column.data_type() != wanted.data_type() && !schema::holds(wanted, column)? {
                let (has, read) = (type_name(column.data_type()), type_name(wanted.data_type()));
                let problem = format!("column `{}` is {has} in version {}, not {read}", column.name(), self.version());
                return Err(self.within(Error::external(problem)));
            }
            let field = physical(logical.field(column.name()).expect("both are one schema")).map_err(failure)?;
            if partitions.contains(column.name()) {
                columns.push(Column::Partition(field));
            } else {
                columns.push(Column::Stored(stored.len()));
                stored.push(field);
            }
        }
        // Something must be read to count the rows.
        if let Some(field) = logical.fields().find(|field| stored.is_empty() && !partitions.contains(field.name())) {
            stored.push(physical(field).map_err(failure)?);
        }
        let stored = Arc::new(StructType::try_new(stored).map_err(failure)?);
        Ok(Scan { place: self.place.clone(), engine: self.engine.clone(), schema, columns, stored })
    }

    pub(super) fn check_has(&self, columns: &Schema) -> Result<()> {
        let present = self.schema();
        let missing = columns.fields().iter().find(|field| schema::find(&present, field.name()).is_none());
        missing.map_or(Ok(()), |field| Err(self.lacks(field.name())))
    }

    fn lacks(&self, column: &str) -> Error {
        self.within(Error::external(format!("version {} has no column `{column}`", self.version())))
    }
}

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

impl Scan {
    pub fn read(&self, file: &DataFile) -> Batches {
        let (place, path) = (self.place.clone(), file.path.clone());
        let batches = self.open(file).unwrap_or_else(|error| Box::new(std::iter::once(Err(failure(error)))));
        Box::new(batches.map(move |rows| rows.map_err(|error| within(&place, error.context(format!("file {path}"))))))
    }

    fn open(&self, file: &DataFile) -> DeltaResult<Batches> {
        let (root, scan) = (self.place.url(), self.clone());
        let location = root.join(&file.path)?;
        if location[..url::Position::BeforePath] != root[..url::Position::BeforePath] || location.query().is_some() {
            return Err(delta_kernel::Error::generic("it lies in another store, as those of a shallow clone may"));
        }
        let deleted = self.deleted_rows(file)?;
        let constants = self.columns.iter().map(|column| match column {
            Column::Partition(field) => partition_value(file, field).map(Some),
            Column::Stored(_) | Column::Absent => Ok(None),
        });
        let constants = constants.collect::<DeltaResult<Vec<_>>>()?;
        let meta = FileMeta { location, last_modified: file.modification_time, size: file.size };
        let batches = self.engine.parquet_handler().read_parquet_files(&[meta], self.stored.clone(), None)?;
        let mut start = 0;
        Ok(Box::new(batches.map(move |stored| {
            let rows = scan.assemble(&stored.try_into_record_batch().map_err(failure)?, &constants)?;
            let numbers = start..start + rows.num_rows() as u64;
            start = numbers.end;
            if deleted.is_empty() {
                return Ok(rows);
            }
            let keep: BooleanArray = numbers.map(|row| Some(deleted.binary_search(&row).is_err())).collect();
            Ok(filter_record_batch(&rows, &keep)?)
        })))
    }

    fn deleted_rows(&self, file: &DataFile) -> DeltaResult<Vec<u64>> {
        let Some(vector) = &file.deletion_vector else { return Ok(Vec::new()) };
        let (kind, path) = (vector.storage_type.parse()?, &vector.path_or_inline_dv);
        DeletionVectorDescriptor::try_new(kind, path, vector.offset, vector.size_in_bytes, vector.cardinality)?
            .row_indexes(self.engine.storage_handler(), self.place.url())
    }

    fn assemble(&self, stored: &RecordBatch, constants: &[Option<Scalar>]) -> Result<RecordBatch> {
        let mut columns = Vec::<ArrayRef>::new();
        for ((column, constant), field) in self.columns.iter().zip(constants).zip(self.schema.fields()) {
            let values = match (column, constant) {
                (Column::Stored(index), _) => stored.column(*index).clone(),
                (_, Some(constant)) => constant.to_array(stored.num_rows()).map_err(failure)?,
                (_, None) => new_null_array(field.data_type(), stored.num_rows()),
            };
            columns.push(schema::cast(&values, field)?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(stored.num_rows()));
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options).map_err(Error::external)
    }
}

fn partition_value(file: &DataFile, field: &StructField) -> DeltaResult<Scalar> {
    match (file.partition_values.get(field.name()).and_then(Option::as_ref), field.data_type().as_primitive_opt()) {
        (Some(text), Some(kind)) => kind.parse_scalar(text),
        _ => Ok(Scalar::Null(field.data_type().clone())),
    }
}
