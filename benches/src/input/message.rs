//! A payment as the value of a Kafka message.

use super::{Body, Payment, avro};

pub const NOTE: &[u8] = b"paid by card at the counter, no receipt requested";

/// The schema of the fields that every message has.
const FIELDS: &str = "id BIGINT, user_id STRING, merchant_id BIGINT, amount BIGINT, sent_us BIGINT";
const NESTED: &str = "buyer STRUCT<name: STRING, address: STRUCT<city: STRING, zip: BIGINT>>, \
    items ARRAY<STRUCT<sku: STRING, count: BIGINT>>";
/// The types of further columns in turn, with what stands before and after the number in each.
const COLUMNS: [(&str, &str, &str); 4] =
    [("BIGINT", "", ""), ("STRING", "\"code-", "\""), ("DOUBLE", "", ".5"), ("INT", "-1", "")];

impl Body {
    /// Every field of a message, as a source declares them.
    pub fn schema(self) -> String {
        let column = |(n, (kind, ..)): (u64, (&str, &str, &str))| format!("c{n} {kind}");
        let rest = match self {
            Self::Note(_) => "note STRING".into(),
            Self::Columns(count) => {
                (0..count).zip(COLUMNS.into_iter().cycle()).map(column).collect::<Vec<_>>().join(", ")
            }
            Self::Nested => NESTED.into(),
        };
        format!("{FIELDS}, {rest}")
    }
}

impl Payment {
    pub fn write(self, sent_us: u64, out: &mut Vec<u8>) {
        if self.shape.is_avro { avro::write(self, sent_us, out) } else { self.write_json(sent_us, out) }
    }

    fn write_json(self, sent_us: u64, out: &mut Vec<u8>) {
        let mut json = Text(out);
        json.put(r#"{"id":"#).number(self.id).put(r#","user_id":""#).put(&*self.user().key());
        json.put(r#"","merchant_id":"#).number(self.merchant()).put(r#","amount":"#).number(self.amount());
        json.put(r#","sent_us":"#).number(sent_us);
        match self.shape.body {
            Body::Note(bytes) => {
                json.put(r#","note":""#);
                for written in (0..bytes).step_by(NOTE.len()) {
                    json.put(&NOTE[..NOTE.len().min(bytes - written)]);
                }
                json.put("\"");
            }
            Body::Columns(count) => {
                for (n, (_, before, after)) in (0..count).zip(COLUMNS.into_iter().cycle()) {
                    json.put(r#","c"#).number(n).put(r#"":"#).put(before).number(self.amount() + n).put(after);
                }
            }
            Body::Nested => {
                json.put(r#","buyer":{"name":"Buyer "#).number(self.user().0);
                json.put(r#"","address":{"city":"Springfield","zip":"#).number(self.merchant()).put(r#"}},"items":["#);
                for item in 0..=self.id % 4 {
                    json.put(if item == 0 { "" } else { "," }).put(r#"{"sku":"sku-"#).number(self.amount() + item);
                    json.put(r#"","count":"#).number(item + 1).put("}");
                }
                json.put("]");
            }
        }
        json.put("}");
    }
}

/// `write!` would take CPU from the engine under test.
struct Text<'a>(&'a mut Vec<u8>);

impl Text<'_> {
    fn put(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.0.extend_from_slice(text.as_ref());
        self
    }

    fn number(&mut self, number: u64) -> &mut Self {
        self.put(itoa::Buffer::new().format(number))
    }
}
