//! The four calls of Kinesis' JSON protocol that a reader needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use reqwest::Client;
use reqwest::header::DATE;
use serde::Deserialize;
use serde_json::{Value, json};
use swiftwater_engine::time::{micros, now_micros};
use swiftwater_engine::{Error, Result};

use super::options::{SourceOptions, StreamName};
use crate::aws::{Call, quote_complaint};
use crate::net::{self, Answer, exchange, is_transient, retrying};

/// Above 10 MiB of records in Base64, with 10,000 keys.
const MAX_ANSWER_BYTES: usize = 64 << 20;
const RETRIES: usize = 4;
/// The `Date` header counts whole seconds, so it shows no smaller difference between the clocks.
pub const CLOCK_TOLERANCE: i64 = 2_000_000;

const THROTTLED: [&str; 4] = [
    "ProvisionedThroughputExceededException",
    "LimitExceededException",
    "KMSThrottlingException",
    "ThrottlingException",
];

pub struct Api {
    pub options: Arc<SourceOptions>,
    client: Client,
    /// How far Kinesis' clock is ahead of ours.
    skew: AtomicI64,
}

pub struct Survey {
    /// In seconds. It tells a stream from an earlier one of its name.
    pub created: i64,
    pub retention: i64,
    pub shards: Vec<Shard>,
}

pub struct Shard {
    pub number: i32,
    pub parents: Vec<i32>,
    pub is_closed: bool,
}

/// Where an iterator starts.
pub enum Seek<'a> {
    Oldest,
    Time(i64),
    After(&'a str),
}

#[derive(Default, Deserialize)]
struct Refusal {
    #[serde(rename = "__type")]
    kind: String,
    #[serde(alias = "Message")]
    message: Option<String>,
}

impl Api {
    pub fn new(options: Arc<SourceOptions>) -> Result<Self> {
        let client = net::client(&options.endpoint).http1_only().build().map_err(Error::internal)?;
        Ok(Self { options, client, skew: AtomicI64::new(0) })
    }

    /// By Kinesis' clock, which also stamps and trims the records.
    pub fn now(&self) -> i64 {
        now_micros() + self.skew.load(Ordering::Relaxed)
    }

    pub async fn survey(&self, stream: &StreamName) -> Result<Survey> {
        let answer = self.ask("DescribeStreamSummary", stream, naming(stream, json!({}))).await?;
        let summary = &answer["StreamDescriptionSummary"];
        let created = summary["StreamCreationTimestamp"].as_f64().ok_or_else(strange)? as i64;
        let hours = summary["RetentionPeriodHours"].as_u64().and_then(|hours| u32::try_from(hours).ok());
        let retention = micros(Duration::from_hours(hours.ok_or_else(strange)?.into()));
        let (mut shards, mut request) = (Vec::new(), naming(stream, json!({})));
        loop {
            let page = self.ask("ListShards", stream, request).await?;
            for shard in page["Shards"].as_array().ok_or_else(strange)? {
                shards.push(Shard::read(shard).ok_or_else(strange)?);
            }
            match page["NextToken"].as_str() {
                Some(token) => request = json!({"NextToken": token}),
                None => return Ok(Survey { created, retention, shards }),
            }
        }
    }

    pub async fn iterator(&self, stream: &StreamName, shard: i32, seek: Seek<'_>) -> Result<String> {
        let mut request = match seek {
            Seek::Oldest => json!({"ShardIteratorType": "TRIM_HORIZON"}),
            Seek::Time(time) => json!({"ShardIteratorType": "AT_TIMESTAMP", "Timestamp": time / 1_000_000}),
            Seek::After(last) => json!({"ShardIteratorType": "AFTER_SEQUENCE_NUMBER", "StartingSequenceNumber": last}),
        };
        request["ShardId"] = shard_id(shard).into();
        let answer = self.ask("GetShardIterator", stream, naming(stream, request)).await?;
        answer["ShardIterator"].as_str().map(str::to_owned).ok_or_else(strange)
    }

    /// The answer's JSON, or `None` if the iterator has expired.
    pub async fn records(&self, stream: &StreamName, iterator: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        let mut request = json!({"ShardIterator": iterator, "Limit": limit});
        if stream.region().is_some() {
            request = naming(stream, request);
        }
        self.call("GetRecords", stream, request).await
    }

    async fn ask(&self, action: &str, stream: &StreamName, request: Value) -> Result<Value> {
        serde_json::from_slice(&self.call(action, stream, request).await?.unwrap_or_default()).map_err(|_| strange())
    }

    async fn call(&self, action: &str, stream: &StreamName, request: Value) -> Result<Option<Vec<u8>>> {
        let SourceOptions { account, endpoint: url, .. } = &*self.options;
        let target = format!("Kinesis_20131202.{action}");
        let headers = &[("content-type", "application/x-amz-json-1.1"), ("x-amz-target", &*target)];
        let call = Call { service: "kinesis", region: &account.region, url, headers, body: request.to_string() };
        let (credential, peer) =
            (account.credential().await?, format!("Kinesis at {}", url.origin().ascii_serialization()));
        let attempt = || async { exchange(call.signed(&self.client, &credential)?, &peer, MAX_ANSWER_BYTES).await };
        let may_pass = |outcome: &Result<Answer>| {
            is_transient(outcome)
                || outcome.as_ref().is_ok_and(|answer| THROTTLED.contains(&Refusal::of(answer).name()))
        };
        let answer = retrying(RETRIES, may_pass, attempt).await?;
        if answer.status.is_success() {
            let skew = answer.date(DATE).map_or(0, |date| date.timestamp_micros() - now_micros());
            self.skew.store(if skew.abs() > CLOCK_TOLERANCE { skew } else { 0 }, Ordering::Relaxed);
            return Ok(Some(answer.body));
        }
        let refusal = Refusal::of(&answer);
        let complaint =
            format!("{} {} {}", answer.status.as_u16(), refusal.name(), refusal.message.as_deref().unwrap_or_default());
        let message =
            format!("{peer} refused {action} for `{}`: {}", stream.0, quote_complaint(&complaint, &credential));
        match refusal.name() {
            "ExpiredIteratorException" => Ok(None),
            name if THROTTLED.contains(&name) || answer.is_transient() => Err(Error::unavailable(message)),
            "ResourceNotFoundException" => {
                Err(Error::external(message).with_help("check the stream's name and `region`"))
            }
            _ => Err(Error::external(message).with_help("check the credentials and what they allow, and `endpoint`")),
        }
    }
}

impl Refusal {
    fn of(answer: &Answer) -> Self {
        if answer.status.is_success() {
            Self::default()
        } else {
            serde_json::from_slice(&answer.body).unwrap_or_default()
        }
    }

    /// Without the namespace that may come first.
    fn name(&self) -> &str {
        self.kind.rsplit('#').next().unwrap_or_default()
    }
}

impl Shard {
    fn read(shard: &Value) -> Option<Self> {
        let number = |key: &str| shard[key].as_str()?.strip_prefix("shardId-")?.parse().ok();
        Some(Self {
            number: number("ShardId")?,
            parents: ["ParentShardId", "AdjacentParentShardId"].into_iter().filter_map(number).collect(),
            is_closed: shard["SequenceNumberRange"]["EndingSequenceNumber"].is_string(),
        })
    }
}

pub fn shard_id(number: i32) -> String {
    format!("shardId-{number:012}")
}

fn naming(stream: &StreamName, mut request: Value) -> Value {
    request[if stream.region().is_some() { "StreamARN" } else { "StreamName" }] = stream.0.clone().into();
    request
}

pub fn strange() -> Error {
    Error::external("an answer is not one that Kinesis would give").with_help("check `endpoint`")
}
