//! What becomes of a value between the file and its connector: variables are expanded and paths anchored.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use swiftwater_engine::{Error, Result};

pub(super) static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\}|file:([^}]+)\})?").expect("the pattern is valid")
});

/// `${NAME}` or `${file:PATH}`.
#[derive(Clone, Copy)]
pub(crate) enum Reference<'a> {
    Variable(&'a str),
    File(&'a str),
}

impl<'a> Reference<'a> {
    fn of(found: &Captures<'a>) -> Option<Self> {
        let variable = found.get(1).map(|name| Self::Variable(name.as_str()));
        variable.or(found.get(2).map(|path| Self::File(path.as_str())))
    }

    /// What it stands for anywhere but in a connection.
    pub(crate) fn look_up(self) -> Result<String> {
        match self {
            Self::Variable(name) => crate::env(name)
                .map_err(|error| error.with_help(format!("set it with `export {name}=...`, or write the value here"))),
            Self::File(_) => Err(Error::invalid("only a named connection reads a value from a file")),
        }
    }
}

pub(crate) fn references(text: &str) -> impl Iterator<Item = Reference<'_>> {
    VARIABLE.captures_iter(text).filter_map(|found| Reference::of(&found))
}

/// Replaces each reference, once: the text that it stands for is never expanded. `$${` stands for `${`.
pub(crate) fn expand(text: &str, look_up: impl Fn(Reference) -> Result<String>) -> Result<String> {
    let mut errors = Vec::new();
    let expanded = VARIABLE.replace_all(text, |found: &Captures| {
        let value = match Reference::of(found) {
            Some(reference) => look_up(reference),
            None if &found[0] == "$${" => Ok("${".to_owned()),
            None => Err(Error::invalid("`${` is not followed by a variable's name and `}`")
                .with_help("write `${NAME}`, or `$${` for the two characters themselves")),
        };
        value.map_err(|error| errors.push(error)).unwrap_or_default()
    });
    Error::all(errors).map(|()| expanded.into_owned())
}

/// Makes a relative path start at `folder`. Other values, URLs among them, stay as they are.
pub(crate) fn anchor_path(key: &str, value: String, folder: &Path) -> String {
    let is_path = match key.to_ascii_lowercase().as_str() {
        "path" | "storage" | "checkpointlocation" | "sslcert" | "sslkey" => true,
        "protobufschema" | "credentialsfile" => true,
        "driver" => value.contains('/'),
        "avroschema" => !value.trim_start().starts_with('{'),
        "sslrootcert" => value != "system",
        "kafka.ssl.ca.location" => value != "probe",
        other => other.starts_with("kafka.") && other.ends_with(".location"),
    };
    if is_path && !value.is_empty() && !value.contains(":/") { folder.join(value).display().to_string() } else { value }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(text: &str) -> Result<String> {
        super::expand(text, |reference| match reference {
            Reference::Variable("A") => Ok("\"${B}".to_owned()),
            _ => Err(Error::invalid("it is not set")),
        })
    }

    #[test]
    fn a_variable_is_expanded_once_and_other_dollars_stay() {
        assert_eq!(expand("${A} $A $${A} $$ ^a$").as_deref(), Ok("\"${B} $A ${A} $$ ^a$"));
    }

    #[test]
    fn every_unset_or_unfinished_variable_is_an_error() {
        assert_eq!(expand("${B}:${A}:${C}:${A:-x}").unwrap_err().into_parts().len(), 3);
    }

    #[test]
    fn only_relative_paths_move() {
        for (key, value, expected) in [
            ("checkpointLocation", "state", "etc/state"),
            ("kafka.ssl.key.location", "key.pem", "etc/key.pem"),
            ("sslrootcert", "ca.pem", "etc/ca.pem"),
            ("sslrootcert", "system", "system"),
            ("path", "/data/a.csv", "/data/a.csv"),
            ("storage", "s3://bucket", "s3://bucket"),
            ("avroSchema", "order.avsc", "etc/order.avsc"),
            ("avroSchema", "{}", "{}"),
            ("driver", "lib/a.so", "etc/lib/a.so"),
            ("driver", "sqlite", "sqlite"),
            ("topic", "out", "out"),
        ] {
            assert_eq!(anchor_path(key, value.to_owned(), Path::new("etc")), expected);
        }
    }
}
