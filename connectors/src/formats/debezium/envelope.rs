//! The parts of a change event, each still as its JSON.

use smallvec::SmallVec;

use crate::formats::Malformed;
use crate::formats::json::Input;
use crate::formats::scalars::excerpt;

/// A part that is missing or null is `None`.
#[derive(Default)]
pub(super) struct Envelope<'a> {
    /// If it differs from the last message's. Empty if this one has none.
    pub new_schema: Option<&'a [u8]>,
    pub before: Option<&'a [u8]>,
    pub source: Option<&'a [u8]>,
    after: Option<&'a [u8]>,
    op: Option<&'a [u8]>,
}

impl<'a> Envelope<'a> {
    /// `None` for a null payload, which is how some converters write a tombstone.
    pub(super) fn open(message: &'a [u8], last_schema: &[u8]) -> Result<Option<Self>, Malformed> {
        let mut envelope = Self::default();
        // The schema is most of a message, and nearly always the same, so it is compared and not parsed.
        let after_schema = message.strip_prefix(br#"{"schema":"#).and_then(|rest| rest.strip_prefix(last_schema));
        let payload = after_schema.and_then(|rest| rest.strip_prefix(br#","payload":{"#)?.strip_suffix(b"}}"));
        if let Some(inside) = payload.filter(|_| !last_schema.is_empty())
            && envelope.gather(&message[message.len() - inside.len() - 3..message.len() - 1]).is_ok()
        {
            return Ok(Some(envelope));
        }
        envelope = Self::default();
        let (schema, payload) = envelope.gather(message)?;
        let schema = schema.filter(|schema| *schema != b"null").unwrap_or_default();
        envelope.new_schema = (schema != last_schema).then_some(schema);
        match payload {
            Some(b"null") => Ok(None),
            Some(payload) => envelope.gather(payload).map(|_| Some(envelope)),
            None => Ok(Some(envelope)),
        }
    }

    /// Returns the object's `schema` and `payload`.
    fn gather(&mut self, object: &'a [u8]) -> Result<(Option<Json<'a>>, Option<Json<'a>>), Malformed> {
        let (mut schema, mut payload) = (None, None);
        members(object, |key, value| {
            let present = Some(value).filter(|value| *value != b"null");
            match key {
                "schema" => schema = Some(value),
                "payload" => payload = Some(value),
                "before" => self.before = present,
                "after" => self.after = present,
                "source" => self.source = present,
                "op" => self.op = present,
                _ => {}
            }
            Ok(())
        })?;
        Ok((schema, payload))
    }

    /// What happened, and the row that it happened to.
    pub(super) fn change(&self) -> Result<(&'static str, &'a [u8]), Malformed> {
        let (op, image, side) = match self.op {
            Some(br#""c""# | br#""r""#) => ("insert", self.after, "after"),
            Some(br#""u""#) => ("update", self.after, "after"),
            Some(br#""d""#) => ("delete", self.before, "before"),
            Some(br#""t""#) => return Err(Malformed::new("the table was truncated, which no row can say")),
            Some(other) => {
                let op = excerpt(&String::from_utf8_lossy(other));
                return Err(Malformed::new(format!("the `op` {op} is no change to a row")));
            }
            None => return Err(Malformed::new("expected a Debezium change event, but the message has no `op`")),
        };
        image.map(|image| (op, image)).ok_or_else(|| Malformed::new(format!("the {op} has no `{side}`")))
    }

    /// When the database made the change.
    pub(super) fn source_millis(&self) -> Option<i64> {
        let mut millis = None;
        let visit = |key: &str, value: &[u8]| {
            if key == "ts_ms" {
                millis = str::from_utf8(value).ok().and_then(|digits| digits.parse().ok());
            }
            Ok(())
        };
        members(self.source?, visit).ok().and(millis)
    }
}

type Json<'a> = &'a [u8];

/// Visits each key of an object, with the JSON of its value.
pub(super) fn members<'a>(
    object: &'a [u8],
    mut visit: impl FnMut(&str, &'a [u8]) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    let mut jiter = Input::at_object(object)?.jiter;
    let mut next = jiter.known_object()?;
    while let Some(key) = next {
        let key = SmallVec::<[u8; 64]>::from_slice(key.as_bytes());
        let peek = jiter.peek()?;
        let start = jiter.current_index();
        jiter.known_skip(peek)?;
        visit(&String::from_utf8_lossy(&key), jiter.slice_to_current(start))?;
        next = jiter.next_key()?;
    }
    Ok(jiter.finish()?)
}
