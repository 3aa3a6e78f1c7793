//! The options of `[flows.X]`.

use std::num::NonZeroUsize;
use std::time::Duration;

use swiftwater_connectors::OptionReader;
use swiftwater_engine::{Error, OnBadRow, Trigger};

use crate::{Pipeline, Stream};

const DEFAULT_PROCESSING_TIME: Duration = Duration::from_secs(10);

pub(super) struct FlowOptions {
    target: String,
    dead_letter: Option<String>,
    append: bool,
    trigger: Trigger,
    interval: Option<Duration>,
    state_ttl: Option<Duration>,
    parallelism: Option<NonZeroUsize>,
    on_bad_row: Option<OnBadRow>,
}

impl FlowOptions {
    pub(super) fn read(options: &mut OptionReader) -> Self {
        options.required("sql");
        options.refuse("stateMemory", "is not supported yet");
        let interval = options.duration("interval");
        let triggers = [
            ("RealTime", Trigger::RealTime(None)),
            ("ProcessingTime", Trigger::ProcessingTime(interval.unwrap_or(DEFAULT_PROCESSING_TIME))),
            ("AvailableNow", Trigger::AvailableNow),
            ("Once", Trigger::Once),
        ];
        let flow = Self {
            target: options.required("target"),
            dead_letter: options.text("deadLetter"),
            append: options.choice("outputMode", &[("update", false), ("append", true)]).unwrap_or(false),
            trigger: options.choice("trigger", &triggers).unwrap_or_default(),
            interval,
            state_ttl: options.duration("stateTtl"),
            parallelism: options.number("parallelism"),
            on_bad_row: options.choice("onBadRow", &[("fail", OnBadRow::Fail), ("skip", OnBadRow::Skip)]),
        };
        if flow.dead_letter.is_some() && flow.on_bad_row == Some(OnBadRow::Fail) {
            let error = Error::invalid("`onBadRow` is `fail`, but with a `deadLetter` no bad row stops the flow");
            options.fail(error.with_help("remove one of the two").for_option("onBadRow"));
        }
        flow
    }

    pub(super) fn add_to(self, pipeline: &mut Pipeline, name: &str, stream: Stream) {
        let flow = if self.append {
            pipeline.append_flow(name, self.target, stream)
        } else {
            pipeline.update_flow(name, self.target, stream)
        };
        flow.trigger(self.trigger).on_bad_row(self.on_bad_row.unwrap_or_default());
        // Batches that follow each other at once leave the timer of checkpoints at its default.
        if let Some(interval) = self.interval.filter(|_| self.trigger != Trigger::ProcessingTime(Duration::ZERO)) {
            flow.interval(interval);
        }
        if let Some(ttl) = self.state_ttl {
            flow.state_ttl(ttl);
        }
        if let Some(actors) = self.parallelism {
            flow.parallelism(actors.get());
        }
        if let Some(sink) = self.dead_letter {
            flow.dead_letter(sink);
        }
    }
}
