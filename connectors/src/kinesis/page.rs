//! One answer to `GetRecords` as rows. A record that the Kinesis Producer Library aggregated gives several.

use std::borrow::Cow;

use arrow::array::{BinaryArray, BinaryBuilder, StringArray, StringBuilder};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use md5::{Digest, Md5};
use prost::Message;
use serde::Deserialize;
use swiftwater_engine::Result;

use super::api::strange;
use super::places::Place;

const AGGREGATE_MARK: [u8; 4] = [0xf3, 0x89, 0x9a, 0xc2];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Fetched<'a> {
    #[serde(borrow)]
    pub records: Vec<Record<'a>>,
    /// `None` at the end of a closed shard.
    pub next_shard_iterator: Option<String>,
    #[serde(default)]
    pub millis_behind_latest: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Record<'a> {
    sequence_number: &'a str,
    approximate_arrival_timestamp: f64,
    #[serde(borrow)]
    data: Cow<'a, str>,
    #[serde(borrow, default)]
    partition_key: Cow<'a, str>,
}

#[derive(Message)]
struct Aggregate {
    #[prost(string, repeated, tag = "1")]
    keys: Vec<String>,
    #[prost(message, repeated, tag = "3")]
    parts: Vec<Part>,
}

#[derive(Message)]
struct Part {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(bytes = "bytes", tag = "3")]
    data: Bytes,
}

pub struct Page {
    pub keys: StringArray,
    pub data: BinaryArray,
    pub sequences: StringArray,
    pub stamps: Vec<Stamp>,
}

#[derive(Clone, Copy)]
pub struct Stamp {
    pub offset: i64,
    pub arrival: i64,
    /// How many rows of its record this one completes, or 0 if that is all of them.
    parts: usize,
}

impl<'a> Fetched<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self> {
        serde_json::from_slice(json).map_err(|_| strange())
    }

    /// The time that the iterator has come to.
    pub fn reach(&self, now: i64) -> i64 {
        self.records.last().map_or(now - self.millis_behind_latest.saturating_mul(1000).min(now), Record::arrival)
    }

    /// The rows after `place` that did not come before `start`. An iterator that was found by time begins early.
    pub fn page(&self, place: &Place, start: i64) -> Result<Page> {
        let (mut keys, mut data, mut sequences) = (StringBuilder::new(), BinaryBuilder::new(), StringBuilder::new());
        let (mut stamps, mut bytes, mut offset, mut read) = (Vec::new(), Vec::new(), place.offset, place.parts);
        let is_new = |sequence: &str| (sequence.len(), sequence) > (place.sequence.len(), &*place.sequence);
        for record in self.records.iter().filter(|record| record.arrival() >= start && is_new(record.sequence_number)) {
            bytes.clear();
            BASE64_STANDARD.decode_vec(&*record.data, &mut bytes).map_err(|_| strange())?;
            let mut push = |key: &str, value: &[u8], parts| {
                keys.append_option(Some(key).filter(|key| !key.is_empty()));
                data.append_value(value);
                sequences.append_value(record.sequence_number);
                offset = record.arrival().max(offset + 1);
                stamps.push(Stamp { offset, arrival: record.arrival(), parts });
            };
            match Aggregate::unpack(&bytes) {
                Some(Aggregate { keys, parts }) => {
                    for (count, part) in (1..).zip(&parts).skip(read) {
                        push(&keys[part.key as usize], &part.data, count % parts.len());
                    }
                }
                None => push(&record.partition_key, &bytes, 0),
            }
            read = 0;
        }
        Ok(Page { keys: keys.finish(), data: data.finish(), sequences: sequences.finish(), stamps })
    }
}

impl Record<'_> {
    /// Kinesis counts whole milliseconds.
    fn arrival(&self) -> i64 {
        ((self.approximate_arrival_timestamp * 1000.0).round() as i64).saturating_mul(1000)
    }
}

impl Aggregate {
    /// A mark, a Protobuf message and its MD5. Whatever only looks like that is an ordinary record.
    fn unpack(bytes: &[u8]) -> Option<Self> {
        let (message, sum) = bytes.strip_prefix(&AGGREGATE_MARK)?.split_last_chunk::<16>()?;
        let found =
            Self::decode(Bytes::copy_from_slice(message)).ok().filter(|_| Md5::digest(message)[..] == sum[..])?;
        found.parts.iter().all(|part| part.key < found.keys.len() as u64).then_some(found)
    }
}

impl Page {
    pub fn rows(&self) -> usize {
        self.stamps.len()
    }

    /// Moves `place` past the first `rows` rows.
    pub fn pass(&self, rows: usize, place: &mut Place) {
        let Some(last) = self.stamps[..rows].last() else { return };
        (place.offset, place.parts) = (last.offset, last.parts);
        (place.arrival, place.complete_until) = (last.arrival, last.arrival);
        if let Some(whole) = self.stamps[..rows].iter().rposition(|stamp| stamp.parts == 0) {
            self.sequences.value(whole).clone_into(&mut place.sequence);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Keys `a` and `b`, and the rows `x` of `b`, `y` of `a` and `z` of `b`.
    const AGGREGATE: &[u8] =
        b"\n\x01a\n\x01b\x1a\x05\x08\x01\x1a\x01x\x1a\x05\x08\x00\x1a\x01y\x1a\x05\x08\x01\x1a\x01z";

    fn page(records: &[(&str, &[u8])], place: &Place) -> Page {
        let record = |(sequence, data): &(&str, &[u8])| {
            let data = BASE64_STANDARD.encode(data);
            json!({"SequenceNumber": sequence, "ApproximateArrivalTimestamp": 1.5e9, "Data": data, "PartitionKey": "k"})
        };
        let json = json!({"Records": Vec::from_iter(records.iter().map(record))}).to_string();
        Fetched::parse(json.as_bytes()).unwrap().page(place, 0).unwrap()
    }

    fn rows(page: &Page) -> Vec<(&str, &[u8], i64)> {
        (0..page.rows()).map(|row| (page.keys.value(row), page.data.value(row), page.stamps[row].offset % 10)).collect()
    }

    #[test]
    fn reading_goes_on_from_any_row_even_within_an_aggregate() {
        let packed = [&AGGREGATE_MARK, AGGREGATE, &Md5::digest(AGGREGATE)[..]].concat();
        let records: [(_, &[u8]); 3] = [("9", b"w"), ("10", &packed), ("11", b"")];
        let whole = page(&records, &Place::default());
        let expected: [(_, &[u8], _); 5] =
            [("k", b"w", 0), ("b", b"x", 1), ("a", b"y", 2), ("b", b"z", 3), ("k", b"", 4)];
        for read in 0..=expected.len() {
            let mut place = Place::default();
            whole.pass(read, &mut place);
            assert_eq!(rows(&page(&records, &place)), expected[read..]);
        }
    }

    #[test]
    fn a_record_with_the_mark_but_a_wrong_sum_stays_whole() {
        let bytes = [&AGGREGATE_MARK, AGGREGATE, &[0; 16]].concat();
        assert_eq!(rows(&page(&[("1", &bytes)], &Place::default())), [("k", &*bytes, 0)]);
    }
}
