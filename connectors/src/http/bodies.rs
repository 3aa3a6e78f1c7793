//! What the sink and the batch write share: rows packed into the bodies of requests, and the sending of one.

use std::num::NonZero;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Fields;
use bytes::Bytes;
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::Value;
use swiftwater_engine::{Error, Result};
use uuid::Uuid;

use super::json::FieldPath;
use super::service::{Refusal, Request, Service, read_bytes, read_method};
use crate::formats::{Encoded, ValueEncoder, WriteFormat};
use crate::{OptionReader, Options};

const MAX_ANSWER_BYTES: usize = 64 << 20;
/// A guess, for the size of a buffer.
const ROW_BYTES: usize = 128;

pub struct Target {
    service: Service,
    method: Method,
    format: WriteFormat,
    layout: Layout,
    envelope: Vec<String>,
    pub max_rows: usize,
    max_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Array,
    Lines,
    Object,
    Csv { header: bool },
}

/// For rows of one schema.
pub struct Packer {
    pub target: Arc<Target>,
    encoder: ValueEncoder,
    before: Vec<u8>,
    between: &'static [u8],
    after: Vec<u8>,
}

impl Target {
    pub fn read(mut options: Options) -> Result<Self> {
        let is_csv = match options.get("valueFormat").map(|name| name.trim().to_ascii_lowercase()).as_deref() {
            None | Some("json") => false,
            Some("csv") => true,
            Some(other) => {
                let problem = format!("option `valueFormat`: `{other}` is not one of `json`, `csv`");
                return Err(Error::invalid(problem).for_option("valueFormat"));
            }
        };
        options.set("valueFormat", if is_csv { "csv" } else { "json" });
        let mut options = options.reader();
        let (service, format) = (Service::read(&mut options), WriteFormat::read(&mut options, None));
        let method = read_method(&mut options, &[Method::POST, Method::PUT, Method::PATCH]);
        let (layout, envelope) = Layout::read(&mut options, is_csv);
        let max_rows = if layout == Layout::Object { 1 } else { options.number("batchsize").map_or(500, NonZero::get) };
        options.refuse("batchsize", "has no use when each request is one object");
        let max_bytes = read_bytes(&mut options, "maxRequestBytes").unwrap_or(1 << 20);
        options.choice("delivery", &[("at_least_once", ())]);
        options.finish()?;
        let (service, format) = service.zip(format).expect("their mistakes have been reported");
        Ok(Self { service, method, format, layout, envelope, max_rows, max_bytes })
    }

    pub fn describe(&self) -> String {
        format!("HTTP {} to {}", self.method, self.service.name)
    }

    /// Its retries carry one key, by which a service can tell them from new rows.
    pub async fn send(&self, body: Bytes) -> Result<Result<(), Refusal>> {
        let media_type = match self.layout {
            Layout::Array | Layout::Object => "application/json",
            Layout::Lines => "application/x-ndjson",
            Layout::Csv { .. } => "text/csv; charset=utf-8",
        };
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(media_type))]);
        headers.insert("idempotency-key", Uuid::new_v4().to_string().parse().map_err(Error::internal)?);
        let (method, url) = (self.method.clone(), self.service.url.clone());
        let request = Request { method, url, headers, body, is_write: true, max_answer_bytes: MAX_ANSWER_BYTES };
        Ok(self.service.send(request).await?.map(drop))
    }
}

impl Layout {
    /// Also gives the keys of the objects around the rows.
    fn read(options: &mut OptionReader, is_csv: bool) -> (Self, Vec<String>) {
        if is_csv {
            return (Self::Csv { header: options.flag("header").unwrap_or(true) }, Vec::new());
        }
        let layouts = [("array", Self::Array), ("lines", Self::Lines), ("object", Self::Object)];
        let layout = options.choice("jsonLayout", &layouts).unwrap_or(Self::Array);
        if layout == Self::Lines {
            options.refuse("recordsField", "has no use with JSON lines");
        }
        (layout, options.text("recordsField").map(|field| FieldPath::new(&field).keys).unwrap_or_default())
    }
}

impl Packer {
    pub fn new(target: Arc<Target>, fields: &Fields) -> Result<Self> {
        let encoder = target.format.encoder(fields)?;
        let opening: String = target.envelope.iter().map(|key| format!("{{{}:", Value::from(&**key))).collect();
        let closing = "}".repeat(target.envelope.len());
        let (before, between, after): (Vec<u8>, &[u8], Vec<u8>) = match target.layout {
            Layout::Array => (format!("{opening}[").into(), b",", format!("]{closing}").into()),
            Layout::Object => (opening.into(), b"", closing.into()),
            Layout::Lines | Layout::Csv { header: false } => (Vec::new(), b"\n", "\n".into()),
            Layout::Csv { header: true } => (csv_header(&target.format, fields)?, b"\n", "\n".into()),
        };
        Ok(Self { target, encoder, before, between, after })
    }

    pub fn encode(&self, rows: &RecordBatch) -> Result<Encoded> {
        self.encoder.encode(rows, ROW_BYTES)
    }

    /// A body of the first of `rows`, and how many it holds: at least one, however large that is.
    pub fn pack<'a>(&self, rows: impl IntoIterator<Item = &'a [u8]>) -> (Bytes, usize) {
        let (mut body, mut count) = (self.before.clone(), 0);
        for row in rows.into_iter().take(self.target.max_rows) {
            if count > 0 {
                if body.len() + self.between.len() + row.len() + self.after.len() > self.target.max_bytes {
                    break;
                }
                body.extend_from_slice(self.between);
            }
            body.extend_from_slice(row);
            count += 1;
        }
        body.extend_from_slice(&self.after);
        (body.into(), count)
    }
}

/// The names, quoted as any row's values would be.
fn csv_header(format: &WriteFormat, fields: &Fields) -> Result<Vec<u8>> {
    let column = |name: &String| (name.clone(), Arc::new(StringArray::from(vec![name.as_str()])) as ArrayRef);
    let names = RecordBatch::try_from_iter(fields.iter().map(|field| column(field.name())))?;
    Ok([format.encoder(names.schema_ref().fields())?.encode(&names, ROW_BYTES)?.values.value(0), b"\n"].concat())
}
