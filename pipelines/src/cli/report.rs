//! `swiftwater report`: turns a `--progress` log into the dashboard, as one file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytes;
use swiftwater_engine::{Error, Result};

use super::terminal::{note, print};
use crate::monitor::{Board, standalone_page};

const LONGEST_LINE: u64 = 16 << 20;
/// After this many lines with no report among them, the file is something else.
const MOST_STRAY_LINES_AT_THE_START: usize = 100;
const HELP: &str = "give it a file that `swiftwater run --progress PATH` wrote";

#[derive(clap::Args)]
pub(super) struct ReportFlags {
    /// The file that `run --progress` wrote
    file: PathBuf,
    /// The page to write. By default FILE, with the ending .html
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
}

impl ReportFlags {
    pub(super) fn write(self) -> Result<()> {
        let output = self.output.unwrap_or_else(|| self.file.with_extension("html"));
        let board = read_log(&self.file)?;
        if output.canonicalize().is_ok_and(|page| self.file.canonicalize().is_ok_and(|log| log == page)) {
            return Err(Error::invalid(format!("the page would replace the log, {}", output.display()))
                .with_help("name another file with `--output`"));
        }
        std::fs::write(&output, standalone_page(&board))
            .map_err(|cause| Error::external(format!("cannot write {}: {cause}", output.display())))?;
        print(format!("Wrote {}", output.display()))
    }
}

/// A crash or a full disk can cut a line short, so lines that are no reports are left out with a warning.
fn read_log(path: &Path) -> Result<Board> {
    let refuse = |why: String| Error::invalid(format!("cannot read {}: {why}", path.display())).with_help(HELP);
    let mut log = BufReader::new(DecodeReaderBytes::new(File::open(path).map_err(|cause| refuse(cause.to_string()))?));
    let mut board = Board::for_log(path.file_name().unwrap_or_default().to_string_lossy().into_owned());
    let (mut strays, mut first_stray) = (0, None);
    for (number, line) in (1..).zip(std::iter::from_fn(|| next_line(&mut log).transpose())) {
        let line = line.map_err(|cause| refuse(cause.to_string()))?;
        match serde_json::from_slice(&line) {
            Ok(report) => board.add(report),
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(_) if board.flows.is_empty() && strays == MOST_STRAY_LINES_AT_THE_START => break,
            Err(_) => (strays, first_stray) = (strays + 1, first_stray.or(Some(number))),
        }
    }
    if board.flows.is_empty() {
        let why = if strays == 0 { "it is empty" } else { "it does not begin with progress reports, one to a line" };
        return Err(refuse(why.to_owned()));
    }
    if let Some(number) = first_stray {
        note(format!("warning: line {number} is no progress report, and was left out ({strays} in all)"));
    }
    Ok(board)
}

fn next_line(log: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    if log.take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64 == LONGEST_LINE {
        return Err(io::Error::other("a line is over 16 MiB"));
    }
    Ok((!line.is_empty()).then_some(line))
}
