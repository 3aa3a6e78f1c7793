//! Runs as Markdown tables: one for each test, and for each of its rates and conditions.

use std::collections::BTreeMap;

use super::{Figures, Outcome, Verdict, median};
use crate::options::Test;

type Column = (&'static str, fn(&Figures) -> Option<f64>);

const COLUMNS: &[Column] = &[
    ("Thousand rows/s", |figures| Some(figures.rows_per_s? / 1000.0)),
    ("MB/s", |figures| figures.mb_per_s),
    ("Thousand upserts/s", |figures| Some(figures.upserts_per_s? / 1000.0)),
    ("p50 ms", |figures| figures.p50_ms),
    ("p99 ms", |figures| figures.p99_ms),
    ("p99.9 ms", |figures| figures.p999_ms),
    ("Max ms", |figures| figures.max_ms),
    ("Reported p50", |figures| figures.reported_p50_ms),
    ("Reported p99", |figures| figures.reported_p99_ms),
    ("ms a commit", |figures| figures.ms_a_commit),
    ("Recovery, s", |figures| figures.recovery_s),
    ("Resident MB, early", |figures| figures.resident_mb_by_tenth.get(1).copied()),
    ("Resident MB, late", |figures| figures.resident_mb_by_tenth.last().copied()),
    ("Stored MB, early", |figures| figures.stored_mb_by_tenth.get(1).copied()),
    ("Stored MB, late", |figures| figures.stored_mb_by_tenth.last().copied()),
    ("CPU, % of a core", |figures| figures.percent_of_a_core),
    ("MB after 1 s", |figures| figures.mb_after_1_s),
    ("MB after 5 s", |figures| figures.mb_after_5_s),
    ("MB after 15 s", |figures| figures.mb_after_15_s),
    ("CPU µs a row", |figures| figures.cpu_us_per_row),
    ("Peak MB", |figures| figures.peak_mb),
    ("First row, s", |figures| figures.first_row_s),
];

/// Each cell is the median of the right runs, with their range.
pub fn table(outcomes: &[Outcome]) -> String {
    let mut sections = BTreeMap::<_, Vec<_>>::new();
    for outcome in outcomes {
        sections.entry((outcome.test, outcome.rate(), outcome.title())).or_default().push(outcome);
    }
    sections.into_iter().map(|((.., title), outcomes)| section(&title, &outcomes)).collect()
}

/// One run's figures, for the log.
pub fn line(figures: &Figures) -> String {
    let cells = COLUMNS.iter().filter_map(|(name, figure)| Some(format!("{name} {}", number(figure(figures)?))));
    cells.collect::<Vec<_>>().join("; ")
}

fn section(title: &str, outcomes: &[&Outcome]) -> String {
    let is_used = |(_, figure): &&Column| outcomes.iter().any(|outcome| figure(&outcome.figures).is_some());
    let columns: Vec<_> = COLUMNS.iter().filter(is_used).collect();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &outcome in outcomes {
        let ours_first = !outcome.engine.starts_with("swiftwater");
        groups.entry((&outcome.workload, ours_first, &outcome.engine, outcome.load)).or_default().push(outcome);
    }

    let names = ["Workload", "Engine"].into_iter().chain(columns.iter().map(|(name, _)| *name)).chain(["Runs"]);
    let mut rows = vec![names.map(String::from).collect::<Vec<_>>()];
    for ((workload, _, engine, load), runs) in groups {
        let right = || runs.iter().filter(|run| run.verdict == Verdict::Right);
        let cells = columns.iter().map(|(_, figure)| summary(right().filter_map(|run| figure(&run.figures)).collect()));
        let is_backlog = runs[0].rate().is_none() && runs[0].test != Test::Steady;
        let size = if is_backlog { format!(" ({load} rows)") } else { String::new() };
        rows.push([workload.clone(), engine.clone()].into_iter().chain(cells).chain([tally(&runs) + &size]).collect());
    }
    format!("\n### {title}\n\n{}", markdown(rows))
}

pub fn summary(mut values: Vec<f64>) -> String {
    values.sort_by(f64::total_cmp);
    let middle = median(values.clone()).map(number).unwrap_or_default();
    match values[..] {
        [least, .., most] => format!("{middle} ({}-{})", number(least), number(most)),
        _ => middle,
    }
}

fn tally(runs: &[&Outcome]) -> String {
    let mut counts = BTreeMap::<_, u32>::new();
    for run in runs {
        let word = match run.verdict {
            Verdict::Right => "right",
            Verdict::FellBehind => "fell behind",
            Verdict::Failed(_) => "FAILED",
        };
        *counts.entry(word).or_default() += 1;
    }
    counts.iter().rev().map(|(word, count)| format!("{count} {word}")).collect::<Vec<_>>().join(", ")
}

/// Three digits, which is more than the noise allows.
fn number(value: f64) -> String {
    let decimals = usize::from(value < 10.0) + usize::from(value < 100.0);
    format!("{value:.decimals$}")
}

pub fn markdown(mut rows: Vec<Vec<String>>) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let line = |row: &Vec<String>| -> String {
        row.iter().zip(&widths).map(|(cell, &width)| format!("| {cell:width$} ")).chain(["|\n".into()]).collect()
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{append, load};

    #[test]
    fn a_results_file_gives_the_median_and_range_of_its_right_runs() {
        let folder = swiftwater_tests::Folder::new("results");
        let file = folder.path().join("results.jsonl");
        let wrong = Verdict::Failed("wrote a row twice".into());
        for (p50, verdict) in [(9.0, Verdict::Right), (1.0, Verdict::Right), (0.1, wrong), (2.0, Verdict::Right)] {
            let figures = Figures { p50_ms: Some(p50), ..Figures::default() };
            let (workload, engine) = ("copy".into(), "flink".into());
            append(
                &file,
                &Outcome { test: Test::Latency, conditions: vec![], workload, engine, load: 500, figures, verdict },
            )
            .unwrap();
        }
        let expected = "
### Latency at 500 rows/s

| Workload | Engine | p50 ms           | Runs              |
| -------- | ------ | ---------------- | ----------------- |
| copy     | flink  | 2.00 (1.00-9.00) | 3 right, 1 FAILED |
";
        assert_eq!(table(&load(&file).unwrap()), expected);
    }
}
