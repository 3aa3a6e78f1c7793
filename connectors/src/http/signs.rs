//! Signs, in an answer that reports success, that its rows are not the whole table.

use std::sync::LazyLock;

use regex::RegexSet;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_RANGE, HeaderMap};
use serde_json::Value;
use swiftwater_engine::{Error, Result};

use super::json::FieldPath;
use super::rows::{Page, Rows};
use super::service::{Reply, Service};

const FAILURE_FIELDS: [&str; 7] = ["code", "data", "detail", "message", "ok", "status", "success"];

/// Counts a page's rows, which takes a parse that few pages need.
type Count<'a> = dyn Fn() -> u64 + 'a;

/// A failure that would pass for an empty table, or for its end.
pub fn refuse_failure(service: &Service, rows: &Rows, page: &Page, reply: &Reply) -> Result<()> {
    let start = page.text.trim_start().chars().take(14).collect::<String>().to_ascii_lowercase();
    let error = if reply.answer.status == StatusCode::ACCEPTED {
        Error::unavailable("the answer is 202 Accepted, so its rows are not ready")
    } else if start.starts_with("<html") || start.starts_with("<!doctype html") {
        Error::external("it is a web page, and not JSON or CSV").with_help("check `url` and the credentials")
    } else if start.is_empty() && rows.field().is_some() && reply.answer.status != StatusCode::NO_CONTENT {
        Error::unavailable("the answer is blank")
    } else if let Some(complaint) = complaint_in(rows, page) {
        Error::external(format!("it has an error and no rows: {}", service.quote(&complaint.to_string(), &reply.sent)))
    } else {
        return Ok(());
    };
    Err(page.blame(error))
}

fn complaint_in(rows: &Rows, page: &Page) -> Option<Value> {
    // The search spares nearly every page a second parse.
    if !page.text.contains("\"error") || rows.field().is_some() && rows.count(page).is_ok_and(|count| count > 0) {
        return None;
    }
    let body: Value = serde_json::from_str(&page.text).unwrap_or_default();
    // With no `recordsField` an object is a row, unless it has only the fields of a failure.
    let is_of_failure = |key: &String| key.starts_with("error") || FAILURE_FIELDS.contains(&key.as_str());
    if rows.field().is_none() && !body.as_object()?.keys().all(is_of_failure) {
        return None;
    }
    ["error", "errors"].into_iter().map(|key| &body[key]).find(|value| is_set(value)).cloned()
}

/// Keeps a first page that speaks of others from passing for the whole table.
pub fn refuse_if_more(rows: &Rows, page: &Page, headers: &HeaderMap) -> Result<()> {
    let count = &|| rows.count(page).map_or(u64::MAX, |count| count as u64);
    let in_body = |field: &FieldPath| in_fields(&serde_json::from_str(&page.text).ok()?, &field.keys, count);
    let found = rows.field().and_then(in_body).map(|field| format!("field `{field}`"));
    let Some(found) = found.or_else(|| Some(format!("header `{}`", in_headers(headers, count)?))) else {
        return Ok(());
    };
    let help = "set `pagination` to follow them, or `pagination = \"none\"` for this page alone";
    Err(page.blame(Error::invalid(format!("its {found} speaks of more pages")).with_help(help)))
}

/// Looks everywhere but in the rows, to which `records` leads.
fn in_fields(object: &Value, records: &[String], count: &Count) -> Option<String> {
    object.as_object()?.iter().find_map(|(key, value)| {
        let records = match records {
            [last] if last == key => return None,
            [first, rest @ ..] if first == key => rest,
            _ => &[],
        };
        match speaks_of_more(key, value, count) {
            true => Some(key.clone()),
            false => Some(format!("{key}.{}", in_fields(value, records, count)?)),
        }
    })
}

fn in_headers<'a>(headers: &'a HeaderMap, count: &Count) -> Option<&'a str> {
    headers.iter().find_map(|(name, value)| {
        let text = value.to_str().ok()?;
        let (key, text) = match *name == CONTENT_RANGE {
            true => ("total", text.rsplit('/').next()?),
            false => (name.as_str().trim_start_matches("x-").trim_start_matches("wp-"), text),
        };
        speaks_of_more(key, &text.into(), count).then_some(name.as_str())
    })
}

fn speaks_of_more(key: &str, value: &Value, count: &Count) -> bool {
    /// The names of a way onwards, of a number of pages, and of a number of rows.
    static NAMES: LazyLock<RegexSet> = LazyLock::new(|| {
        let names = [
            "next(page|records)?(url|uri|link|cursor|token|offset)?|has(more|next)(page)?|continuation(token)?",
            "(total|num|nb)?pages|pagecount|lastpage",
            "count|total(count|results|items|records|elements|entries|rows|size)?",
        ];
        RegexSet::new(names.map(|names| format!(r"(?i)(^|\.)({names})$"))).expect("sound patterns")
    });
    let kinds = NAMES.matches(&key.replace(['_', '-'], ""));
    let number = value.as_u64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0);
    kinds.matched(0) && is_set(value) || kinds.matched(1) && number > 1 || kinds.matched(2) && number > count()
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(_) => *value != 0,
        Value::String(text) => !matches!(&**text, "" | "0" | "false"),
        Value::Array(elements) => !elements.is_empty(),
        Value::Object(fields) => fields.values().any(is_set),
    }
}
