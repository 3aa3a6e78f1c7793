//! Standard error, which logs, progress lines and progress bars share without tearing each other.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::{MultiProgress, ProgressBar};
use parking_lot::Mutex;
use swiftwater_engine::{Error, secrets};
use tracing_subscriber::EnvFilter;

/// The store of cold state returns every failure that matters, and logs needless ones as a flow clears it away.
const DEFAULT_FILTER: &str = "warn,lsm_tree=off";

/// The target of what the command line says whatever `RUST_LOG` holds.
const NOTES: &str = "swiftwater::notes";

static IS_JSON: AtomicBool = AtomicBool::new(false);
static BARS: LazyLock<Mutex<Bars>> = LazyLock::new(Mutex::default);

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Without this, a flow that waits for its database would do so in silence. A logger that is already set up stays.
pub fn start_logging(format: LogFormat) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(DEFAULT_FILTER));
    let filter = filter.add_directive(format!("{NOTES}=info").parse().expect("the directive is valid"));
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(|| AboveBars);
    // A failure to log would itself be reported with `eprintln!`, which panics once standard error is closed.
    let logger = logger.log_internal_errors(false);
    match format {
        LogFormat::Text => drop(logger.with_ansi(io::stderr().is_terminal()).try_init()),
        LogFormat::Json => IS_JSON.store(logger.json().flatten_event(true).try_init().is_ok(), Ordering::Relaxed),
    }
}

fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

/// Tells the user something that is no result, so that standard output holds nothing but rows.
pub fn note(text: impl Display) {
    if is_json() {
        return tracing::info!(target: NOTES, "{text}");
    }
    AboveBars.write_all(format!("{text}\n").as_bytes()).ok();
}

pub fn note_failure(error: &Error) {
    if is_json() { tracing::error!(target: NOTES, "{error}") } else { note(format!("error: {error}")) }
}

/// The progress bars at the foot of the terminal, by name.
#[derive(Default)]
pub struct Bars {
    area: MultiProgress,
    shown: BTreeMap<String, ProgressBar>,
}

impl Bars {
    /// Gives `None`, and does nothing, unless a person reads standard error. `change` must not log.
    pub fn with<T>(change: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let mut bars = BARS.lock();
        (!bars.area.is_hidden() && !is_json()).then(|| change(&mut bars))
    }

    pub fn get(&self, name: &str) -> Option<ProgressBar> {
        self.shown.get(name).cloned()
    }

    pub fn add(&mut self, name: &str, bar: ProgressBar) -> ProgressBar {
        self.shown.entry(name.to_owned()).or_insert_with(|| self.area.add(bar)).clone()
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(bar) = self.shown.remove(name) {
            bar.finish_and_clear();
            self.area.remove(&bar);
        }
    }
}

struct AboveBars;

impl Write for AboveBars {
    // `MultiProgress::suspend` would panic once the terminal has gone.
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let bars = BARS.lock();
        if !bars.shown.is_empty() {
            bars.area.clear()?;
        }
        io::stderr().write_all(secrets::mask(String::from_utf8_lossy(lines)).as_bytes())?;
        bars.shown.values().for_each(ProgressBar::force_draw);
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
