//! The results as Markdown.

use super::engines::Engine;
use super::query::Query;
use crate::report::{markdown, summary};

/// One query's runs on one engine.
#[derive(Default)]
pub struct Runs {
    pub events_per_s: Vec<f64>,
    pub cpu_us_per_event: Vec<f64>,
    /// The messages that the whole backlog gave.
    pub messages: Vec<f64>,
    /// A failed query shows no figures.
    pub failed: bool,
}

/// `runs` has an entry for each engine.
pub struct Line {
    pub query: Query,
    pub runs: Vec<Runs>,
}

pub fn table(events: u64, engines: &[Engine], lines: &[Line], refused: &[Query]) -> String {
    let names = ["Query", "Engine", "Thousand events/s", "CPU µs an event", "Thousand rows written", "Result"];
    let mut rows = vec![names.map(String::from).to_vec()];
    for Line { query, runs } in lines {
        for (engine, runs) in engines.iter().zip(runs) {
            let cell = |values: &[f64], unit: f64| {
                if runs.failed { String::new() } else { summary(values.iter().map(|value| value / unit).collect()) }
            };
            let result = match runs {
                Runs { failed: true, .. } => "FAILED",
                _ if runs.events_per_s.is_empty() => "right, not timed",
                _ => "right",
            };
            rows.push(vec![
                format!("{} {}", query.name, query.title),
                format!("{engine:?}"),
                cell(&runs.events_per_s, 1000.0),
                cell(&runs.cpu_us_per_event, 1.0),
                cell(&runs.messages, 1000.0),
                result.into(),
            ]);
        }
    }
    let departures = lines.iter().map(|line| (&line.query, &line.query.departure));
    format!("\n### Nexmark, {events} events\n\n{}", markdown(rows))
        + &notes("Departures from Nexmark", departures)
        + &notes("Swiftwater cannot run", refused.iter().map(|query| (query, &query.refused)))
}

fn notes<'a>(heading: &str, notes: impl Iterator<Item = (&'a Query, &'a Option<String>)>) -> String {
    let item = |(query, note): (&Query, &Option<String>)| {
        Some(format!("- {} {}: {}.\n", query.name, query.title, note.as_ref()?))
    };
    let items: String = notes.filter_map(item).collect();
    if items.is_empty() { items } else { format!("\n{heading}:\n\n{items}") }
}
