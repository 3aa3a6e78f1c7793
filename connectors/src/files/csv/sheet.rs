//! One CSV file, split into a header and records that remember their place. A long one is held a piece at a time.

use std::fmt::Display;
use std::path::Path;

use csv::{ReaderBuilder, StringRecord};
use swiftwater_engine::{Error, Result};

use crate::formats::csv::{Dialect, character};
use crate::formats::text::{Lines, line_breaks, read_lines, unreadable};
use crate::{OptionReader, suggest};

/// Put on a line after the text, which holds no NUL. Only a quote that is never closed can swallow it.
const END_MARK: &str = "\0";

/// How a file's lines are laid out, beyond the dialect of each.
pub(super) struct Layout {
    pub dialect: Dialect,
    header: bool,
    comment: Option<u8>,
    skip_rows: usize,
}

impl Layout {
    pub(super) fn read(options: &mut OptionReader) -> Self {
        Self {
            dialect: Dialect::read(options),
            header: options.flag("header").unwrap_or(true),
            comment: options.parsed("comment", character),
            skip_rows: options.number("skipRows").unwrap_or(0),
        }
    }

    /// A header with no comma and one kind of other separator leaves no doubt. Values could hold any of them.
    fn separator_of_header(&self, text: &str) -> Option<u8> {
        let is_row = |line: &&str| !line.trim().is_empty() && line.bytes().next() != self.comment;
        let header = text.split(['\r', '\n']).filter(is_row).nth(self.skip_rows).filter(|_| self.header)?;
        let unquoted = || header.split(char::from(self.dialect.quote)).step_by(2).flat_map(str::bytes);
        let mut found = b",;\t|".iter().filter(|&&separator| unquoted().any(|byte| byte == separator));
        found.next().copied().filter(|_| found.next().is_none())
    }

    fn split(&self, text: &str, separator: u8) -> csv::Result<Vec<Record>> {
        let mut reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(separator)
            .quote(self.dialect.quote)
            .escape(self.dialect.escape)
            .comment(self.comment)
            .from_reader(text.as_bytes());
        let (mut records, mut cells) = (Vec::new(), StringRecord::new());
        while reader.read_record(&mut cells)? {
            let start = cells.position().map_or(0, |position| position.byte() as usize);
            records.push(Record { cells: cells.clone(), span: start..reader.position().byte() as usize });
        }
        Ok(records)
    }

    /// `None` is null.
    pub(super) fn cell<'r>(&self, record: &'r Record, index: usize) -> Option<&'r str> {
        self.dialect.value(record.cells.get(index)?)
    }
}

pub(super) struct Record {
    cells: StringRecord,
    /// Where it lies in the text.
    span: std::ops::Range<usize>,
}

impl Record {
    /// Spreadsheets pad rows with empty cells, which do not count.
    fn width(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
    }
}

pub(super) struct Sheet<'a> {
    path: &'a Path,
    /// Known once the first piece is taken.
    separator: Option<u8>,
    header: Option<Record>,
    header_line: usize,
    /// The present piece, the number of lines before it, and its records.
    text: String,
    lines_before: usize,
    pub records: Vec<Record>,
}

impl<'a> Sheet<'a> {
    fn new(path: &'a Path) -> Self {
        let (text, records) = Default::default();
        Self { path, separator: None, header: None, header_line: 0, text, lines_before: 0, records }
    }

    /// Shows `take` the first piece, and each later one that has records.
    pub(super) fn read(path: &'a Path, layout: &Layout, mut take: impl FnMut(&Self) -> Result<()>) -> Result<()> {
        let mut sheet = Self::new(path);
        read_lines(path, |lines| {
            let is_first = sheet.separator.is_none();
            let Some(used) = sheet.advance(lines, layout)? else { return Ok(0) };
            if is_first || !sheet.records.is_empty() {
                take(&sheet)?;
            }
            Ok(used)
        })
    }

    /// `text` holds no NUL.
    pub(super) fn parse(path: &'a Path, text: &str, layout: &Layout) -> Result<Self> {
        let mut sheet = Self::new(path);
        sheet.advance(Lines { text, before: 0, are_last: true }, layout).map(|_| sheet)
    }

    /// Gives the length of the whole records in `lines`, or `None` if they are too few to start with.
    fn advance(&mut self, lines: Lines, layout: &Layout) -> Result<Option<usize>> {
        (self.text, self.lines_before) = (format!("{}\n{END_MARK}", lines.text), lines.before);
        let (dialect, is_first) = (&layout.dialect, self.separator.is_none());
        let separator = self.separator.or(dialect.separator).or_else(|| layout.separator_of_header(&self.text));
        let separator = separator.unwrap_or(b',');
        self.records = layout.split(&self.text, separator).map_err(|cause| unreadable(self.path, cause))?;
        let used = match self.records.pop().filter(|last| last.cells != [END_MARK][..]) {
            Some(open) if lines.are_last => return Err(self.error_at(&open, "a quote is never closed")),
            // Its span may start in the middle of a CRLF.
            Some(open) => open.span.start + usize::from(lines.text[open.span.start..].starts_with('\n')),
            None => lines.text.len(),
        };
        self.records.retain(|record| record.width() > 0);
        if is_first {
            if self.records.len() <= layout.skip_rows && !lines.are_last {
                return Ok(None);
            }
            self.separator = Some(separator);
            self.records.drain(..layout.skip_rows.min(self.records.len()));
            self.check_separator(dialect)?;
        }
        self.check_quotes(dialect)?;
        if is_first && layout.header {
            let header =
                self.records.first().ok_or_else(|| unreadable(self.path, "it is empty, with not even a header"));
            self.header_line = self.line_of(header?);
            self.header = Some(self.records.remove(0));
        }
        Ok(Some(used))
    }

    /// This and the next refuse spellings that would otherwise be read without complaint, and wrongly.
    fn check_separator(&self, dialect: &Dialect) -> Result<()> {
        if let Some(first) = self.records.first().filter(|first| dialect.separator.is_none() && first.cells.len() == 1)
            && let Some(other) = first.cells[0].matches([';', '\t', '|']).next()
        {
            let error = self.error_at(first, format!("columns seem to be separated by {other:?}, not by commas"));
            return Err(error.with_help(format!("set `sep = {other:?}`")));
        }
        Ok(())
    }

    fn check_quotes(&self, dialect: &Dialect) -> Result<()> {
        match self.records.iter().find(|row| row.cells.iter().any(|cell| dialect.is_quoted_late(cell))) {
            Some(row) => Err(self.error_at(row, "a space comes before an opening quote").with_help(
                "remove the space, or set `ignoreLeadingWhiteSpace = false` to keep both as part of the value",
            )),
            None => Ok(()),
        }
    }

    /// A column with no name gets Spark's: `_c0`, `_c1` and so on.
    pub(super) fn column_names(&self) -> Result<Vec<String>> {
        let width = self.header.as_ref().map(Record::width).or_else(|| self.records.iter().map(Record::width).max());
        let width = width.ok_or_else(|| unreadable(self.path, "it is empty").with_help("set `schema`"))?;
        let name = |index| {
            let given = self.header.as_ref().map(|header| header.cells[index].trim());
            given.filter(|name: &&str| !name.is_empty()).map_or_else(|| format!("_c{index}"), str::to_owned)
        };
        Ok((0..width).map(name).collect())
    }

    /// Finds a column by its name, in another letter case if need be; with no header, by its `position`.
    pub(super) fn column_index(&self, name: &str, position: usize) -> Result<usize> {
        if self.header.is_none() {
            return Ok(position);
        }
        let names = self.column_names()?;
        let mut found: Vec<_> =
            (0..names.len()).filter(|&at| names[at].to_lowercase() == name.to_lowercase()).collect();
        if found.iter().any(|&at| names[at] == name) {
            found.retain(|&at| names[at] == name);
        }
        match found[..] {
            [index] => Ok(index),
            [] => {
                Err(self.error_in(self.header_line, format!("the header has no column `{name}`")).with_help(format!(
                    "{} (the first row is the header, unless `header = false` or `skipRows` passes over a title)",
                    suggest(name, names.iter().map(String::as_str))
                )))
            }
            _ => Err(self.error_in(self.header_line, format!("the header names `{name}` twice"))),
        }
    }

    /// Every record must be as wide as the header, or with no header as the schema.
    pub(super) fn check_widths(&self, records: &[Record], schema_width: usize) -> Result<()> {
        let (width, judge) = self.header.as_ref().map_or((schema_width, "schema"), |header| (header.width(), "header"));
        match records.iter().find(|record| record.cells.len() < width || record.width() > width) {
            Some(record) => Err(self
                .error_at(record, format!("the row has {} columns, but the {judge} has {width}", record.cells.len()))
                .with_help("put a value that holds the separator in quotes, pass over a title with `skipRows`, and remove any footer")),
            None => Ok(()),
        }
    }

    pub(super) fn text_of(&self, record: &Record) -> &str {
        self.text[record.span.clone()].trim_matches(['\r', '\n'])
    }

    pub(super) fn error_at(&self, record: &Record, problem: impl Display) -> Error {
        self.error_in(self.line_of(record), problem)
    }

    fn error_in(&self, line: usize, problem: impl Display) -> Error {
        Error::invalid(format!("{}, line {line}: {problem}", self.path.display()))
    }

    fn line_of(&self, record: &Record) -> usize {
        let last_line = line_breaks(self.text[..record.span.end].trim_end_matches(['\r', '\n'])) + 1;
        self.lines_before + last_line - record.cells.iter().map(line_breaks).sum::<usize>()
    }
}
