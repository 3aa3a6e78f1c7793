//! Writes rows into a table's Parquet files, which mean nothing until a commit adds them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, UInt32Array};
use arrow::compute::{cast, take_record_batch};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use arrow::json::LineDelimitedWriter;
use arrow::row::{RowConverter, SortField};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use delta_kernel::engine::arrow_conversion::TryIntoKernel;
use delta_kernel::expressions::ColumnName;
use delta_kernel::schema::StructType;
use delta_kernel_engine::stats::FileStatsAccumulator;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use swiftwater_engine::time::now_micros;
use swiftwater_engine::{Error, Result};
use uuid::Uuid;

use super::actions::{DataFile, PartitionValues};
use super::kernel::failure;
use super::place::PARTIAL;
use super::{Place, Table, schema};
use crate::formats::scalars::MICROS_A_DAY;

/// The most that open files hold in memory between them, and so about the size of a full file.
pub(crate) const FILE_BYTES: usize = 64 << 20;
const ROW_GROUP_ROWS: usize = 128 << 10;
/// A column that outgrows this is written plain. Parquet's own 1 MB would hash a whole row group of unique numbers.
const DICTIONARY_BYTES: usize = 64 << 10;
/// Delta's own default.
const COLUMNS_WITH_STATISTICS: usize = 32;
/// The years 1 to 9999, in days since 1970. Other readers cannot parse a bound outside them.
const PLAIN_DAYS: std::ops::Range<i64> = -719_162..2_932_897;

const PARTITION_TEXT: FormatOptions = FormatOptions::new()
    .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.6f"))
    .with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.6fZ"));

/// Keeps the rows of each partition in their order. Its calls block.
pub struct DataFiles {
    place: Place,
    schema: SchemaRef,
    partition_columns: Vec<usize>,
    stored_columns: Vec<usize>,
    open: BTreeMap<PartitionValues, OpenFile>,
    /// A full file goes to storage while the next is encoded.
    storing: Option<JoinHandle<Result<DataFile>>>,
    written: Vec<DataFile>,
}

struct OpenFile {
    writer: ArrowWriter<Vec<u8>>,
    statistics: FileStatsAccumulator,
}

impl DataFiles {
    pub fn new(table: &Table) -> Self {
        Self::with_schema(table, table.schema())
    }

    /// For a commit that also adds columns. `schema` comes from [`Table::schema_with`].
    pub fn with_schema(table: &Table, schema: SchemaRef) -> Self {
        let partitions = table.configuration.metadata().partition_columns();
        let (partition_columns, stored_columns) =
            (0..schema.fields().len()).partition(|&index| partitions.contains(schema.field(index).name()));
        let place = table.place.clone();
        Self {
            place,
            schema,
            partition_columns,
            stored_columns,
            open: BTreeMap::new(),
            storing: None,
            written: Vec::new(),
        }
    }

    /// Finds the columns by name and casts them. A column that `rows` lacks is null.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        for (partition, rows) in self.split(schema::conform(rows, &self.schema)?)? {
            if !self.open.contains_key(&partition) {
                self.open.insert(partition.clone(), OpenFile::new(rows.schema())?);
            }
            let file = self.open.get_mut(&partition).expect("it was just opened");
            file.writer.write(&rows).map_err(Error::internal)?;
            file.statistics.merge(&rows).map_err(failure)?;
        }
        while self.open.values().map(OpenFile::bytes).sum::<usize>() >= FILE_BYTES {
            let largest = self.open.iter().max_by_key(|(_, file)| file.bytes()).map(|(partition, _)| partition.clone());
            let (partition, file) = largest.and_then(|key| self.open.remove_entry(&key)).expect("a file is open");
            self.await_storing()?;
            let place = self.place.clone();
            self.storing = Some(thread::spawn(move || file.store(&place, partition)));
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.storing.is_none() && self.written.is_empty()
    }

    /// Makes all rows so far durable, and gives their files. It can then take more rows.
    pub fn finish(&mut self) -> Result<Vec<DataFile>> {
        self.await_storing()?;
        while let Some((partition, file)) = self.open.pop_first() {
            self.written.push(file.store(&self.place, partition)?);
        }
        Ok(std::mem::take(&mut self.written))
    }

    fn await_storing(&mut self) -> Result<()> {
        if let Some(storing) = self.storing.take() {
            self.written.push(storing.join().map_err(Error::from_panic)??);
        }
        Ok(())
    }

    /// Whether all that has happened to the table's columns is that it gained some which may be null.
    pub(super) fn still_fit(&self, table: &Table) -> bool {
        let now = Self::new(table);
        let gained = now.schema.fields().strip_prefix(&self.schema.fields()[..]);
        now.partition_columns == self.partition_columns
            && gained.is_some_and(|gained| gained.iter().all(|field| field.is_nullable()))
    }

    /// The rows of each partition, without the columns that name it.
    fn split(&self, rows: RecordBatch) -> Result<Vec<(PartitionValues, RecordBatch)>> {
        if self.partition_columns.is_empty() {
            return Ok(vec![(PartitionValues::new(), rows)]);
        }
        let (names, stored) = (rows.project(&self.partition_columns)?, rows.project(&self.stored_columns)?);
        let fields = names.columns().iter().map(|column| SortField::new(column.data_type().clone()));
        let keys = RowConverter::new(fields.collect())?.convert_columns(names.columns())?;
        let mut groups = HashMap::<_, Vec<u32>>::new();
        keys.iter().zip(0..).for_each(|(key, row)| groups.entry(key).or_default().push(row));
        let part = |members: Vec<u32>| {
            let (first, mut values) = (members[0] as usize, PartitionValues::new());
            for (field, column) in names.schema_ref().fields().iter().zip(names.columns()) {
                let text = ArrayFormatter::try_new(column, &PARTITION_TEXT)?.value(first).try_to_string()?;
                values.insert(field.name().clone(), Some(text).filter(|text| !text.is_empty()));
            }
            Ok((values, take_record_batch(&stored, &UInt32Array::from(members))?))
        };
        groups.into_values().map(part).collect()
    }
}

pub(crate) fn parquet_writer(schema: SchemaRef) -> Result<ArrowWriter<Vec<u8>>> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let properties = properties.set_dictionary_page_size_limit(DICTIONARY_BYTES);
    let properties = properties.set_max_row_group_row_count(Some(ROW_GROUP_ROWS)).build();
    ArrowWriter::try_new(Vec::new(), schema, Some(properties)).map_err(Error::invalid)
}

/// Whether a file in a table's folder is named like those that our writers leave.
pub(super) fn is_ours(name: &str) -> bool {
    name.ends_with(PARTIAL) || name.starts_with("part-") && name.ends_with(".parquet")
}

/// Sorts by the time of writing.
pub(crate) fn new_file_name(extension: &str) -> String {
    format!("part-{}-{}.{extension}", now_micros(), Uuid::new_v4().simple())
}

impl OpenFile {
    fn new(schema: SchemaRef) -> Result<Self> {
        let plain = schema.fields().iter().filter(|field| !field.data_type().is_nested());
        let names: Vec<_> = plain.take(COLUMNS_WITH_STATISTICS).map(|field| ColumnName::new([field.name()])).collect();
        let stored: StructType = schema.as_ref().try_into_kernel()?;
        Ok(Self { statistics: FileStatsAccumulator::new(&names, &stored), writer: parquet_writer(schema)? })
    }

    fn bytes(&self) -> usize {
        self.writer.bytes_written() + self.writer.memory_size()
    }

    fn store(self, place: &Place, partition_values: PartitionValues) -> Result<DataFile> {
        let stats = self.statistics.finish().map_err(failure)?.map(spell_statistics).transpose()?;
        let (path, bytes) = (new_file_name("parquet"), self.writer.into_inner().map_err(Error::internal)?);
        let size = bytes.len() as u64;
        place.create(&path, bytes.into())?;
        let modification_time = now_micros() / 1000;
        Ok(DataFile {
            path,
            partition_values,
            size,
            modification_time,
            data_change: true,
            stats,
            deletion_vector: None,
        })
    }
}

/// Times keep their microseconds: a maximum that was rounded down would hide its row from a filter.
fn spell_statistics(statistics: StructArray) -> Result<String> {
    let parts = statistics.fields().iter().zip(statistics.columns()).map(|(field, part)| match part.as_struct_opt() {
        Some(bounds) => (field.name(), without_far_times(bounds)),
        None => (field.name(), part.clone()),
    });
    let mut writer = LineDelimitedWriter::new(Vec::new());
    writer.write(&RecordBatch::try_from_iter(parts)?)?;
    Ok(String::from_utf8_lossy(&writer.into_inner()).trim_end().to_owned())
}

fn without_far_times(bounds: &StructArray) -> ArrayRef {
    let is_plain = |bound: &ArrayRef| {
        let per_day = match bound.data_type() {
            DataType::Date32 => 1,
            DataType::Timestamp(..) => MICROS_A_DAY,
            _ => return true,
        };
        let day = cast(bound, &DataType::Int64).map(|n| n.as_primitive::<Int64Type>().value(0).div_euclid(per_day));
        day.is_ok_and(|day| PLAIN_DAYS.contains(&day))
    };
    let kept = bounds.fields().iter().cloned().zip(bounds.columns().iter().cloned());
    let (fields, columns): (Vec<_>, Vec<_>) = kept.filter(|(_, bound)| is_plain(bound)).unzip();
    Arc::new(StructArray::try_new_with_length(fields.into(), columns, None, 1).expect("they come from one struct"))
}
