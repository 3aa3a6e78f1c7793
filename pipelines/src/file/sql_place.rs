//! Finds the word of a query that an error is about, in the query as the file spells it.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// How the API gives a place in a query. The file's own line and column are shown in its stead.
pub(super) static POSITION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^line (\d+), column (\d+): ").expect("the pattern is valid"));

static QUOTED_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(flow )?[`']([^`']+)[`']").expect("the pattern is valid"));

/// `written` is the TOML string, quotes and all. Falls back on the first name in the message that the query has.
pub(super) fn locate(message: &str, written: &str) -> Option<Range<usize>> {
    let mut names = QUOTED_NAME.captures_iter(message).filter(|name| name.get(1).is_none());
    at_position(message, written).or_else(|| names.find_map(|name| find_word(written, &name[2])))
}

fn at_position(message: &str, written: &str) -> Option<Range<usize>> {
    let position = POSITION.captures(message)?;
    let [line, column] = [1, 2].map(|group| position[group].parse::<usize>().ok()?.checked_sub(1));
    let query = match written.strip_prefix("\"\"\"").or(written.strip_prefix("'''")) {
        Some(query) => query.strip_prefix('\n').unwrap_or(query),
        None => written.get(1..)?,
    };
    let line_start: usize = query.split_inclusive('\n').take(line?).map(str::len).sum();
    let start = written.len() - query.len() + line_start + query[line_start..].char_indices().nth(column?)?.0;
    // Escapes and variables move whatever follows them.
    let moved = written[..start].contains("${") || (written.starts_with('"') && written[..start].contains('\\'));
    let length = written[start..].find(|c| !is_in_word(c) && c != '.')?;
    (!moved).then(|| start..written.ceil_char_boundary(start + length.max(1)))
}

pub(super) fn find_word(text: &str, word: &str) -> Option<Range<usize>> {
    let mut places = text.match_indices(word).map(|(start, _)| start..start + word.len());
    places.find(|place| !text[..place.start].ends_with(is_in_word) && !text[place.end..].starts_with(is_in_word))
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_word_is_found_however_the_query_is_quoted() {
        for (message, written) in [
            ("line 1, column 13: no", r#""SELECT 'é', p.x FROM p""#),
            ("line 2, column 3: no", "\"\"\"\nSELECT\n  p.x FROM p\"\"\""),
            ("line 2, column 3: there is no column `p.x`", r#""SELECT p.xy,\n  p.x FROM p""#),
            ("flow `p`: there is no column `p.x`", "'SELECT p.x FROM p'"),
        ] {
            assert_eq!(locate(message, written).map(|word| &written[word.start..word.end + 5]), Some("p.x FROM"));
        }
    }
}
