//! From one page to the next. Paging that never ends is an error, and never a short table.

use std::collections::HashSet;
use std::num::NonZero;
use std::sync::LazyLock;

use regex::Regex;
use reqwest::header::{HeaderMap, LINK};
use serde_json::Value;
use serde_json::value::RawValue;
use swiftwater_engine::{Error, Result};
use url::Url;
use xxhash_rust::xxh3::xxh3_128;

use super::address::with_parameter;
use super::json::{FieldPath, documents};
use super::rows::{Page, Rows};
use super::service::{Reply, Service};
use super::signs::refuse_if_more;
use crate::OptionReader;

pub struct Paging {
    style: Style,
    max_pages: usize,
}

enum Style {
    None,
    /// Unless it was asked for, the service may turn out to page in another way.
    Link {
        is_chosen: bool,
    },
    Url(FieldPath),
    Cursor(FieldPath, String),
    /// A parameter that counts pages or rows.
    Count {
        parameter: String,
        first: u64,
        counts_rows: bool,
    },
}

/// How far one read has come.
pub struct Trail {
    pub next: Option<Url>,
    pub pages: usize,
    count: u64,
    urls: HashSet<u128>,
    last_text: u128,
}

impl Paging {
    pub fn read(options: &mut OptionReader) -> Self {
        let names = ["link", "none", "url", "cursor", "page", "offset"].map(|name| (name, name));
        let chosen = options.choice("pagination", &names);
        let name = chosen.unwrap_or("link");
        let field = |options: &mut OptionReader| FieldPath::new(&options.required("nextField"));
        let parameter = |options: &mut OptionReader| options.text("pageParameter").unwrap_or(name.to_owned());
        let style = match name {
            "none" => Style::None,
            "url" => Style::Url(field(options)),
            "cursor" => Style::Cursor(field(options), parameter(options)),
            "page" => Style::Count {
                parameter: parameter(options),
                first: options.number::<u32>("firstPage").unwrap_or(1).into(),
                counts_rows: false,
            },
            "offset" => Style::Count { parameter: parameter(options), first: 0, counts_rows: true },
            _ => Style::Link { is_chosen: chosen.is_some() },
        };
        for option in ["nextField", "pageParameter", "firstPage"] {
            options.refuse(option, &format!("has no use with `pagination = \"{name}\"`"));
        }
        Self { style, max_pages: options.number("maxPages").map_or(10_000, NonZero::get) }
    }

    pub fn start(&self, url: &Url) -> Trail {
        let (url, count) = match &self.style {
            Style::Count { parameter, first, .. } => {
                let written = url.query_pairs().find(|(name, _)| name == parameter);
                let first = written.and_then(|(_, value)| value.parse::<u32>().ok()).map_or(*first, u64::from);
                (with_parameter(url, parameter, &first.to_string()), first)
            }
            _ => (url.clone(), 0),
        };
        Trail { urls: [xxh3_128(url.as_str().as_bytes())].into(), next: Some(url), pages: 0, count, last_text: 0 }
    }

    /// Moves past `page`, which came in `reply`.
    pub fn advance(&self, trail: &mut Trail, service: &Service, rows: &Rows, page: &Page, reply: &Reply) -> Result<()> {
        trail.pages += 1;
        let (url, headers, is_first) = (&reply.url, &reply.answer.headers, trail.pages == 1);
        let value_of = |field: &FieldPath| match find_last(field, page)? {
            Some(found) => pointer_in(found, field).map_err(|error| page.blame(error)),
            None if is_first => {
                refuse_if_more(rows, page, headers)?;
                tracing::warn!("{} has no field `{field}`, so it is taken for the only page", page.name.display());
                Ok(None)
            }
            None => Ok(None),
        };
        trail.next = match &self.style {
            Style::None => None,
            Style::Link { is_chosen } => match next_link(headers) {
                Some(link) => Some(service.follow(url, link)?),
                None if !is_chosen && is_first => refuse_if_more(rows, page, headers).map(|()| None)?,
                None => None,
            },
            Style::Url(field) => value_of(field)?.map(|link| service.follow(url, &link)).transpose()?,
            Style::Cursor(field, parameter) => {
                value_of(field)?.map(|cursor| with_parameter(&service.url, parameter, &cursor))
            }
            Style::Count { parameter, counts_rows, .. } => {
                let (count, text) = (rows.count(page)? as u64, xxh3_128(page.text.as_bytes()));
                if std::mem::replace(&mut trail.last_text, text) == text {
                    let error =
                        Error::external(format!("it repeats the page before, so `{parameter}` seems to be ignored"));
                    return Err(page.blame(error.with_help("check `pagination` and `pageParameter`")));
                }
                trail.count += if *counts_rows { count } else { 1 };
                (count > 0).then(|| with_parameter(&service.url, parameter, &trail.count.to_string()))
            }
        };
        // Some services end with an empty page that points to itself.
        if trail.next.take_if(|next| !trail.urls.insert(xxh3_128(next.as_str().as_bytes()))).is_some()
            && rows.count(page)? > 0
        {
            return Err(page.blame(Error::external("it points to a page that has been read")));
        }
        if trail.next.is_some() && trail.pages >= self.max_pages {
            let problem = format!("{} has more than {} pages", service.name, self.max_pages);
            return Err(Error::external(problem).with_help("ask for larger pages, or raise `maxPages`"));
        }
        Ok(())
    }
}

/// In the last document of the page.
fn find_last<'a>(field: &FieldPath, page: &'a Page) -> Result<Option<&'a RawValue>> {
    Ok(documents(&page.text).map_err(|error| page.blame(error))?.pop().and_then(|root| field.find(root)))
}

/// A cursor or a URL. `None` for null, false and empty text.
fn pointer_in(found: &RawValue, field: &FieldPath) -> Result<Option<String>> {
    match serde_json::from_str(found.get()) {
        Ok(Value::Null | Value::Bool(false)) => Ok(None),
        Ok(Value::String(text)) => Ok(Some(text).filter(|text| !text.is_empty())),
        Ok(Value::Number(_)) => Ok(Some(found.get().to_owned())),
        _ => Err(Error::external(format!("`{field}` is no text or number")).with_help("check `nextField`")),
    }
}

/// RFC 8288. A target or a quoted parameter may hold commas, and a link may have several relations.
fn next_link(headers: &HeaderMap) -> Option<&str> {
    const PARAMETER: &str = r#"\s*;\s*([^\s=;,]+)\s*(?:=\s*("(?:[^"\\]|\\.)*"|[^\s;,]*))?"#;
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [&format!("<([^>]*)>((?:{PARAMETER})*)"), PARAMETER]
            .map(|pattern| Regex::new(pattern).expect("a sound pattern"))
    });
    let [link, parameter] = &*PATTERNS;
    let is_next = |parameters: &str| {
        let relations = parameter.captures_iter(parameters).find(|found| found[1].eq_ignore_ascii_case("rel"));
        let relations = relations.and_then(|found| found.get(2)).map_or("", |value| value.as_str());
        relations.split(['"', ' ']).any(|relation| relation.eq_ignore_ascii_case("next"))
    };
    let lines = headers.get_all(LINK).into_iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
    Some(lines.flat_map(|line| link.captures_iter(line)).find(|found| is_next(&found[2]))?.get(1)?.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_link_is_found_among_others() {
        for (line, expected) in [
            (r#"</a>; rel="prev", </b?x=1,2>; rel="next""#, Some("/b?x=1,2")),
            (r#"</a>; title="x, </c>; rel=next"; rel=last,</b>;REL=Next"#, Some("/b")),
            (r#"</b> ; hidden ; rel = "last next""#, Some("/b")),
            (r#"</a>; rel="next-archive", </b>"#, None),
        ] {
            assert_eq!(next_link(&HeaderMap::from_iter([(LINK, line.parse().unwrap())])), expected, "{line}");
        }
    }
}
