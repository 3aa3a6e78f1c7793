//! A progress bar with an estimate, for a flow that drains a backlog.

use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use swiftwater_engine::progress::Progress;

use super::progress::grouped;
use crate::stderr::Bars;

const TEMPLATE: &str = "{prefix}: [{wide_bar}] {percent}% | {msg}";

/// Shows, moves or takes away the flow's bar. Says whether there is one, and the backlog shrinks.
pub(super) fn draw(progress: &Progress) -> bool {
    let prints_rows_here = progress.sink.description == "console" && io::stdout().is_terminal();
    !prints_rows_here && Bars::with(|bars| update(bars, progress)).flatten().is_some()
}

pub(super) fn erase(flow: &str) {
    Bars::with(|bars| bars.remove(flow));
}

/// Gives the time that is left. The bar counts offsets.
fn update(bars: &mut Bars, progress: &Progress) -> Option<Duration> {
    let (lag, read, rate) = (progress.lag()?, progress.offsets_read(), progress.offsets_per_second());
    let (bar, gain_per_second) = match bars.get(&progress.name) {
        // Less than a second's work is left.
        Some(_) if lag as f64 <= rate => {
            bars.remove(&progress.name);
            return None;
        }
        // Rows go on arriving, so what counts is how fast the lag falls.
        Some(bar) => {
            let lag_before = bar.length()? - bar.position();
            (bar, lag_before.saturating_sub(lag) as f64 * 1e3 / progress.batch_duration)
        }
        // What waits between two micro-batches is no backlog, so it takes more than a period's work to make one.
        None if read > 0 && lag > read => (bars.add(&progress.name, new_bar(&progress.name)), rate),
        None => return None,
    };
    let left = Duration::try_from_secs_f64(lag as f64 / gain_per_second).ok();
    let estimate = left.map_or("not catching up".to_owned(), |left| format!("about {} left", HumanDuration(left)));
    let done = bar.position() + read;
    let rows = grouped(progress.processed_rows_per_second.round() as u64);
    bar.set_message(format!("lag {} | {rows} rows/s | {estimate}", grouped(lag)));
    bar.update(|state| {
        state.set_len(done.saturating_add(lag));
        state.set_pos(done);
    });
    bar.force_draw();
    left
}

fn new_bar(flow: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid").progress_chars("=> ");
    ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden()).with_style(style).with_prefix(flow.to_owned())
}
