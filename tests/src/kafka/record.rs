//! A Kafka message as plain data.

use rdkafka::IntoOpaque;
use rdkafka::message::{BorrowedMessage, Header, Headers, Message, OwnedHeaders};
use rdkafka::producer::BaseRecord;

/// A message to produce, or one that was consumed. Text, bytes and JSON values convert into one with no key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// Left out, it follows from the key as in Java. Consumed records always have it.
    pub partition: Option<i32>,
    /// Milliseconds since 1970. Left out, it is the time of sending.
    pub timestamp: Option<i64>,
    /// Ignored when producing.
    pub offset: i64,
}

impl Record {
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..Self::default() }
    }

    pub fn key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    pub fn timestamp(self, milliseconds: i64) -> Self {
        Self { timestamp: Some(milliseconds), ..self }
    }

    pub fn header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), Some(value.into())));
        self
    }

    /// The key as text.
    pub fn key_text(&self) -> &str {
        str::from_utf8(self.key.as_deref().expect("a key")).expect("a key in UTF-8")
    }

    /// The value as text.
    pub fn text(&self) -> &str {
        str::from_utf8(self.value.as_deref().expect("a value")).expect("a value in UTF-8")
    }

    /// The value as JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(self.text()).unwrap_or_else(|error| panic!("{error} in {}", self.text()))
    }

    pub(super) fn bound_for<'a, D: IntoOpaque>(
        &'a self,
        topic: &'a str,
        delivery_opaque: D,
    ) -> BaseRecord<'a, [u8], [u8], D> {
        let add = |all: OwnedHeaders, (key, value): &(String, Option<Vec<u8>>)| {
            all.insert(Header { key, value: value.as_deref() })
        };
        BaseRecord {
            delivery_opaque,
            topic,
            partition: self.partition,
            payload: self.value.as_deref(),
            key: self.key.as_deref(),
            timestamp: self.timestamp,
            headers: (!self.headers.is_empty()).then(|| self.headers.iter().fold(OwnedHeaders::new(), add)),
        }
    }

    pub(super) fn consumed(message: &BorrowedMessage<'_>) -> Self {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            headers: headers.map(|header| (header.key.into(), header.value.map(Vec::from))).collect(),
            partition: Some(message.partition()),
            timestamp: message.timestamp().to_millis(),
            offset: message.offset(),
        }
    }
}

impl From<&str> for Record {
    fn from(value: &str) -> Self {
        Self::new(value)
    }
}

impl From<String> for Record {
    fn from(value: String) -> Self {
        Self::new(value)
    }
}

impl From<Vec<u8>> for Record {
    fn from(value: Vec<u8>) -> Self {
        Self::new(value)
    }
}

impl From<serde_json::Value> for Record {
    fn from(value: serde_json::Value) -> Self {
        Self::new(value.to_string())
    }
}
