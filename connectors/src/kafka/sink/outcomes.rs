//! Reads a producer's reports: which rows are stored, which are bad, and which have to go again.

use std::collections::HashSet;

use swiftwater_engine::{Error, Result};

use super::layout::RECORD_OVERHEAD;
use super::shipments::{Safety, Shipments, shipment_of};
use crate::kafka::ffi::{Code, Fault, Producer, Report, Ticket};
use crate::kafka::settings::Settings;

/// librdkafka's own `batch.size`.
const REQUEST_BYTES: usize = 1_000_000;

pub struct Outcomes {
    pub shipments: Shipments,
    /// The producer has to be replaced.
    pub halted: bool,
    /// It does not know a partition that we do.
    pub doubts_partitions: bool,
    pub last_fault: Option<Fault>,
    /// Partitions that refused rows which will go again. Any later row that they store has to follow those.
    gaps: HashSet<Option<(usize, i32)>>,
    pub request_bytes: usize,
    next_request_bytes: usize,
}

impl Outcomes {
    pub fn new(settings: &Settings, safety: Safety) -> Self {
        let request_bytes = settings.get("batch.size").and_then(|bytes| bytes.parse().ok()).unwrap_or(REQUEST_BYTES);
        Self {
            shipments: Shipments::new(safety),
            halted: false,
            doubts_partitions: false,
            last_fault: None,
            gaps: HashSet::new(),
            request_bytes,
            next_request_bytes: request_bytes,
        }
    }

    /// Returns the settings of the producer that follows a halted one.
    pub fn start_over(&mut self, settings: Settings) -> Settings {
        (self.halted, self.doubts_partitions, self.request_bytes) = (false, false, self.next_request_bytes);
        self.gaps.clear();
        settings.with("batch.size", self.request_bytes)
    }

    pub fn collect(&mut self, producer: &mut Producer) -> Result<()> {
        let mut outcome = Ok(());
        let faults = producer.serve(|report| {
            if outcome.is_ok() {
                outcome = self.read(&report);
            }
        });
        self.shipments.tidy();
        for fault in faults {
            match fault.code {
                Code::GaplessGuarantee => self.halted = true,
                _ if fault.fatal => return Err(producer_failure("write to Kafka", &fault)),
                Code::AllBrokersDown => {}
                _ => self.last_fault = Some(fault),
            }
        }
        outcome
    }

    fn read(&mut self, report: &Report<'_>) -> Result<()> {
        if report.outcomes().next().is_some_and(|(_, error)| error.is_some()) {
            return self.read_failure(report);
        }
        if self.halted && self.gaps.contains(&report.destination()) {
            report.outcomes().for_each(|(ticket, _)| self.shipments.resend(ticket));
        } else {
            report.runs(shipment_of).for_each(|(ticket, count)| self.shipments.stored(ticket, count));
        }
        Ok(())
    }

    #[cold]
    fn read_failure(&mut self, report: &Report<'_>) -> Result<()> {
        self.halted = true;
        let (count, bytes) = (report.outcomes().len(), report.bytes());
        // When just one message of a request is invalid, librdkafka blames them all.
        let blames_all = count > 1 && report.outcomes().all(|(_, error)| error == Some(Code::InvalidRecord));
        let lacks_a_key = report.keyed().any(|keyed| !keyed);
        for ((ticket, error), keyed) in report.outcomes().zip(report.keyed()) {
            match error.unwrap_or(Code::InvalidDifferentRecord) {
                Code::MessageSizeTooLarge | Code::MessageBatchTooLarge if count == 1 => self.shipments.reject(
                    ticket,
                    format!(
                        "Kafka refused its message of {bytes} bytes as too large for the topic's `max.message.bytes`"
                    ),
                )?,
                Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
                    let half = (bytes + count * RECORD_OVERHEAD).min(self.request_bytes) / 2;
                    self.next_request_bytes = self.next_request_bytes.min(half).max(1);
                    self.resend_in_order(ticket, report);
                }
                Code::InvalidRecord if blames_all && !lacks_a_key => {
                    return Err(Error::external(format!(
                        "Kafka refused one or more of {count} messages as invalid, and did not say which"
                    )));
                }
                Code::InvalidRecord if blames_all && keyed => self.resend_in_order(ticket, report),
                code @ Code::InvalidRecord => self.shipments.reject(
                    ticket,
                    format!(
                        "Kafka refused its message: {code}; a compacted topic, for one, needs every row to have a key"
                    ),
                )?,
                Code::InvalidDifferentRecord => self.resend_in_order(ticket, report),
                code => self.not_sent(ticket, code)?,
            }
        }
        Ok(())
    }

    fn resend_in_order(&mut self, ticket: Ticket, report: &Report<'_>) {
        self.gaps.insert(report.destination());
        self.shipments.resend(ticket);
    }

    /// librdkafka would not queue a message.
    pub fn not_taken(&mut self, ticket: Ticket, code: Code) -> Result<()> {
        match code {
            Code::MessageSizeTooLarge => {
                self.shipments.reject(ticket, "its message is too large for `kafka.message.max.bytes`")
            }
            _ => self.not_sent(ticket, code),
        }
    }

    /// A message failed through no fault of its own.
    fn not_sent(&mut self, ticket: Ticket, code: Code) -> Result<()> {
        match code {
            Code::Fatal | Code::State | Code::PurgeQueue | Code::PurgeInflight | Code::OutOfOrderSequenceNumber => {}
            Code::UnknownPartition | Code::UnknownTopic | Code::UnknownTopicOrPartition => {
                self.doubts_partitions = true
            }
            _ if has_lost_its_session(code) => return Err(producer_failure("write to Kafka", &code.into())),
            Code::MessageTimedOut => {
                return Err(Error::unavailable("Kafka did not store rows before their transaction ran out"));
            }
            _ => return Err(Error::external(format!("cannot write to Kafka: {code}"))),
        }
        self.halted = true;
        self.shipments.resend(ticket);
        Ok(())
    }
}

/// What it means for the flow that a producer can do no more. A restart makes a new one, which mends all but a refusal.
pub fn producer_failure(action: &str, fault: &Fault) -> Error {
    let message = format!("cannot {action}: {fault}");
    match fault.code {
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed
        | Code::InvalidTransactionTimeout
        | Code::UnsupportedFeature
        | Code::UnsupportedForMessageFormat => Error::external(message),
        code if has_lost_its_session(code) => Error::unavailable(format!(
            "{message}; a transaction outlasted `kafka.transaction.timeout.ms`, Kafka forgot an idle producer, \
             or another run is starting"
        )),
        _ => Error::unavailable(message),
    }
}

/// Kafka tells a producer whose transaction ran out just what it tells one that was replaced. A restart finds out which.
fn has_lost_its_session(code: Code) -> bool {
    matches!(
        code,
        Code::Fenced
            | Code::ProducerFenced
            | Code::InvalidProducerEpoch
            | Code::InvalidTransactionalState
            | Code::InvalidProducerIdMapping
            | Code::UnknownProducerId
    )
}
