//! Rows into messages, in whichever format a sink's options name.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Fields;
use swiftwater_engine::{Error, Result};

use super::registry::Registration;
use super::{JsonEncoder, Malformed, Spelling, ValueFormat, avro, binary, csv, protobuf};
use crate::OptionReader;

/// One format's part of a [`ValueEncoder`].
pub(super) trait Encode: Send + Sync {
    fn encode(&self, columns: &[ArrayRef], output: &mut Output) -> Result<()>;
}

type NewEncoder = dyn Fn(&Fields) -> Result<ValueEncoder> + Send + Sync;

/// The format of a sink's values.
#[derive(Clone)]
pub struct WriteFormat(Arc<NewEncoder>);

impl WriteFormat {
    /// `None` for raw bytes, and after a mistake that `options` will report. `topic` names a registry's subject.
    pub fn read(options: &mut OptionReader, topic: Option<&str>) -> Option<Self> {
        let Some(format) = ValueFormat::read(options) else {
            return options.flag("ignoreNullFields").and_then(|_| {
                let error = Error::invalid("option `ignoreNullFields` needs `valueFormat = \"json\"`");
                options.fail(error.for_option("ignoreNullFields"));
                None
            });
        };
        match format {
            ValueFormat::Json => {
                Some(Self::json_with(options.flag("ignoreNullFields").unwrap_or(true), Self::spelling(options)))
            }
            ValueFormat::Csv => {
                let (dialect, spelling) = (csv::Dialect::read(options), Self::spelling(options));
                Some(Self::new(move |fields| Ok(ValueEncoder::new(csv::CsvEncoder::new(fields, &dialect, &spelling)?))))
            }
            ValueFormat::Avro => binary::write::<avro::Avro>(options, topic),
            ValueFormat::Protobuf => binary::write::<protobuf::Protobuf>(options, topic),
            ValueFormat::Debezium => {
                let error = Error::invalid("option `valueFormat`: `debezium` can be read, but not written");
                options.fail(error.with_help("write `json`").for_option("valueFormat"));
                None
            }
        }
    }

    /// JSON with its defaults.
    pub fn json() -> Self {
        Self::json_with(true, Arc::default())
    }

    fn json_with(ignore_nulls: bool, spelling: Arc<Spelling>) -> Self {
        Self::new(move |fields| Ok(ValueEncoder::new(JsonEncoder::new(fields, ignore_nulls)?.spelled(&spelling))))
    }

    fn spelling(options: &mut OptionReader) -> Arc<Spelling> {
        let spelling = Spelling::read(options);
        if spelling.unit.is_some() && spelling.timestamps.is_some() {
            let error = Error::invalid("a sink takes `timestampUnit` or `timestampFormat`, but not both");
            options.fail(error.for_option("timestampUnit"));
        }
        Arc::new(spelling)
    }

    pub(super) fn new(new_encoder: impl Fn(&Fields) -> Result<ValueEncoder> + Send + Sync + 'static) -> Self {
        Self(Arc::new(new_encoder))
    }

    /// Fails if rows with these fields cannot be written in the format.
    pub fn encoder(&self, fields: &Fields) -> Result<ValueEncoder> {
        (self.0)(fields)
    }
}

/// Writes each whole row as one value.
pub struct ValueEncoder {
    format: Box<dyn Encode>,
    registration: Option<Registration>,
    /// What comes before each value: the schema's id, once it is registered.
    header: OnceLock<Vec<u8>>,
}

impl ValueEncoder {
    pub(super) fn new(format: impl Encode + 'static) -> Self {
        Self { format: Box::new(format), registration: None, header: Vec::new().into() }
    }

    pub(super) fn registered(self, registration: Registration) -> Self {
        Self { registration: Some(registration), header: OnceLock::new(), ..self }
    }

    /// Asks the registry, if there is one, whether it would take the schema. Registers nothing.
    pub async fn check(&self) -> Result<()> {
        let Some(registration) = &self.registration else { return Ok(()) };
        registration.check().await
    }

    /// Registers the schema, if there is a registry. Comes before [`ValueEncoder::encode`].
    pub async fn open(&self) -> Result<()> {
        if let (Some(registration), None) = (&self.registration, self.header.get()) {
            let header = registration.header().await?;
            self.header.get_or_init(|| header);
        }
        Ok(())
    }

    /// `row_bytes` is a guess at the length of a value.
    pub fn encode(&self, rows: &RecordBatch, row_bytes: usize) -> Result<Encoded> {
        let header = self.header.get().ok_or_else(|| Error::internal("rows came before their schema's id"))?;
        let count = rows.num_rows();
        let (bytes, ends) =
            (Vec::with_capacity((count * (row_bytes + 16)).min(1 << 20)), Vec::with_capacity(count + 1));
        let mut output = Output { count, header, bytes, ends, refusals: Vec::new() };
        self.format.encode(rows.columns(), &mut output)?;
        let values = BinaryArray::new(OffsetBuffer::new(output.ends.into()), output.bytes.into(), None);
        Ok(Encoded { values, refusals: output.refusals })
    }
}

/// One value for each row of a batch.
pub struct Encoded {
    pub values: BinaryArray,
    /// The rows that do not fit the format's schema, in order. Their values are empty, and must not be sent.
    pub refusals: Vec<(usize, Malformed)>,
}

impl Encoded {
    #[inline]
    pub fn refusal(&self, row: usize) -> Option<&Malformed> {
        self.refusals.binary_search_by_key(&row, |(row, _)| *row).ok().map(|found| &self.refusals[found].1)
    }
}

pub(super) struct Output<'a> {
    count: usize,
    header: &'a [u8],
    bytes: Vec<u8>,
    ends: Vec<i32>,
    refusals: Vec<(usize, Malformed)>,
}

impl Output<'_> {
    /// Calls `write` to append each row in turn.
    #[inline]
    pub(super) fn fill(&mut self, mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<(), Malformed>) -> Result<()> {
        self.ends.push(0);
        for row in 0..self.count {
            let start = self.bytes.len();
            if !self.header.is_empty() {
                self.bytes.extend_from_slice(self.header);
            }
            if let Err(reason) = write(row, &mut self.bytes) {
                self.bytes.truncate(start);
                self.refusals.push((row, reason));
            }
            let end = i32::try_from(self.bytes.len());
            self.ends.push(end.map_err(|_| Error::external("the values of one batch of rows are over 2 GiB"))?);
        }
        Ok(())
    }
}
