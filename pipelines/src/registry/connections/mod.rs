//! Named connections: addresses and secrets in a file of their own, which pipelines use and do not see.
//!
//! `file` reads them, a `connection` joins its options to a pipeline's under the `rules`, and the `guard` keeps a
//! pipeline file from fetching the secrets for itself.

mod connection;
mod file;
mod guard;
mod rules;

use std::path::PathBuf;

pub(super) use connection::Connection;
pub(crate) use guard::Guard;
use swiftwater_connectors::{Options, suggest};
use swiftwater_engine::{Error, Result};

pub(super) const OPTION: &str = "connection";
const DATABRICKS_OPTION: &str = "databricks.connection";
const VARIABLE: &str = "SWIFTWATER_CONNECTIONS";

#[derive(Default)]
pub(crate) struct Connections {
    file: Option<PathBuf>,
    all: Vec<Connection>,
    pub guard: Guard,
}

impl Connections {
    /// A file that is named must exist. The one in the user's settings need not.
    pub(super) fn find(named: Option<PathBuf>) -> Result<Self> {
        let from_variable = || std::env::var_os(VARIABLE).filter(|file| !file.is_empty()).map(PathBuf::from);
        let Some(file) = named.or_else(from_variable).or_else(|| usual_file().filter(|file| file.exists())) else {
            return Ok(Self::default());
        };
        let all = file::read(&file)?;
        Ok(Self { guard: Guard::new(&file, &all), file: Some(file), all })
    }

    pub(super) fn get(&self, name: &str) -> Result<&Connection> {
        self.all.iter().find(|connection| connection.name == name).ok_or_else(|| {
            let help = match &self.file {
                Some(file) => format!("in {}, {}", file.display(), suggest(name, self.all.iter().map(|it| &*it.name))),
                None => {
                    let usual = usual_file().map(|file| format!(", or write {}", file.display())).unwrap_or_default();
                    format!("name a file of connections with `--connections` or `{VARIABLE}`{usual}")
                }
            };
            Error::invalid(format!("there is no connection named `{name}`")).with_help(help).for_option(OPTION)
        })
    }
}

fn usual_file() -> Option<PathBuf> {
    Some(dirs::config_dir()?.join("swiftwater/connections.toml"))
}

/// Takes the connection's name out of a pipeline's options.
pub(super) fn take_name(options: &mut Options) -> Result<Option<String>> {
    match [OPTION, DATABRICKS_OPTION].map(|option| options.remove(option)) {
        [Some(_), Some(_)] => {
            Err(Error::invalid(format!("`{OPTION}` and `{DATABRICKS_OPTION}` are one option; set it once"))
                .for_option(OPTION))
        }
        [ours, theirs] => Ok(ours.or(theirs).map(|name| name.trim().to_owned())),
    }
}
