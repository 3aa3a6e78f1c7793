//! Text files as editors and spreadsheets save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use swiftwater_engine::{Error, Result};

/// Reads UTF-8, or UTF-16 that starts with a byte order mark. The text has neither that mark nor any NUL.
pub fn read_text(path: &Path) -> Result<String> {
    decode_text(path, File::open(path).map_err(|cause| unreadable(path, cause))?)
}

/// The same, from any source that errors call `path`.
pub(crate) fn decode_text(path: &Path, source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    let mut decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    decoder.read_to_end(&mut bytes).map_err(|cause| unreadable(path, cause))?;
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let text = text.split('\0').next().unwrap_or_default();
    if text.len() < bytes.len() {
        let problem = format!("{}, line {}: this is not text in UTF-8", path.display(), line_breaks(text) + 1);
        return Err(Error::invalid(problem).with_help("save the file as UTF-8, uncompressed"));
    }
    Ok(text.to_owned())
}

pub(crate) fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot read {}: {cause}", path.display()))
}

/// Counts LF, CRLF and a lone CR once each.
pub(crate) fn line_breaks(text: &str) -> usize {
    text.matches(['\n', '\r']).count() - text.matches("\r\n").count()
}
