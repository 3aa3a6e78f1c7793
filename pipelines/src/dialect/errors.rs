//! DataFusion's planning errors, cut down to the cause, the place and the remedy.

use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use swiftwater_connectors::suggest;
use swiftwater_engine::Error;

/// Some messages print a whole syntax tree.
pub const MAX_MESSAGE_CHARS: usize = 400;

pub fn explain(error: DataFusionError) -> Error {
    Error::all(error.iter().map(explain_one)).err().unwrap_or_else(|| Error::invalid(error.message()))
}

fn explain_one(error: &DataFusionError) -> Error {
    let cause = match error.find_root() {
        DataFusionError::SchemaError(cause, _) => explain_schema(cause),
        DataFusionError::External(cause) if let Some(ours) = cause.downcast_ref::<Error>() => ours.clone(),
        DataFusionError::NotImplemented(what) => {
            Error::invalid(format!("not supported: {}", shorten(what, MAX_MESSAGE_CHARS)))
        }
        other => explain_text(&other.message()),
    };
    match error.diagnostic().and_then(|diagnostic| diagnostic.span) {
        Some(span) => at(span.start.line, span.start.column, cause),
        None => cause,
    }
}

/// Puts a place in the SQL text in front of the message.
pub fn at(line: u64, column: u64, error: Error) -> Error {
    if line == 0 { error } else { error.context(format!("line {line}, column {column}")) }
}

fn explain_schema(error: &SchemaError) -> Error {
    match error {
        SchemaError::FieldNotFound { field, valid_fields } => unknown_column(field, valid_fields),
        SchemaError::AmbiguousReference { field } => Error::invalid(format!("column `{}` is ambiguous", field.name))
            .with_help("put the name or alias of its source or table in front, or give one of them another name"),
        SchemaError::DuplicateQualifiedField { name, .. } | SchemaError::DuplicateUnqualifiedField { name } => {
            Error::invalid(format!("two columns are named `{name}`")).with_help("rename one with `AS`")
        }
    }
}

pub fn unknown_column(wanted: &Column, known: &[Column]) -> Error {
    let spell = |column: &Column| if wanted.relation.is_some() { column.flat_name() } else { column.name.clone() };
    let (name, known) = (wanted.flat_name(), known.iter().map(spell).collect::<Vec<_>>());
    let help = match known.iter().find(|other| other.to_lowercase() == name.to_lowercase()) {
        Some(other) => format!("did you mean `{other}`? Letter case matters in names"),
        None => suggest(&name, known.iter().map(String::as_str)),
    };
    Error::invalid(format!("there is no column `{name}`")).with_help(help)
}

/// Mostly the first line says what is wrong. What follows is a suggestion, or a list of every signature of a function.
fn explain_text(message: &str) -> Error {
    let between = |start, end| Some(message.split_once(start)?.1.split_once(end)?.0);
    if let Some(column) = between("column \"", "\" must appear in the GROUP BY") {
        return Error::invalid(format!("column `{column}` is neither in GROUP BY nor in an aggregate"));
    }
    if let Some(field) = between("Field ", " not found in struct") {
        return Error::invalid(format!("the struct has no field `{field}`")).with_help("letter case matters in names");
    }
    let mut lines = message.lines().map(str::trim).filter(|line| !line.is_empty());
    let error = Error::invalid(shorten(lines.next().unwrap_or(message), MAX_MESSAGE_CHARS));
    match lines.next().and_then(|line| line.strip_prefix("Did you mean ")) {
        Some(name) => error.with_help(format!("did you mean {}", name.replace('\'', "`"))),
        None => error,
    }
}

pub fn shorten(text: &str, max_chars: usize) -> String {
    text.char_indices().nth(max_chars).map_or_else(|| text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}
