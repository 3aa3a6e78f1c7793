//! Names for tables of state and their columns that can be typed without quotes.

use std::collections::HashSet;
use std::sync::LazyLock;

use arrow::array::RecordBatch;
use regex::Regex;
use swiftwater_engine::Result;
use swiftwater_engine::state::StateTable;

static CAST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bCAST\((.*?) AS \w+(?:\([\d, ]*\))?\)").expect("the pattern is valid"));

/// An operator's tables, each with its name.
pub fn for_sql(operator: &str, tables: Vec<StateTable>) -> Result<Vec<(String, RecordBatch)>> {
    let mut table_names = Names::default();
    let named = tables.into_iter().map(|table| {
        let mut names = Names::default();
        let columns = table.columns.into_iter().map(|(name, column)| (names.give(&name), column, true));
        let rows = RecordBatch::try_from_iter_with_nullable(columns)?;
        Ok((table_names.give(&format!("{operator} {}", table.part)), rows))
    });
    named.collect()
}

/// Those that are taken.
#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    /// Joins the words with `_`, and numbers a name that is taken.
    fn give(&mut self, text: &str) -> String {
        // The planner has turned `count(*)` into `count(1)`, and added casts.
        let text = CAST.replace_all(text, "$1").replace("count(1)", "count");
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let stem = words.collect::<Vec<_>>().join("_");
        let stem = if stem.is_empty() { "column".to_owned() } else { stem };
        let mut name = stem.clone();
        for number in 2.. {
            if self.0.insert(name.clone()) {
                break;
            }
            name = format!("{stem}_{number}");
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_made_of_words_and_never_repeat() {
        let mut names = Names::default();
        let given = ["userId", "_key", "count", "count(1)", "count(DISTINCT shop)", "?"].map(|text| names.give(text));
        assert_eq!(given, ["userId", "_key", "count", "count_2", "count_DISTINCT_shop", "column"]);
    }
}
