//! The board in Prometheus's text format.

use std::fmt;

use chrono::{DateTime, Utc};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use swiftwater_engine::progress::{ActorProgress, Progress, StateProgress};

use super::board::{Board, FlowView, LiveBoard};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

const HEALTHS: [&str; 6] = ["unknown", "stopped", "healthy", "degraded", "stalled", "down"];

/// In the order of a report's histograms.
const LATENCIES: [(&str, &str); 3] = [
    ("source_queuing_latency_seconds", "From a message's timestamp until the flow read it."),
    ("processing_latency_seconds", "From reading a message until the sink acknowledged its row."),
    ("e2e_latency_seconds", "From a message's timestamp until the sink acknowledged its row."),
];

type Labels = Vec<(&'static str, String)>;

pub fn text(board: LiveBoard) -> Result<String, fmt::Error> {
    let (mut registry, mut text) = (Registry::with_prefix("swiftwater"), String::new());
    registry.register_collector(Box::new(board));
    prometheus_text::encode(&mut text, &registry).map(|()| text)
}

impl Collector for LiveBoard {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let board = self.read();
        let mut families = Families { encoder, board: &board };
        families.latencies()?;
        families.counters()?;
        families.gauges()
    }
}

struct Families<'a, 'b> {
    encoder: DescriptorEncoder<'a>,
    board: &'b Board,
}

impl Families<'_, '_> {
    fn latencies(&mut self) -> fmt::Result {
        for (index, (name, help)) in LATENCIES.into_iter().enumerate() {
            let mut family = self.encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
            for flow in &self.board.flows {
                let rows = flow.progress.as_ref().map(|report| report.histograms[index]).unwrap_or_default();
                let (labels, buckets) = (labels_of(self.board, flow), rows.buckets().collect::<Vec<_>>());
                let mut series = family.encode_family(&labels)?;
                series.encode_histogram::<NoLabelSet>(rows.sum_seconds(), rows.count(), &buckets, None)?;
            }
        }
        Ok(())
    }

    fn counters(&mut self) -> fmt::Result {
        self.counter("rows_read", "Rows read from the sources.", |flow| plain([flow.rows.read]))?;
        self.counter("rows_added", "Rows that steps gave beyond those they took.", |flow| plain([flow.rows.added]))?;
        self.counter("rows_finished", "Rows by what became of them.", |flow| {
            flow.rows.outcomes().map(|(outcome, rows)| (vec![("outcome", outcome.to_owned())], rows)).into()
        })?;
        self.counter("expectation_rows", "Rows by whether they met an expectation.", of_expectations)?;
        self.counter("checkpoints", "Checkpoints committed.", |flow| plain([flow.num_checkpoints]))?;
        self.counter("restarts", "Restarts after a failure, tries that failed included.", |flow| {
            plain([flow.progress.as_ref().map_or(0, |report| report.restarts)])
        })
    }

    fn gauges(&mut self) -> fmt::Result {
        self.gauge("flow_health", "1 for the flow's health, and 0 for the others.", |flow| {
            HEALTHS.map(|name| (vec![("health", name.to_owned())], f64::from(name == flow.health_name()))).into()
        })?;
        self.gauge("lag_offsets", "Offsets still to read.", |flow| {
            flow.current().into_iter().flat_map(lags).collect()
        })?;
        self.gauge("watermark_timestamp_seconds", "The watermark of all partitions together.", |flow| {
            plain(flow.progress.iter().filter_map(|report| report.event_time.as_ref()?.watermark).map(seconds))
        })?;
        self.gauge("state_keys", "Keys in a step's state.", |flow| of_states(flow, |state| state.num_rows_total))?;
        self.gauge("state_bytes", "Memory of a step's state.", |flow| {
            of_states(flow, |state| state.memory_used_bytes)
        })?;
        self.gauge("state_disk_keys", "Keys of a step's state that have left memory.", |flow| {
            of_states(flow, |state| state.num_rows_on_disk)
        })?;
        self.gauge("state_disk_bytes", "Local disk space of a step's state.", |flow| {
            of_states(flow, |state| state.disk_used_bytes)
        })?;
        self.gauge("actor_load_ratio", "The share of the last period for which an actor was busy.", |flow| {
            of_actors(flow, |actor| actor.load)
        })?;
        self.gauge("actor_backpressure_ratio", "The share for which it waited for a later stage.", |flow| {
            of_actors(flow, |actor| actor.backpressure)
        })?;
        self.gauge("last_checkpoint_timestamp_seconds", "When the last checkpoint was committed.", |flow| {
            plain(flow.checkpoints.back().map(|last| seconds(last.timestamp)))
        })?;
        self.gauge("last_checkpoint_duration_seconds", "How long the last checkpoint took.", |flow| {
            plain(flow.checkpoints.back().map(|last| last.duration_ms / 1e3))
        })
    }

    fn counter(&mut self, name: &str, help: &str, samples: fn(&FlowView) -> Vec<(Labels, u64)>) -> fmt::Result {
        let mut family = self.encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
        of_all_flows(self.board, samples).try_for_each(|(labels, value)| {
            family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&value, None)
        })
    }

    fn gauge(&mut self, name: &str, help: &str, samples: fn(&FlowView) -> Vec<(Labels, f64)>) -> fmt::Result {
        let mut family = self.encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        of_all_flows(self.board, samples)
            .try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value))
    }
}

fn labels_of(board: &Board, flow: &FlowView) -> Labels {
    vec![("pipeline", board.name.clone()), ("flow", flow.name.clone())]
}

fn of_all_flows<T>(board: &Board, samples: fn(&FlowView) -> Vec<(Labels, T)>) -> impl Iterator<Item = (Labels, T)> {
    board.flows.iter().flat_map(move |flow| {
        samples(flow).into_iter().map(move |(own, value)| ([labels_of(board, flow), own].concat(), value))
    })
}

/// With no labels but the flow's.
fn plain<T>(values: impl IntoIterator<Item = T>) -> Vec<(Labels, T)> {
    values.into_iter().map(|value| (Vec::new(), value)).collect()
}

fn lags(report: &Progress) -> impl Iterator<Item = (Labels, f64)> {
    report.sources.iter().flat_map(|source| {
        source.partition_lags().map(move |(topic, partition, lag)| {
            let values = [source.name.clone(), topic.to_owned(), partition.to_string()];
            (["source", "topic", "partition"].into_iter().zip(values).collect(), lag as f64)
        })
    })
}

fn of_expectations(flow: &FlowView) -> Vec<(Labels, u64)> {
    let samples = flow.expectations.iter().flat_map(|(name, &counts)| {
        let labels = |outcome: &str| vec![("expectation", name.clone()), ("outcome", outcome.to_owned())];
        [labels("passed"), labels("failed")].into_iter().zip(counts)
    });
    samples.collect()
}

fn of_states(flow: &FlowView, value: fn(&StateProgress) -> u64) -> Vec<(Labels, f64)> {
    let states = flow.progress.iter().flat_map(|report| &report.state_operators);
    states.map(|state| (vec![("step", state.operator_name.clone())], value(state) as f64)).collect()
}

/// Stages count from 1, as in the printed plan.
fn of_actors(flow: &FlowView, value: fn(&ActorProgress) -> f64) -> Vec<(Labels, f64)> {
    let mut samples = Vec::new();
    for (index, stage) in flow.current().into_iter().flat_map(|report| &report.stages).enumerate() {
        samples.extend(stage.actors.iter().enumerate().map(|(number, actor)| {
            let values = [(index + 1).to_string(), format!("{:?}", stage.kind).to_lowercase(), number.to_string()];
            (["stage", "kind", "actor"].into_iter().zip(values).collect(), value(actor))
        }));
    }
    samples
}

fn seconds(time: DateTime<Utc>) -> f64 {
    time.timestamp_millis() as f64 / 1e3
}
