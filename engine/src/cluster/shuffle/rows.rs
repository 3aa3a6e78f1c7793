//! A frame's rows, as messages of Arrow's IPC stream format. Both sides know the schema, so it is never sent.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_select::dictionary::garbage_collect_any_dictionary;

use crate::Result;

/// The least that the format allows, since most frames are small.
const ALIGNMENT: usize = 8;

pub struct RowWriter {
    schema: SchemaRef,
    stream: StreamWriter<Vec<u8>>,
    has_dictionaries: bool,
}

impl RowWriter {
    pub fn new(schema: SchemaRef) -> Result<Self> {
        let has_dictionaries =
            schema.flattened_fields().iter().any(|field| matches!(field.data_type(), DataType::Dictionary(..)));
        Ok(Self { stream: begin_stream(&schema)?, schema, has_dictionaries })
    }

    pub fn write(&mut self, out: &mut Vec<u8>, columns: Vec<ArrayRef>, rows: usize) -> Result<()> {
        // A stream sends a dictionary once, but each frame has to stand alone.
        if self.has_dictionaries {
            self.stream = begin_stream(&self.schema)?;
        }
        let columns = columns.into_iter().map(compact).collect::<Result<Vec<_>>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows)).with_match_field_names(false);
        self.stream.get_mut().clear();
        self.stream.write(&RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)?;
        out.extend_from_slice(self.stream.get_ref());
        // The decoder would not get to a body that is empty.
        out.push(0);
        Ok(())
    }
}

pub struct RowReader {
    decoder: StreamDecoder,
    /// The stream's start, which goes in front of the first frame.
    schema: Vec<u8>,
}

impl RowReader {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        Ok(Self { decoder: StreamDecoder::new(), schema: begin_stream(schema)?.get_ref().clone() })
    }

    /// `None` if the bytes end too soon.
    pub fn read(&mut self, bytes: &[u8]) -> Result<Option<RecordBatch>> {
        self.decoder.decode(&mut Buffer::from(&std::mem::take(&mut self.schema)[..]))?;
        Ok(self.decoder.decode(&mut Buffer::from(bytes))?)
    }
}

fn begin_stream(schema: &SchemaRef) -> Result<StreamWriter<Vec<u8>>> {
    let options = IpcWriteOptions::try_new(ALIGNMENT, false, MetadataVersion::V5)?;
    Ok(StreamWriter::try_new_with_options(Vec::new(), schema, options)?)
}

/// Some rows of a view array or a dictionary keep the values of all the others, also inside a list or a struct.
fn compact(column: ArrayRef) -> Result<ArrayRef> {
    let outer = match column.data_type() {
        DataType::Utf8View => return Ok(Arc::new(column.as_string_view().gc())),
        DataType::BinaryView => return Ok(Arc::new(column.as_binary_view().gc())),
        DataType::Dictionary(..) => garbage_collect_any_dictionary(column.as_any_dictionary())?.to_data(),
        other if other.is_nested() => column.to_data(),
        _ => return Ok(column),
    };
    let inner = outer.child_data().iter().map(|child| compact(make_array(child.clone())).map(|child| child.to_data()));
    let inner = inner.collect::<Result<Vec<_>>>()?;
    Ok(make_array(outer.into_builder().child_data(inner).build()?))
}
