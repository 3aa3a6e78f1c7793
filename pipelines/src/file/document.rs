//! A pipeline file as sections of text options, each of which remembers its place.

use std::ops::Range;
use std::path::Path;

use swiftwater_connectors::{Options, suggest};
use swiftwater_engine::{Error, Result};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::mistakes::{Mistakes, Place};
use super::sql_place::find_word;
use super::values::{Reference, anchor_path, expand};
use crate::registry::Guard;

const GROUPS: [&str; 8] =
    ["sources", "tables", "sinks", "flows", "jobs", "views", "streamingTables", "materializedViews"];

/// With more than this, the file is not TOML at all. Only the first on a line is counted.
const MAX_SYNTAX_ERRORS: usize = 10;

#[derive(Default)]
pub(super) struct Document {
    pub top: Section,
    pub sources: Vec<Section>,
    pub tables: Vec<Section>,
    pub sinks: Vec<Section>,
    pub flows: Vec<Section>,
    pub jobs: Vec<Section>,
    pub views: Vec<Section>,
    pub streaming_tables: Vec<Section>,
    pub materialized_views: Vec<Section>,
}

/// One `[group.name]`, or the top level.
#[derive(Default)]
pub(super) struct Section {
    pub name: String,
    name_span: Range<usize>,
    entries: Vec<Entry>,
}

#[derive(Clone)]
pub(super) struct Entry {
    /// With dots, whether the file has them inside quotes or between keys.
    pub key: String,
    pub value: String,
    /// Of the key's last part.
    pub key_span: Range<usize>,
    pub value_span: Range<usize>,
    /// Its mistake has been reported, so whatever else is said of it would be noise.
    faulty: bool,
}

impl Document {
    /// Gives `None` if the text is not TOML. `folder` is where relative paths start.
    pub(super) fn parse(text: &str, folder: &Path, guard: &Guard, mistakes: &mut Mistakes) -> Option<Self> {
        let (root, errors) = DeTable::parse_recoverable(text);
        let mut errors: Vec<_> =
            errors.iter().map(|error| (error.span().map_or(0, |span| span.start), error)).collect();
        errors.sort_by_key(|&(offset, _)| offset);
        errors.dedup_by(|later, earlier| text.get(earlier.0..later.0).is_some_and(|between| !between.contains('\n')));
        for &(offset, error) in errors.iter().take(MAX_SYNTAX_ERRORS) {
            mistakes.add(Place::Syntax(offset), Error::invalid(format!("this is not valid TOML: {}", error.message())));
        }
        errors.is_empty().then(|| Flattener { folder, guard, mistakes }.document(root.get_ref()))
    }
}

impl Section {
    fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.key.eq_ignore_ascii_case(key))
    }

    pub(super) fn value(&self, key: &str) -> Option<&str> {
        self.entry(key).map(|entry| entry.value.as_str())
    }

    /// The values of the keys `head.NAME`, by name as it is written.
    pub(super) fn under(&self, head: &str) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().filter_map(move |entry| {
            let (start, name) = entry.key.split_once('.')?;
            start.eq_ignore_ascii_case(head).then_some((name, entry.value.as_str()))
        })
    }

    /// Whether this flow's query names `input`.
    pub(super) fn reads(&self, input: &str) -> bool {
        self.value("sql").is_some_and(|sql| find_word(sql, input).is_some())
    }

    pub(super) fn options(&self) -> Options {
        self.entries.iter().map(|entry| (&entry.key, &entry.value)).collect()
    }

    /// Whether every value could be read.
    pub(super) fn is_sound(&self) -> bool {
        self.entries.iter().all(|entry| !entry.faulty)
    }

    /// Records each error at the option that it blames, or else at the section's heading.
    pub(super) fn report<T>(&self, outcome: Result<T>, mistakes: &mut Mistakes) -> Option<T> {
        let record = |error: Error| match error.option().and_then(|key| self.entry(key)) {
            Some(entry) if entry.faulty => {}
            Some(entry) => mistakes.add(Place::Entry(entry.clone()), error),
            None => mistakes.add(Place::Heading(self.name_span.clone()), error),
        };
        outcome.map_err(|errors| errors.into_parts().into_iter().for_each(record)).ok()
    }
}

struct Flattener<'a> {
    folder: &'a Path,
    guard: &'a Guard,
    mistakes: &'a mut Mistakes,
}

impl Flattener<'_> {
    fn document(&mut self, root: &DeTable) -> Document {
        let mut document = Document::default();
        for (key, value) in root {
            let sections = match (key.get_ref().as_ref(), value.get_ref().is_table()) {
                ("sources", _) => &mut document.sources,
                ("tables", _) => &mut document.tables,
                ("sinks", _) => &mut document.sinks,
                ("flows", _) => &mut document.flows,
                ("jobs", _) => &mut document.jobs,
                ("views", _) => &mut document.views,
                ("streamingTables", _) => &mut document.streaming_tables,
                ("materializedViews", _) => &mut document.materialized_views,
                (other, true) => {
                    let error = Error::invalid(format!("unknown section `{other}`")).with_help(suggest(other, GROUPS));
                    self.mistakes.add(Place::Heading(key.span()), error);
                    continue;
                }
                (other, false) => {
                    self.add(&mut document.top, other.to_owned(), key.span(), value);
                    continue;
                }
            };
            *sections = self.group(key.get_ref(), key.span(), value.get_ref());
        }
        document
    }

    fn group(&mut self, group: &str, span: Range<usize>, value: &DeValue) -> Vec<Section> {
        let Some(members) = value.as_table().filter(|members| members.values().all(|one| one.get_ref().is_table()))
        else {
            let error = Error::invalid(format!("each of the {group} needs a name"));
            self.mistakes.add(Place::Heading(span), error.with_help(format!("write `[{group}.NAME]`")));
            return Vec::new();
        };
        let section = |(name, options): (&Spanned<std::borrow::Cow<str>>, &Spanned<DeValue>)| {
            let mut section = Section { name: name.get_ref().to_string(), name_span: name.span(), entries: Vec::new() };
            for (key, value) in options.get_ref().as_table().into_iter().flatten() {
                self.add(&mut section, key.get_ref().to_string(), key.span(), value);
            }
            section
        };
        members.iter().map(section).collect()
    }

    fn add(&mut self, section: &mut Section, key: String, key_span: Range<usize>, value: &Spanned<DeValue>) {
        let text = match value.get_ref() {
            DeValue::Table(inner) if !inner.is_empty() => {
                return inner
                    .iter()
                    .for_each(|(last, value)| self.add(section, format!("{key}.{last}"), last.span(), value));
            }
            _ if section.entry(&key).is_some() => Err(Error::invalid("it is set twice")),
            DeValue::String(text) => self.text(&key, text),
            DeValue::Integer(number) => Ok(number.to_string()),
            DeValue::Float(number) => Ok(number.to_string()),
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            other => Err(Error::invalid(format!(
                "expected a string, a number or a boolean, but found a TOML {}",
                other.type_str()
            ))
            .with_help("put the value in quotes; a list is one string with commas, such as \"a, b\"")),
        };
        let mut entry = Entry { key, value: String::new(), key_span, value_span: value.span(), faulty: text.is_err() };
        match text {
            Ok(text) => entry.value = text,
            Err(errors) => errors.into_parts().into_iter().for_each(|error| {
                self.mistakes.add(Place::Entry(entry.clone()), error.context(format!("option `{}`", entry.key)));
            }),
        }
        section.entries.push(entry);
    }

    fn text(&self, key: &str, written: &str) -> Result<String> {
        let look_up = |reference: Reference| self.guard.check_reference(reference).and_then(|()| reference.look_up());
        let value = anchor_path(key, expand(written, look_up)?, self.folder);
        self.guard.check_value(key, &value).map(|()| value)
    }
}
