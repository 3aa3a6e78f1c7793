//! Messages into columns, in whichever format a source's options name.

use std::num::NonZero;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use swiftwater_engine::Result;

use super::{JsonDecoder, Malformed, Spelling, ValueFormat, avro, binary, csv, debezium, given, needs, protobuf};
use crate::OptionReader;
use crate::options::blame;

const DEFAULT_MAX_BYTES: usize = 64 << 20;
/// Leaves room for the rest of a batch within the 2 GiB that Arrow can count.
const HIGHEST_MAX_BYTES: usize = 1 << 30;

/// What became of a message that was not bad.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pushed {
    Row,
    /// The format gives it no row.
    Nothing,
    /// Its schema is being fetched. Push it again after [`ValueDecoder::poll_ready`].
    NotYet,
}

/// One format's part of a [`ValueDecoder`], whose methods these are.
pub(super) trait Decode: Send {
    fn push(&mut self, message: &[u8]) -> Result<Pushed, Malformed>;

    fn push_tombstone(&mut self) -> Result<Pushed, Malformed> {
        Err(Malformed::new("expected a row, but the message is a tombstone, with no value"))
    }

    fn poll_ready(&mut self, _cx: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn finish(&mut self) -> Vec<ArrayRef>;
}

/// Makes a decoder for some of a format's fields.
type NewDecoder = Box<dyn Fn(&Fields) -> Result<Box<dyn Decode>> + Send + Sync>;

/// The format of a source's values, and the columns that they hold.
pub struct ReadFormat {
    fields: Fields,
    hidden: usize,
    max_bytes: usize,
    new_decoder: NewDecoder,
}

impl ReadFormat {
    /// `None` for raw bytes, and after a mistake that `options` will report.
    ///
    /// If a registry alone knows the columns, this waits for its answer about the subject of `topic`.
    pub fn read(options: &mut OptionReader, topic: Option<&str>) -> Option<Self> {
        let Some(format) = ValueFormat::read(options) else {
            options.refuse("schema", "needs `valueFormat`");
            return None;
        };
        let max_bytes = options.number("maxMessageBytes").map_or(DEFAULT_MAX_BYTES, NonZero::get);
        let spelling = Spelling::read(options);
        let declared = given(options, "schema", |ddl| Ok(super::parse_schema(ddl)?.fields().clone()));
        let required = |options: &mut OptionReader| {
            if matches!(declared, Some(None)) {
                options.fail(needs("`schema`"));
            }
            declared.clone().flatten()
        };
        let format = match format {
            ValueFormat::Json => {
                let spelling = Arc::new(spelling);
                Self::new(required(options)?, move |fields| JsonDecoder::spelled(fields, &spelling))
            }
            ValueFormat::Csv => {
                let (dialect, spelling) = (csv::Dialect::read(options), Arc::new(spelling));
                let all = required(options)?;
                Self::new(all.clone(), move |fields| csv::CsvDecoder::new(&all, fields, &dialect, &spelling))
            }
            ValueFormat::Debezium => {
                let spelling = debezium::spelling(options, spelling);
                let fields = debezium::fields(&required(options)?).map_err(|error| options.fail(error)).ok()?;
                let format = Self::new(fields, move |fields| debezium::DebeziumDecoder::new(fields, &spelling));
                Self { hidden: debezium::HIDDEN_COLUMNS, ..format }
            }
            ValueFormat::Avro => binary::read::<avro::Avro>(options, declared, spelling, topic)?,
            ValueFormat::Protobuf => binary::read::<protobuf::Protobuf>(options, declared, spelling, topic)?,
        };
        let checked = (format.new_decoder)(&format.fields);
        checked.map_err(|error| options.fail(blame("schema")(error))).ok()?;
        Some(Self { max_bytes: max_bytes.min(HIGHEST_MAX_BYTES), ..format })
    }

    pub(super) fn new<D: Decode + 'static>(
        fields: Fields,
        new_decoder: impl Fn(&Fields) -> Result<D> + Send + Sync + 'static,
    ) -> Self {
        let new_decoder: NewDecoder = Box::new(move |fields| Ok(Box::new(new_decoder(fields)?)));
        Self { fields, hidden: 0, max_bytes: DEFAULT_MAX_BYTES, new_decoder }
    }

    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// How many of the last fields are left out of `*`.
    pub fn hidden_columns(&self) -> usize {
        self.hidden
    }

    /// A decoder for the fields at these rising positions, and no others.
    pub fn decoder(&self, wanted: &[usize]) -> Result<ValueDecoder> {
        let fields = wanted.iter().map(|&position| self.fields[position].clone()).collect();
        Ok(ValueDecoder { format: (self.new_decoder)(&fields)?, max_bytes: self.max_bytes })
    }
}

/// Gathers the rows of a batch of messages.
pub struct ValueDecoder {
    format: Box<dyn Decode>,
    max_bytes: usize,
}

impl ValueDecoder {
    /// Takes one whole message, or `None` for a tombstone. A failure leaves no trace.
    #[inline]
    pub fn push(&mut self, message: Option<&[u8]>) -> Result<Pushed, Malformed> {
        match message {
            Some(message) if message.len() <= self.max_bytes => self.format.push(message),
            Some(message) => Err(self.too_large(message.len())),
            None => self.format.push_tombstone(),
        }
    }

    #[cold]
    fn too_large(&self, bytes: usize) -> Malformed {
        Malformed::new(format!("the message has {bytes} bytes, and `maxMessageBytes` is {}", self.max_bytes))
    }

    /// Ready unless a schema is being fetched. An error is the registry's, and no fault of any message.
    pub fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.format.poll_ready(cx)
    }

    /// The rows added since the last call, one array for each wanted field.
    pub fn finish(&mut self) -> Vec<ArrayRef> {
        self.format.finish()
    }
}
