//! How the flow of a `[flows.X]`, a streaming table or a materialized view runs.

use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use swiftwater_connectors::OptionReader;
use swiftwater_engine::{Error, OnBadRow, Trigger};
use swiftwater_operators::OnViolation;

use super::document::Section;
use crate::Flow;
use crate::pipeline::EXPECTATION_KINDS;

const DEFAULT_PROCESSING_TIME: Duration = Duration::from_secs(10);
/// A smaller number has most likely lost its unit.
const LEAST_BARE_BYTES: f64 = 1e6;

pub(super) struct FlowOptions {
    dead_letter: Option<String>,
    trigger: Trigger,
    interval: Option<Duration>,
    state_ttl: Option<Duration>,
    state_memory: Option<NonZeroU64>,
    parallelism: Option<NonZeroUsize>,
    on_bad_row: Option<OnBadRow>,
    /// With their names and conditions.
    expectations: Vec<(OnViolation, String, String)>,
}

impl FlowOptions {
    pub(super) fn read(section: &Section, options: &mut OptionReader) -> Self {
        let mut expectations = Vec::new();
        for (kind, action) in EXPECTATION_KINDS {
            options.refuse(kind, &format!("needs a name: write `{kind}.NAME = \"CONDITION\"`"));
            options.prefixed(&format!("{kind}.").to_ascii_lowercase());
            expectations.extend(section.under(kind).map(|(name, sql)| (action, name.to_owned(), sql.to_owned())));
        }
        let interval = options.duration("interval");
        let triggers = [
            ("RealTime", Trigger::RealTime(None)),
            ("ProcessingTime", Trigger::ProcessingTime(interval.unwrap_or(DEFAULT_PROCESSING_TIME))),
            ("AvailableNow", Trigger::AvailableNow),
            ("Once", Trigger::Once),
        ];
        let flow = Self {
            dead_letter: options.text("deadLetter"),
            trigger: options.choice("trigger", &triggers).unwrap_or_default(),
            interval,
            state_ttl: options.duration("stateTtl"),
            state_memory: options.size("stateMemory"),
            parallelism: options.number("parallelism"),
            on_bad_row: options.choice("onBadRow", &[("fail", OnBadRow::Fail), ("skip", OnBadRow::Skip)]),
            expectations,
        };
        let bare_number = section.value("stateMemory").and_then(|text| text.trim().parse::<f64>().ok());
        if let Some(number) = bare_number.filter(|number| (1.0..LEAST_BARE_BYTES).contains(number)) {
            let error = Error::invalid(format!("`stateMemory` would be only {number} bytes"));
            options.fail(error.with_help("give it a unit, as in `512 MB`").for_option("stateMemory"));
        }
        if flow.dead_letter.is_some() && flow.on_bad_row == Some(OnBadRow::Fail) {
            let error = Error::invalid("`onBadRow` is `fail`, but with a `deadLetter` no bad row stops the flow");
            options.fail(error.with_help("remove one of the two").for_option("onBadRow"));
        }
        flow
    }

    pub(super) fn apply_to(self, flow: &mut Flow) {
        flow.trigger(self.trigger).on_bad_row(self.on_bad_row.unwrap_or_default());
        // Batches that follow each other at once leave the timer of checkpoints at its default.
        if let Some(interval) = self.interval.filter(|_| self.trigger != Trigger::ProcessingTime(Duration::ZERO)) {
            flow.interval(interval);
        }
        if let Some(ttl) = self.state_ttl {
            flow.state_ttl(ttl);
        }
        if let Some(bytes) = self.state_memory {
            flow.state_memory(bytes.get());
        }
        if let Some(actors) = self.parallelism {
            flow.parallelism(actors.get());
        }
        if let Some(sink) = self.dead_letter {
            flow.dead_letter(sink);
        }
        for (action, name, condition) in self.expectations {
            flow.expect_or(action, &name, condition.as_str());
        }
    }
}
