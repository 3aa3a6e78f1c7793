//! The usual workloads on inputs and queries of other kinds, to find what is slower than it should be.

use super::per_payment::{COPIED, ENRICHED, PerPayment, TOTALS as TOTALLED};
use super::{Answers, COPY, ENRICH, TOTALS, Workload};
use crate::engine::Engine::{Flink, Swiftwater};
use crate::engine::PipelineFile;
use crate::input::{AVRO_SCHEMA, Body, Shape};
use crate::options::Test;

const LONG: Shape = Shape { name: "1200_bytes", body: Body::Note(1090), weight: 4, ..Shape::USUAL };
const HUGE: Shape = Shape { name: "100_kb", body: Body::Note(99_890), weight: 250, ..Shape::USUAL };
const WIDE: Shape = Shape { name: "100_columns", body: Body::Columns(95), weight: 10, ..Shape::USUAL };
const NESTED: Shape = Shape { name: "nested", body: Body::Nested, weight: 2, ..Shape::USUAL };
const AVRO: Shape = Shape { name: "avro", is_avro: true, ..Shape::USUAL };
const GZIP: Shape = Shape { name: "gzip", compression: "gzip", weight: 2, ..Shape::USUAL };
const SNAPPY: Shape = Shape { name: "snappy", compression: "snappy", ..Shape::USUAL };
const LZ4: Shape = Shape { name: "lz4", compression: "lz4", ..Shape::USUAL };
const ZSTD: Shape = Shape { name: "zstd", compression: "zstd", ..Shape::USUAL };
const SPREAD: Shape = Shape { name: "64_partitions", partitions: 64, ..Shape::USUAL };
const ONE_USER: Shape = Shape { name: "one_user", users: 1, ..Shape::USUAL };
const MANY_MERCHANTS: Shape = Shape { name: "many_merchants", merchants: 1_000_000, ..Shape::USUAL };

const AGGREGATES: &str = "count(*) AS n, sum(amount) AS total, max(sent_us) AS sent_us";

pub const ALL: &[Workload] = &[
    on(&LONG, "copy_1200_bytes", COPY),
    on(&LONG, "enrich_1200_bytes", ENRICH),
    on(&HUGE, "copy_100_kb", checking_few(COPIED, COPY)),
    on(&HUGE, "enrich_100_kb", ENRICH),
    edited(every_field, on(&WIDE, "100_columns", Workload { answers: COPY.answers, ..ENRICH })),
    edited(every_field, on(&NESTED, "nested_json", Workload { answers: COPY.answers, ..ENRICH })),
    edited(from_avro, on(&AVRO, "avro", ENRICH)),
    compressed(&GZIP),
    compressed(&SNAPPY),
    compressed(&LZ4),
    compressed(&ZSTD),
    on(&SPREAD, "64_partitions", checking_few(TOTALLED, TOTALS)),
    on(&ONE_USER, "hot_key", checking_few(TOTALLED, TOTALS)),
    edited(long_key, on(&Shape::USUAL, "long_key", TOTALS)),
    edited(composite_key, on(&Shape::USUAL, "composite_key", TOTALS)),
    on(&MANY_MERCHANTS, "big_lookup", ENRICH),
    edited(|file, shape| file.split(20, shape.partitions), on(&SPREAD, "20_flows", checking_few(ENRICHED, ENRICH))),
];

/// Only the input differs, so Flink's program for the usual workload serves.
const fn on(shape: &'static Shape, name: &'static str, usual: Workload) -> Workload {
    Workload { engines: &[Swiftwater, Flink], tests: &[Test::Untuned], ..usual.on(shape, name) }
}

const fn edited(edit: fn(&mut PipelineFile, &Shape), workload: Workload) -> Workload {
    Workload { engines: &[Swiftwater], edit, ..workload }
}

const fn compressed(shape: &'static Shape) -> Workload {
    let edit = |file: &mut PipelineFile, shape: &Shape| file.set("sinks", "kafka.compression.type", shape.compression);
    Workload { edit, ..on(shape, shape.name, ENRICH) }
}

/// For answers that are large, slow to compute, or in many partitions.
const fn checking_few(answers: PerPayment, workload: Workload) -> Workload {
    Workload { answers: Answers::PerPayment(PerPayment { checked: 50, ..answers }), ..workload }
}

/// Decodes every field, and encodes it again.
fn every_field(file: &mut PipelineFile, shape: &Shape) {
    file.set("sources", "schema", shape.body.schema());
    file.set("flows", "sql", "SELECT * FROM payments");
}

fn from_avro(file: &mut PipelineFile, _: &Shape) {
    file.set("sources", "valueFormat", "avro");
    file.set("sources", "avroSchema", AVRO_SCHEMA);
}

/// A string of 59 bytes, of which only the end differs.
fn long_key(file: &mut PipelineFile, shape: &Shape) {
    let accounts = "SELECT concat(note, user_id) AS account, amount, sent_us FROM payments";
    file.set("sources", "schema", shape.body.schema());
    file.set(
        "flows",
        "sql",
        format!("SELECT right(account, 10) AS user_id, {AGGREGATES} FROM ({accounts}) GROUP BY account"),
    );
}

/// A string and two numbers. The numbers follow from the user, so the groups are the usual ones.
fn composite_key(file: &mut PipelineFile, _: &Shape) {
    file.set(
        "flows",
        "sql",
        format!("SELECT user_id, {AGGREGATES} FROM payments GROUP BY user_id, id % 1000, id % 16"),
    );
}
