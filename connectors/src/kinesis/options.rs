//! The options of a source, checked.

use std::num::NonZero;
use std::time::Duration;

use serde::Deserialize;
use swiftwater_engine::{Error, Result};
use url::Url;

use super::columns::Format;
use crate::aws::{Account, read_endpoint};
use crate::formats::scalars;
use crate::{OptionReader, Options};

/// Kinesis' own limit.
const MOST_RECORDS_IN_A_FETCH: usize = 10_000;

pub struct SourceOptions {
    pub streams: Vec<StreamName>,
    pub account: Account,
    pub endpoint: Url,
    pub format: Format,
    pub start: Start,
    pub fail_on_data_loss: bool,
    pub records_per_fetch: usize,
    pub bytes_per_second: f64,
    pub fetch_period: Duration,
    pub listing_interval: Duration,
}

/// A name or an ARN.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamName(pub String);

#[derive(Clone, Copy)]
pub enum Start {
    Latest,
    Oldest,
    At(i64),
}

impl SourceOptions {
    pub fn read(options: &Options) -> Result<Self> {
        let mut options = options.reader();
        let streams = read_streams(&mut options);
        let account = Account::read(&mut options, streams.first().and_then(StreamName::region));
        let endpoint = read_endpoint(&mut options, "endpoint", "kinesis", &account.region);
        let format = Format::read(&mut options, streams.first().filter(|_| streams.len() == 1).map(|name| &*name.0));
        let start = options.parsed("initialPosition", Start::parse).unwrap_or(Start::Latest);
        let fail_on_data_loss = options.flag("failOnDataLoss").unwrap_or(true);
        let records_per_fetch =
            options.number("maxRecordsPerFetch").map_or(usize::MAX, NonZero::get).min(MOST_RECORDS_IN_A_FETCH);
        let bytes_per_second = options.parsed("maxFetchRate", parse_rate).unwrap_or(1.5) * f64::from(1 << 20);
        let fetch_period = options.duration("minFetchPeriod").unwrap_or(Duration::from_millis(400));
        let listing_interval = options.duration("shardFetchInterval").unwrap_or(Duration::from_secs(1));
        refuse_what_has_no_meaning(&mut options);
        options.finish()?;
        Ok(Self {
            streams,
            account,
            endpoint: endpoint.ok_or_else(|| Error::invalid("option `endpoint` is required in this region"))?,
            format,
            start,
            fail_on_data_loss,
            records_per_fetch,
            bytes_per_second,
            fetch_period,
            listing_interval,
        })
    }
}

fn refuse_what_has_no_meaning(options: &mut OptionReader) {
    options.parsed("consumerMode", |mode| match mode.trim().eq_ignore_ascii_case("polling") {
        true => Ok(()),
        false => Err(Error::invalid("only `polling` is supported, and not enhanced fan-out")),
    });
    options.refuse("serviceCredential", "is not supported: set `roleArn`, or give the machine a role");
    for name in ["maxFetchDuration", "fetchBufferSize", "shardsPerTask"] {
        options.refuse(name, "has no use here: every shard is fetched all the time, and rows are passed on at once");
    }
}

fn read_streams(options: &mut OptionReader) -> Vec<StreamName> {
    let (option, names) = match (options.list("streamName"), options.list("streamARN")) {
        (Some(names), None) if !names.is_empty() => ("streamName", names),
        (None, Some(arns)) if !arns.is_empty() => ("streamARN", arns),
        _ => {
            options.fail(Error::invalid("exactly one of `streamName` and `streamARN` must name a stream"));
            return Vec::new();
        }
    };
    let mut streams: Vec<_> = names.into_iter().map(StreamName).collect();
    streams.sort();
    streams.dedup();
    if let Some(StreamName(wrong)) = streams.iter().find(|stream| !stream.is_sound()) {
        let problem = format!("option `{option}`: `{}` is not a stream's name or ARN", scalars::excerpt(wrong));
        options.fail(Error::invalid(problem).for_option(option));
    }
    streams
}

fn parse_rate(text: &str) -> Result<f64> {
    let rate = text.trim().parse().ok().filter(|rate: &f64| *rate >= 0.001);
    rate.ok_or_else(|| Error::invalid(format!("`{text}` is not a number of MiB a second, 0.001 or more")))
}

impl StreamName {
    /// Only an ARN has one: `arn:aws:kinesis:REGION:ACCOUNT:stream/NAME`.
    pub fn region(&self) -> Option<&str> {
        self.0.strip_prefix("arn:")?.split(':').nth(2)
    }

    fn is_sound(&self) -> bool {
        let name = self.0.split_once(":stream/").filter(|_| self.region().is_some()).map_or(&*self.0, |(_, name)| name);
        (1..=128).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    }
}

impl Start {
    fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Time {
            at_timestamp: String,
        }
        let time = || scalars::timestamp(&serde_json::from_str::<Time>(text).ok()?.at_timestamp, true);
        match &*text.trim().to_ascii_lowercase() {
            "latest" => Ok(Self::Latest),
            "trim_horizon" | "earliest" => Ok(Self::Oldest),
            _ => time().map(Self::At).ok_or_else(|| {
                Error::invalid(format!("`{text}` is not `latest`, `trim_horizon`, `earliest` or a time in ISO 8601"))
                    .with_help(r#"write a time as `{"at_timestamp": "2026-03-01T09:30:00Z"}`"#)
            }),
        }
    }
}
