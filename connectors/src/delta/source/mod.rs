//! A Delta table as a stream: the rows that it holds, and then those that each commit adds.

mod commits;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use commits::Commits;
use swiftwater_engine::{Error, FlowContext, OpenSource, ReadLimits, ReadRequest, Result, Source};

use super::history::{no_table, parse_time};
use super::{Place, Table, off_the_runtime, schema};
use crate::OptionReader;
use crate::files::queue::{self, Pace};
use crate::formats::parse_schema;

#[derive(Clone)]
struct DeltaSource {
    place: Place,
    schema: SchemaRef,
    start: Start,
    skip_change_commits: bool,
    ignore_deletes: bool,
    pace: Pace,
}

/// Where a stream with no checkpoint starts.
#[derive(Clone, Copy)]
enum Start {
    AllRows,
    Latest,
    Version(u64),
    Time(i64),
}

pub(super) fn open(mut options: OptionReader, schema: Option<SchemaRef>) -> Result<Arc<dyn Source>> {
    let path = options.required("path");
    let schema = options.parsed("schema", parse_schema).or(schema);
    let version = options.parsed("startingVersion", |text| match text.trim().parse() {
        Ok(version) => Ok(Start::Version(version)),
        Err(_) if text.trim().eq_ignore_ascii_case("latest") => Ok(Start::Latest),
        Err(_) => Err(Error::invalid(format!("`{text}` is neither a version's number nor `latest`"))),
    });
    if version.is_some() {
        options.refuse("startingTimestamp", "cannot be set together with `startingVersion`");
    }
    let start = version.or(options.parsed("startingTimestamp", parse_time).map(Start::Time)).unwrap_or(Start::AllRows);
    let [skip_change_commits, ignore_deletes] =
        ["skipChangeCommits", "ignoreDeletes"].map(|name| options.flag(name).unwrap_or(false));
    options.refuse("ignoreChanges", "would repeat rows that did not change: use `skipChangeCommits`");
    options.refuse("readChangeFeed", "is not supported");
    let pace = Pace::read(&mut options, path.contains(":/"));
    options.finish()?;
    let place = Place::parse("path", path)?;
    let schema = schema::all_nullable(&*schema.map_or_else(|| columns_of(&place), Ok)?);
    Ok(Arc::new(DeltaSource { place, schema, start, skip_change_commits, ignore_deletes, pace }))
}

/// The caller may be async, and a query cannot be planned without them.
fn columns_of(place: &Place) -> Result<SchemaRef> {
    let opened = std::thread::scope(|scope| scope.spawn(|| Table::open(place)).join()).map_err(Error::from_panic)?;
    let missing = || no_table(place).with_help("to wait for a table that is yet to come, give its `schema`");
    Ok(opened?.ok_or_else(missing)?.schema())
}

#[async_trait]
impl Source for DeltaSource {
    fn describe(&self) -> String {
        format!("delta {}", self.place)
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn limits(&self) -> ReadLimits {
        self.pace.limits()
    }

    async fn check(&self) -> Result<()> {
        let (place, schema) = (self.place.clone(), self.schema());
        off_the_runtime(move || Table::open(&place)?.map_or(Ok(()), |table| table.scan_of(schema).map(drop))).await
    }

    async fn open(&self, _: &FlowContext, request: ReadRequest) -> Result<OpenSource> {
        let source = self.clone();
        off_the_runtime(move || {
            let (pace, mut notes) = (source.pace, queue::saved_notes(&request));
            let commits = Commits::open(source, &request, &mut notes)?;
            queue::open(commits, notes, pace, &request)
        })
        .await
    }
}
