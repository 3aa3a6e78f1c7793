//! `preview`: prints a flow's first rows, and writes nowhere.

use std::num::NonZeroUsize;
use std::time::Duration;

use swiftwater_engine::time::parse_duration;
use swiftwater_engine::{Error, Result};

use super::progress::grouped;
use super::rows::{print_json, print_table};
use super::terminal::{harmless, note};
use crate::{Pipeline, Preview, PreviewOptions};

#[derive(clap::Args)]
pub(super) struct PreviewFlags {
    /// The flow to show, if there are several
    #[arg(long, value_name = "NAME")]
    flow: Option<String>,
    /// How many rows to show [default: 10]
    #[arg(long, value_name = "N")]
    rows: Option<NonZeroUsize>,
    /// The longest time to read for [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Write one line of JSON for each row
    #[arg(long)]
    json: bool,
}

impl PreviewFlags {
    pub(super) fn choose_flow(&self, pipeline: &Pipeline) -> Result<String> {
        match (&self.flow, &pipeline.flow_names().collect::<Vec<_>>()[..]) {
            (Some(chosen), _) => Ok(chosen.clone()),
            (None, []) => Err(Error::invalid(format!("pipeline `{}` has no flows", pipeline.name()))),
            (None, [only]) => Ok(only.to_string()),
            (None, all) => Err(Error::invalid("there are several flows")
                .with_help(format!("choose one with `--flow`: `{}`", all.join("`, `")))),
        }
    }

    pub(super) fn options(&self) -> PreviewOptions {
        let PreviewOptions { rows, timeout } = PreviewOptions::default();
        PreviewOptions { rows: self.rows.map_or(rows, usize::from), timeout: self.timeout.unwrap_or(timeout) }
    }

    pub(super) fn show(&self, preview: Preview) -> Result<()> {
        let Preview { schema, rows, bad_rows, bad_row_count, shortfall } = preview;
        if self.json {
            print_json(&rows)?;
        } else {
            print_table(schema, rows)?;
        }
        bad_rows.iter().for_each(|row| note(harmless(row)));
        let unshown = bad_row_count - bad_rows.len() as u64;
        if unshown > 0 {
            note(format!("more bad rows: {}", grouped(unshown)));
        }
        shortfall.into_iter().for_each(note);
        Ok(())
    }
}
