//! A source's `watermark = { column, delay, idleTimeout, futureLimit }`.

use swiftwater_connectors::Options;
use swiftwater_engine::{Error, Result};

use crate::{Pipeline, Watermark};

const NAME: &str = "watermark";

/// Takes the watermark's options out of a source's.
pub(super) fn take(options: &mut Options) -> Options {
    let prefix = format!("{NAME}.");
    let names = options.reader().prefixed(&prefix).into_iter().map(|(name, _)| format!("{prefix}{name}"));
    names.chain([NAME.to_owned()]).filter_map(|name| options.remove(&name).map(|value| (name, value))).collect()
}

pub(super) fn declare(pipeline: &mut Pipeline, source: &str, options: &Options) -> Result<()> {
    if options.get(NAME).is_some() {
        let help = r#"write `watermark = { column = "ts", delay = "10 seconds" }`"#;
        return Err(Error::invalid("`watermark` must be a table").with_help(help).for_option(NAME));
    }
    let mut reader = options.reader();
    if options.reader().prefixed(NAME).is_empty() {
        return Ok(());
    }
    let column = reader.required("watermark.column");
    let mut watermark = Watermark::delay(reader.duration("watermark.delay").unwrap_or_default());
    if options.get("watermark.delay").is_none() {
        reader.required("watermark.delay");
    }
    if let Some(timeout) = reader.duration("watermark.idleTimeout") {
        watermark = watermark.idle_timeout(timeout);
    }
    if let Some(limit) = reader.duration("watermark.futureLimit") {
        watermark = watermark.future_limit(limit);
    }
    reader.finish()?;
    pipeline.change_view(source, |stream| stream.with_watermark(column, watermark)).map_err(|error| {
        let option = format!("{NAME}.{}", error.option().unwrap_or("column"));
        error.for_option(option)
    })
}
