//! Each format through the options and the seam that connectors use.

mod avro;
mod debezium;
mod protobuf;
mod text;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use swiftwater_engine::Result;

use super::{JsonEncoder, Pushed, ReadFormat, WriteFormat};
use crate::Options;

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn read_format(options: Pairs) -> Result<ReadFormat> {
    let mut options = Options::from_iter(options.iter().copied()).reader();
    let format = ReadFormat::read(&mut options, None);
    options.finish().map(|()| format.unwrap())
}

/// For each message its row as JSON, or else the reason why it has none.
fn read(options: Pairs, messages: &[impl AsRef<[u8]>]) -> Vec<String> {
    let format = read_format(options).unwrap();
    read_columns(&format, &Vec::from_iter(0..format.fields().len() - format.hidden_columns()), messages)
}

fn read_columns(format: &ReadFormat, wanted: &[usize], messages: &[impl AsRef<[u8]>]) -> Vec<String> {
    let mut decoder = format.decoder(wanted).unwrap();
    let outcomes: Vec<_> = messages.iter().map(|message| decoder.push(Some(message.as_ref()))).collect();
    let encoder = JsonEncoder::new(&wanted.iter().map(|&at| format.fields()[at].clone()).collect(), true).unwrap();
    let (columns, mut row) = (decoder.finish(), 0);
    let rows = encoder.bind(&columns).unwrap();
    let show = |outcome| match outcome {
        Ok(Pushed::Row) => {
            let mut json = Vec::new();
            rows.write(row, &mut json);
            row += 1;
            String::from_utf8(json).unwrap()
        }
        Ok(other) => format!("{other:?}"),
        Err(reason) => format!("{reason}"),
    };
    let shown = outcomes.into_iter().map(show).collect();
    assert!(columns.iter().all(|column| column.len() == row));
    shown
}

/// The value of each JSON row, or else the reason why it has none.
fn write(options: Pairs, ddl: &str, rows: &[&str]) -> Result<Vec<Result<Vec<u8>, String>>> {
    let fields = super::parse_schema(ddl)?.fields().clone();
    let mut decoder = super::JsonDecoder::new(&fields)?;
    rows.iter().for_each(|row| decoder.push(row.as_bytes()).unwrap());
    let mut options = Options::from_iter(options.iter().copied()).reader();
    let format = WriteFormat::read(&mut options, None);
    options.finish()?;
    let batch = RecordBatch::try_new(Arc::new(Schema::new(fields.clone())), decoder.finish())?;
    let encoded = format.unwrap().encoder(&fields)?.encode(&batch, 0)?;
    let outcome = |row| encoded.refusal(row).map_or(Ok(encoded.values.value(row).to_vec()), |why| Err(why.to_string()));
    Ok((0..rows.len()).map(outcome).collect())
}

#[track_caller]
fn assert_says(found: &[impl AsRef<str>], phrases: &[&str]) {
    assert_eq!(found.len(), phrases.len());
    for (found, phrase) in found.iter().map(AsRef::as_ref).zip(phrases) {
        assert!(found.contains(phrase), "`{phrase}` is not in: {found}");
    }
}

/// Whatever becomes of a damaged copy of `sound`, the messages around it read as ever.
fn assert_damage_stays_local(options: Pairs, sound: &[u8]) {
    let format = read_format(options).unwrap();
    let all = Vec::from_iter(0..format.fields().len());
    let expected = read_columns(&format, &all, &[sound]).remove(0);
    assert!(expected.starts_with('{'), "{expected}");
    let damage = (prop::collection::vec((0..sound.len(), any::<u8>()), 0..3), 0..2 * sound.len());
    let config = Config { cases: 1000, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&damage, |(changes, length)| {
        let mut damaged = sound.to_vec();
        changes.into_iter().for_each(|(at, byte)| damaged[at] = byte);
        damaged.truncate(length);
        let rows = read_columns(&format, &all, &[sound, &damaged, sound]);
        prop_assert_eq!([&rows[0], &rows[2]], [&expected; 2]);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_message_over_the_limit_is_refused_unread() {
    for (format, sound) in [("json", r#"{"n":1}"#), ("csv", "1234567")] {
        let options = [("valueFormat", format), ("schema", "n INT"), ("maxMessageBytes", "7")];
        assert_says(&read(&options, &[sound, "12345678"]), &[r#"{"n":1"#, "has 8 bytes, and `maxMessageBytes` is 7"]);
    }
    let huge = vec![b' '; (64 << 20) + 1];
    assert_says(&read(&[("valueFormat", "debezium"), ("schema", "n INT")], &[huge]), &["is 67108864"]);
}

#[test]
fn wrong_options_are_refused_by_name() {
    let registry = |address| vec![("valueFormat", "avro"), ("schema", "n INT"), ("schemaRegistryAddress", address)];
    for (options, phrase) in [
        (vec![("valueFormat", "arvo")], "did you mean `avro`"),
        (vec![("schema", "n INT")], "needs `valueFormat`"),
        (vec![("valueFormat", "avro")], "needs `avroSchema` or `schemaRegistryAddress`"),
        (vec![("valueFormat", "avro"), ("avroSchema", "missing.avsc")], "cannot read missing.avsc"),
        (vec![("valueFormat", "avro"), ("avroSchema", r#"{"type":"strng"}"#)], "unknown type `strng`"),
        (vec![("valueFormat", "csv"), ("schema", "n ARRAY<INT>")], "CSV cannot hold"),
        (vec![("valueFormat", "json"), ("schema", "n MAP<INT, INT>")], "needs STRING keys"),
        (vec![("valueFormat", "json"), ("schema", "n INT"), ("sep", ";")], "unknown option `sep`"),
        (vec![("valueFormat", "debezium"), ("schema", "_op INT")], "added by the format"),
        (registry("registry:8081"), "not one HTTP address"),
        (registry("http://user:12/secret@127.0.0.1"), "not one HTTP address"),
    ] {
        let error = read_format(&options).err().expect(phrase).to_string();
        assert!(error.contains(phrase) && !error.contains("secret"), "{error}");
    }
}
