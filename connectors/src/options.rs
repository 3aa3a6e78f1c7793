//! String options with Spark's names, which ignore letter case.
//!
//! A connector reads the options that it knows through an [`OptionReader`]. Whatever is left over is unknown, and
//! every mistake is reported together.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use swiftwater_engine::time::parse_duration;
use swiftwater_engine::{Error, Result};

#[derive(Clone, Default)]
pub struct Options(Vec<(String, String)>);

impl Options {
    /// Replaces any earlier value of the option.
    pub fn set(&mut self, name: impl Into<String>, value: impl ToString) {
        let name = name.into();
        self.remove(&name);
        self.0.push((name, value.to_string()));
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn remove(&mut self, name: &str) -> Option<String> {
        let index = self.0.iter().position(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some(self.0.remove(index).1)
    }

    /// Names and values, in the order in which they were set.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn reader(&self) -> OptionReader {
        OptionReader { unread: self.clone(), known: Vec::new(), errors: Vec::new() }
    }
}

impl<N: Into<String>, V: ToString> FromIterator<(N, V)> for Options {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut options = Self::default();
        pairs.into_iter().for_each(|(name, value)| options.set(name, value));
        options
    }
}

/// Shows only names, since a value may be a secret.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}

/// Gives a connector's struct its `option` method, and what a pipeline needs to fill it from text.
///
/// `with_options!(Redis)` is for `struct Redis(Options)`. A struct with more fields names the one that holds the
/// options, as in `with_options!(Redis.options)`, and implements `From<Options>` itself.
#[macro_export]
macro_rules! with_options {
    ($connector:ident) => {
        $crate::with_options!($connector.0);

        impl From<$crate::Options> for $connector {
            fn from(options: $crate::Options) -> Self {
                Self(options)
            }
        }
    };
    ($connector:ident.$options:tt) => {
        impl $connector {
            /// Sets any option by its name in a pipeline file.
            pub fn option(mut self, name: impl Into<String>, value: impl ToString) -> Self {
                self.$options.set(name, value);
                self
            }
        }

        impl $crate::TakeOption for $connector {
            fn take_option(&mut self, name: &str) -> Option<String> {
                self.$options.remove(name)
            }
        }
    };
}

/// Each getter gives `None` for an option that is absent or wrong; [`OptionReader::finish`] reports the wrong ones.
pub struct OptionReader {
    unread: Options,
    known: Vec<&'static str>,
    errors: Vec<Error>,
}

impl OptionReader {
    pub fn text(&mut self, name: &'static str) -> Option<String> {
        self.known.push(name);
        self.unread.remove(name)
    }

    /// Gives an empty text for a missing option, which `finish` then reports.
    pub fn required(&mut self, name: &'static str) -> String {
        self.text(name).unwrap_or_else(|| {
            self.fail(Error::invalid(format!("option `{name}` is required")));
            String::new()
        })
    }

    pub fn parsed<T>(&mut self, name: &'static str, parse: impl FnOnce(&str) -> Result<T>) -> Option<T> {
        let parsed = parse(&self.text(name)?);
        parsed.map_err(|error| self.fail(blame(name)(error))).ok()
    }

    /// A whole number in the range of `T`; use a `NonZero` type for one that must be above 0.
    pub fn number<T: FromStr<Err = std::num::ParseIntError>>(&mut self, name: &'static str) -> Option<T> {
        self.parsed(name, |text| {
            text.trim().parse().map_err(|cause| Error::invalid(format!("`{text}` is not a usable number: {cause}")))
        })
    }

    pub fn flag(&mut self, name: &'static str) -> Option<bool> {
        self.choice(name, &[("true", true), ("false", false)])
    }

    pub fn duration(&mut self, name: &'static str) -> Option<Duration> {
        self.parsed(name, parse_duration)
    }

    /// A table's `refreshInterval`.
    pub fn refresh_interval(&mut self) -> Option<Duration> {
        let interval = self.duration("refreshInterval");
        if interval == Some(Duration::ZERO) {
            self.fail(Error::invalid("option `refreshInterval` must be above 0").for_option("refreshInterval"));
        }
        interval
    }

    /// A number of bytes above 0, which may have a unit.
    pub fn size(&mut self, name: &'static str) -> Option<std::num::NonZeroU64> {
        self.parsed(name, |text| {
            let bytes = text.trim().parse::<bytesize::ByteSize>().ok().and_then(|size| size.as_u64().try_into().ok());
            bytes.ok_or_else(|| Error::invalid(format!("`{text}` is not a size above 0, such as `64 MB`")))
        })
    }

    /// Comma-separated entries, trimmed, without the empty ones.
    pub fn list(&mut self, name: &'static str) -> Option<Vec<String>> {
        let text = self.text(name)?;
        Some(text.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(str::to_owned).collect())
    }

    pub fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Option<T> {
        self.parsed(name, |text| {
            let chosen = choices.iter().find(|(spelling, _)| spelling.eq_ignore_ascii_case(text.trim()));
            chosen.map(|&(_, value)| value).ok_or_else(|| {
                let spellings: Vec<_> = choices.iter().map(|(spelling, _)| format!("`{spelling}`")).collect();
                Error::invalid(format!("`{text}` is not one of {}", spellings.join(", ")))
            })
        })
    }

    /// Every unread option under `prefix`, named in lower case and without it.
    pub fn prefixed(&mut self, prefix: &str) -> Vec<(String, String)> {
        let matching = self.unread.0.extract_if(.., |(name, _)| name.to_ascii_lowercase().starts_with(prefix));
        matching.map(|(name, value)| (name[prefix.len()..].to_ascii_lowercase(), value)).collect()
    }

    /// Makes it a mistake to set `name`. The reason follows the option's name in the message.
    pub fn refuse(&mut self, name: &str, reason: &str) {
        if self.unread.remove(name).is_some() {
            self.fail(Error::invalid(format!("option `{name}` {reason}")).for_option(name));
        }
    }

    /// Records a mistake that the caller found.
    pub fn fail(&mut self, error: Error) {
        self.errors.push(error);
    }

    pub fn finish(self) -> Result<()> {
        let unknown = self.unread.0.iter().map(|(name, _)| {
            let error = Error::invalid(format!("unknown option `{name}`")).for_option(name);
            error.with_help(suggest(name, self.known.iter().copied()))
        });
        Error::all(unknown.chain(self.errors))
    }
}

/// Says which option an error is about.
pub(crate) fn blame(option: &str) -> impl Fn(Error) -> Error {
    move |error| error.context(format!("option `{option}`")).for_option(option)
}

/// For a value that is missing although [`OptionReader::finish`] found no mistake.
pub(crate) fn unreported() -> Error {
    Error::internal("a mistake in the options went unreported")
}

/// Help for a misspelled name: the nearest known one, or all of them when none is near.
pub fn suggest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let likeness = |name: &str| strsim::jaro_winkler(&wrong.to_lowercase(), &name.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 0.8 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("the choices are `{}`", known.join("`, `")),
        None => "there are none to choose from".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_ignore_case() {
        let mut reader = Options::from_iter([("STARTINGoffsets", "earliest")]).reader();
        assert_eq!(reader.text("startingOffsets").as_deref(), Some("earliest"));
        assert_eq!(reader.finish(), Ok(()));
    }

    #[test]
    fn every_mistake_is_reported_with_its_option() {
        let mut reader = Options::from_iter([("subscibe", "t"), ("maxPartitions", "two")]).reader();
        reader.text("subscribe");
        reader.number::<usize>("maxPartitions");
        let errors = reader.finish().unwrap_err().into_parts();
        let blamed: Vec<_> = errors.iter().map(|error| (error.option(), error.help())).collect();
        assert_eq!(blamed, [(Some("subscibe"), Some("did you mean `subscribe`?")), (Some("maxPartitions"), None)]);
    }
}
