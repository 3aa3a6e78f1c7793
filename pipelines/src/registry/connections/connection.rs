//! One connection, and how its options join a pipeline's.

use std::path::PathBuf;

use swiftwater_connectors::Options;
use swiftwater_engine::{Error, Result, secrets};

use super::file::ALLOW_LIST;
use super::{OPTION, rules};
use crate::file::{Reference, anchor_path, expand, read_small_file, references};

pub(crate) struct Connection {
    pub(super) name: String,
    /// At least one.
    pub(super) formats: Vec<String>,
    /// Replaces the usual list of what a pipeline may set.
    pub(super) allowed: Option<Vec<String>>,
    /// Before secrets are fetched, which happens only for a connection that is used.
    pub(super) written: Options,
    pub(super) folder: PathBuf,
}

impl Connection {
    /// The format that a pipeline asks for, if this connection serves it. Databricks calls every database `jdbc`.
    pub(crate) fn format(&self, asked: Option<String>) -> Result<String> {
        match asked.filter(|asked| !asked.eq_ignore_ascii_case("jdbc")) {
            None => Ok(self.formats[0].clone()),
            Some(asked) if self.formats.iter().any(|format| format.eq_ignore_ascii_case(&asked)) => Ok(asked),
            Some(asked) => {
                let (name, formats) = (&self.name, self.formats.join("` and `"));
                Err(Error::invalid(format!("connection `{name}` is for `{formats}`, not `{asked}`"))
                    .for_option("format"))
            }
        }
    }

    /// Adds its own options to a pipeline's. `of_format` are those that the format allows beyond the usual ones.
    pub(crate) fn complete(&self, mut options: Options, of_format: &[&str]) -> Result<Options> {
        Error::all(options.iter().filter_map(|(name, value)| self.refusal(name, value, of_format)))?;
        for (name, written) in self.written.iter() {
            let value =
                self.resolve(name, written).map_err(|error| self.own(error.context(format!("option `{name}`"))));
            options.set(name, value?);
        }
        Ok(options)
    }

    fn refusal(&self, name: &str, value: &str, of_format: &[&str]) -> Option<Error> {
        let is_allowed = match &self.allowed {
            Some(allowed) => rules::lists(allowed, name),
            None => rules::lists(rules::USUAL, name) || rules::lists(of_format, name),
        };
        let help = match rules::leaves_the_server(name, value) {
            _ if rules::steers(name) => rules::WHY_NOT.to_owned(),
            _ if self.written.get(name).is_some() => "the connection sets it".to_owned(),
            _ if !is_allowed => format!("set it in the connection, or add it to the connection's `{ALLOW_LIST}`"),
            reason => reason?.to_owned(),
        };
        let error = Error::invalid(format!("option `{name}` cannot go with connection `{}`", self.name));
        Some(error.with_help(help).for_option(name))
    }

    fn resolve(&self, name: &str, written: &str) -> Result<String> {
        let value = expand(written, |reference| {
            let value = match reference {
                Reference::Variable(variable) => crate::env(variable)?,
                Reference::File(file) => {
                    read_small_file(&self.folder.join(file), "a secret")?.trim_end_matches('\n').to_owned()
                }
            };
            if !rules::is_plain(name) {
                secrets::hide(&value);
            }
            Ok(value)
        })?;
        rules::secrets_in(name, &value).for_each(secrets::hide);
        Ok(anchor_path(name, value, &self.folder))
    }

    /// Where its secrets come from.
    pub(super) fn references(&self) -> impl Iterator<Item = Reference<'_>> {
        self.written.iter().filter(|(name, _)| !rules::is_plain(name)).flat_map(|(_, written)| references(written))
    }

    /// The files that a client opens for itself, such as a TLS key.
    pub(super) fn key_files(&self) -> impl Iterator<Item = &str> {
        self.written.iter().filter(|(name, _)| rules::is_secret(name)).map(|(_, written)| written)
    }

    /// Puts its name on those of a connector's errors that are about its options.
    pub(crate) fn claim(&self, errors: Error) -> Error {
        let is_own = |error: &Error| error.option().is_some_and(|option| self.written.get(option).is_some());
        let errors = errors.into_parts().into_iter().map(|error| if is_own(&error) { self.own(error) } else { error });
        Error::all(errors).expect_err("an error has at least one part")
    }

    fn own(&self, error: Error) -> Error {
        let parts = error.context(format!("connection `{}`", self.name)).into_parts();
        Error::all(parts.into_iter().map(|part| part.for_option(OPTION))).expect_err("an error has at least one part")
    }
}
