//! The URL that a connector's options name.

use std::num::NonZero;

use swiftwater_engine::Error;
use url::Url;

use crate::OptionReader;
use crate::net::web_url;

/// `None` after a mistake. `host`, `port` and `base_path` are those of Databricks' HTTP connections.
pub fn read(options: &mut OptionReader) -> Option<Url> {
    let mut given = 0;
    let mut parse = |text: &str| {
        given += 1;
        web_url(text)
    };
    let url = options.parsed("url", &mut parse).or(options.parsed("host", &mut parse));
    if given != 1 {
        options.fail(Error::invalid("exactly one of `url` and `host` is required"));
    }
    options.refuse("path", "names a file; for a path below the URL, set `requestPath`");
    let (port, paths) =
        (options.number("port").map(NonZero::get), ["base_path", "requestPath"].map(|name| options.text(name)));
    let mut url = url?;
    url.set_port(port.or(url.port())).expect("an HTTP address has a port");
    url.set_fragment(None);
    paths.iter().flatten().for_each(|path| extend(&mut url, path.trim()));
    Some(url)
}

/// Sets only the path and the query, so no text can lead to another host.
fn extend(url: &mut Url, tail: &str) {
    let (path, query) = tail.split_once('?').map_or((tail, None), |(path, query)| (path, Some(query)));
    if !path.is_empty() {
        url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), path.trim_start_matches('/')));
    }
    if let Some(query) = query {
        let query = url.query().map_or(query.to_owned(), |first| format!("{first}&{query}"));
        url.set_query(Some(&query));
    }
}

/// `url` with one parameter set, and the others as they were written.
pub fn with_parameter(url: &Url, name: &str, value: &str) -> Url {
    let is_other = |pair: &&str| url::form_urlencoded::parse(pair.as_bytes()).any(|(other, _)| other != name);
    let others: Vec<_> = url.query().unwrap_or_default().split('&').filter(is_other).collect();
    let mut url = url.clone();
    url.set_query(Some(&others.join("&")));
    url.query_pairs_mut().append_pair(name, value);
    url
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;

    #[test]
    fn the_parts_of_an_address_join_below_its_host() {
        let parts = [
            ("host", "https://example.com/?k=a%20b&page=7"),
            ("port", "8443"),
            ("base_path", "/v1/"),
            ("requestPath", "//x?n=5"),
        ];
        let url = read(&mut Options::from_iter(parts).reader()).unwrap();
        assert_eq!(
            with_parameter(&url, "page", "a&b").as_str(),
            "https://example.com:8443/v1/x?k=a%20b&n=5&page=a%26b"
        );
    }
}
