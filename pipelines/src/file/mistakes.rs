//! Gathers a file's mistakes, and shows each beside its line.
//!
//! No list of secret options could be complete, since a misspelt `pasword` holds one too. So an excerpt is a single
//! line with no comment, and its value is hidden unless known to be harmless.

use std::io::IsTerminal;
use std::ops::Range;
use std::sync::LazyLock;

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, MietteError, MietteSpanContents, Report,
    SourceCode, SourceSpan, SpanContents,
};
use regex::Regex;
use swiftwater_engine::{Error, Result};
use toml::de::DeTable;

use super::document::Entry;
use super::sql_place::{POSITION, locate};
use super::values::VARIABLE;

const HIDDEN: &str = "…";

static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"://\S*@").expect("the pattern is valid"));

pub(super) enum Place {
    Syntax(usize),
    /// A section's name. The top level has an empty one.
    Heading(Range<usize>),
    Entry(Entry),
}

pub(super) struct Mistakes {
    file: String,
    text: String,
    found: Vec<(Option<Excerpt>, Error)>,
}

/// What is shown of a line.
struct Excerpt {
    file: String,
    /// Counted from 0.
    line: usize,
    text: String,
    marked: Range<usize>,
}

impl Mistakes {
    pub(super) fn new(file: String, text: String) -> Self {
        Self { file, text, found: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub(super) fn add(&mut self, place: Place, error: Error) {
        let excerpt = match place {
            Place::Heading(name) if name.is_empty() => None,
            Place::Heading(name) => Some(self.excerpt(name.clone(), "", leading_key(&self.text[name.end..]))),
            Place::Entry(entry) => Some(self.entry_excerpt(&entry, &error)),
            Place::Syntax(offset) => Some(self.syntax_excerpt(offset)),
        };
        let line = |excerpt: &Option<Excerpt>| excerpt.as_ref().map(|excerpt| excerpt.line);
        if !self.found.iter().any(|(known, same)| line(known) == line(&excerpt) && *same == error) {
            self.found.insert(self.found.partition_point(|(known, _)| line(known) <= line(&excerpt)), (excerpt, error));
        }
    }

    /// One error that shows them all, in the order of their lines.
    pub(super) fn into_error(self) -> Error {
        let count =
            if self.found.len() == 1 { "1 problem".to_owned() } else { format!("{} problems", self.found.len()) };
        let mut shown = format!("{} has {count}\n", self.file);
        let theme =
            if std::io::stderr().is_terminal() { GraphicalTheme::default() } else { GraphicalTheme::unicode_nocolor() };
        let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
        for (excerpt, error) in self.found {
            let mut diagnostic = MietteDiagnostic::new(POSITION.replace(error.message(), ""));
            diagnostic.help = error.help().map(str::to_owned);
            let report = match excerpt {
                Some(excerpt) => Report::new(diagnostic.with_label(LabeledSpan::underline(excerpt.marked.clone())))
                    .with_source_code(excerpt),
                None => Report::new(diagnostic),
            };
            shown.push('\n');
            handler.render_report(&mut shown, &*report).expect("a mark lies within its excerpt");
        }
        Error::invalid(URL_PASSWORD.replace_all(shown.trim_end(), format!("://{HIDDEN}@")))
    }

    fn entry_excerpt(&self, entry: &Entry, error: &Error) -> Excerpt {
        let written = &self.text[entry.value_span.clone()];
        if entry.key.eq_ignore_ascii_case("sql")
            && let Some(word) = locate(error.message(), written)
        {
            let (before, after) = (&written[..word.start], &written[word.end..]);
            let word = entry.value_span.start + word.start..entry.value_span.start + word.end;
            return self.excerpt(word, before.rsplit('\n').next().unwrap_or_default(), first_line(after));
        }
        let harmless = ["sql", "schema"].iter().any(|key| entry.key.eq_ignore_ascii_case(key))
            || VARIABLE.replace_all(written, "").trim_matches(['"', '\'']).is_empty()
            || error.message().contains(&format!("`{}`", written.trim_matches(['"', '\''])));
        self.excerpt(entry.key_span.clone(), "", &format!(" = {}", if harmless { first_line(written) } else { HIDDEN }))
    }

    /// Shows a key or a heading, but only after sound TOML: within a string, the same text may be part of a secret.
    fn syntax_excerpt(&self, offset: usize) -> Excerpt {
        let line = self.line_around(offset);
        let text = &self.text[line.clone()];
        let (key, is_key) = (leading_key(text), DeTable::parse(&self.text[..line.start]).is_ok());
        let shown = match text[key.len()..].chars().next() {
            Some('=') if is_key => format!("{key}= {HIDDEN}"),
            _ if is_key && key.starts_with('[') => key.to_owned(),
            _ => HIDDEN.to_owned(),
        };
        Excerpt { marked: 0..shown.len(), text: shown, ..self.excerpt(line.start..line.start, "", "") }
    }

    /// The `marked` text between what may be shown `before` and `after` it. Keys may always be shown.
    fn excerpt(&self, marked: Range<usize>, before: &str, after: &str) -> Excerpt {
        let start = self.line_around(marked.start).start;
        let lead = &self.text[start..marked.start - before.len()];
        let lead = if lead[leading_key(lead).len()..].trim_end_matches(['=', ' ']).is_empty() { lead } else { "… " };
        let (head, word) = (format!("{lead}{before}"), first_line(&self.text[marked]));
        Excerpt {
            file: self.file.clone(),
            line: self.text[..start].matches('\n').count(),
            marked: head.len()..head.len() + word.len(),
            text: format!("{head}{word}{after}"),
        }
    }

    fn line_around(&self, offset: usize) -> Range<usize> {
        let start = self.text[..self.text.floor_char_boundary(offset)].rfind('\n').map_or(0, |end| end + 1);
        start..start + first_line(&self.text[start..]).len()
    }
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

/// As much of the start of `text` as could be a key or a heading.
fn leading_key(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && !"_-.\"'[] \t".contains(c)).next().unwrap_or_default()
}

impl SourceCode for Excerpt {
    fn read_span<'a>(
        &'a self,
        _: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let (bytes, column) = (self.text.as_bytes(), self.text[..self.marked.start].chars().count());
        Ok(Box::new(MietteSpanContents::new_named(
            self.file.clone(),
            bytes,
            (0..bytes.len()).into(),
            self.line,
            column,
            1,
        )))
    }
}
