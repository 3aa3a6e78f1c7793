//! Text files as editors and spreadsheets save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use swiftwater_engine::{Error, Result};

const PIECE_BYTES: usize = 1 << 20;

/// Reads UTF-8, or UTF-16 that starts with a byte order mark. The text has neither that mark nor any NUL.
pub fn read_text(path: &Path) -> Result<String> {
    decode_text(path, File::open(path).map_err(|cause| unreadable(path, cause))?)
}

/// The same, from any source that errors call `path`.
pub(crate) fn decode_text(path: &Path, source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    decoder(source).read_to_end(&mut bytes).map_err(|cause| unreadable(path, cause))?;
    as_text(path, &bytes, 0).map(str::to_owned)
}

/// Some whole lines of a file.
#[derive(Clone, Copy)]
pub(crate) struct Lines<'a> {
    pub text: &'a str,
    /// How many come before them.
    pub before: usize,
    pub are_last: bool,
}

/// [`read_text`] in bounded memory. `take` says how many bytes it has used, and gets the rest again with more lines.
pub(crate) fn read_lines(path: &Path, mut take: impl FnMut(Lines) -> Result<usize>) -> Result<()> {
    let mut source = decoder(File::open(path).map_err(|cause| unreadable(path, cause))?);
    let (mut bytes, mut before) = (Vec::new(), 0);
    loop {
        let wanted = PIECE_BYTES.max(bytes.len());
        let read = source.by_ref().take(wanted as u64).read_to_end(&mut bytes);
        let are_last = read.map_err(|cause| unreadable(path, cause))? < wanted;
        let text = as_text(path, if are_last { &bytes } else { whole_lines(&bytes) }, before)?;
        let used = take(Lines { text, before, are_last })?;
        if are_last {
            return Ok(());
        }
        before += line_breaks(&text[..used]);
        bytes.drain(..used);
    }
}

fn whole_lines(bytes: &[u8]) -> &[u8] {
    // A last CR may be half of a CRLF.
    let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
    &bytes[..bytes.iter().rposition(|byte| b"\r\n".contains(byte)).map_or(0, |last| last + 1)]
}

fn decoder(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

fn as_text<'a>(path: &Path, bytes: &'a [u8], lines_before: usize) -> Result<&'a str> {
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let text = text.split('\0').next().unwrap_or_default();
    if text.len() < bytes.len() {
        let line = lines_before + line_breaks(text) + 1;
        let problem = format!("{}, line {line}: this is not text in UTF-8", path.display());
        return Err(Error::invalid(problem).with_help("save the file as UTF-8, uncompressed"));
    }
    Ok(text)
}

pub(crate) fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot read {}: {cause}", path.display()))
}

/// Counts LF, CRLF and a lone CR once each.
pub(crate) fn line_breaks(text: &str) -> usize {
    text.matches(['\n', '\r']).count() - text.matches("\r\n").count()
}
