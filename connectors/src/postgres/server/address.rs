//! libpq's connection parameters, from options, a URL and the `PG*` variables, in that order of precedence.
//!
//! A URL may hold a password anywhere if it is badly escaped, so no message here quotes one.

use std::collections::BTreeMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use regex::Regex;
use swiftwater_engine::{Error, Result};
use tokio_postgres::Config;

use super::tls::{Tls, TlsOptions};
use crate::OptionReader;
use crate::net::with_causes;
use crate::postgres::Environment;

type Parameters = BTreeMap<String, String>;

/// A parameter, the option that sets it if there is one, and its variable.
const SOURCES: [(&str, Option<&str>, &str); 15] = [
    ("host", Some("host"), "PGHOST"),
    ("port", Some("port"), "PGPORT"),
    ("dbname", Some("database"), "PGDATABASE"),
    ("user", Some("user"), "PGUSER"),
    ("password", Some("password"), "PGPASSWORD"),
    ("sslmode", Some("sslmode"), "PGSSLMODE"),
    ("sslrootcert", Some("sslrootcert"), "PGSSLROOTCERT"),
    ("sslcert", Some("sslcert"), "PGSSLCERT"),
    ("sslkey", Some("sslkey"), "PGSSLKEY"),
    ("hostaddr", None, "PGHOSTADDR"),
    ("options", None, "PGOPTIONS"),
    ("application_name", None, "PGAPPNAME"),
    ("connect_timeout", None, "PGCONNECT_TIMEOUT"),
    ("channel_binding", None, "PGCHANNELBINDING"),
    ("target_session_attrs", None, "PGTARGETSESSIONATTRS"),
];

const DEFAULTS: &str = "application_name=swiftwater keepalives_idle=30 keepalives_interval=10 keepalives_retries=5";

pub struct Address {
    pub config: Config,
    pub tls: Tls,
    pub description: String,
}

/// What every connection starts from.
pub fn base_config(connect_timeout: Duration) -> Config {
    let mut config: Config = DEFAULTS.parse().expect("the defaults are well formed");
    config.connect_timeout(connect_timeout);
    config
}

impl Address {
    pub fn read(reader: &mut OptionReader, environment: Environment) -> Option<Box<Self>> {
        let mut url_is_wrong = false;
        let from_url = reader.parsed("url", |url| parse_url(url.trim()).inspect_err(|_| url_is_wrong = true));
        let mut parameters = from_url.unwrap_or_default();
        for (parameter, option, variable) in SOURCES {
            let given = option.and_then(|option| reader.text(option)).or_else(|| parameters.remove(parameter));
            parameters.extend(given.or_else(|| environment(variable)).map(|value| (parameter.to_owned(), value)));
        }
        if url_is_wrong {
            return None;
        }
        Self::new(parameters).map(Box::new).map_err(|error| reader.fail(error)).ok()
    }

    fn new(mut parameters: Parameters) -> Result<Self> {
        let host = parameters.get("host").or(parameters.get("hostaddr")).cloned().ok_or_else(|| {
            Error::invalid("no server is named")
                .with_help("set `url` or `host` for PostgreSQL, or `endpoint` or `table` for Lakebase")
        })?;
        check_showable("host", &host, &["@", "="])?;
        parameters.get("dbname").map_or(Ok(()), |database| check_showable("database", database, &["="]))?;
        let mut tls = TlsOptions::take(|name| parameters.remove(name));
        if host.split(',').all(|host| host.starts_with('/')) {
            // As in libpq, a Unix socket is never encrypted.
            tls = TlsOptions::disabled();
        }
        let mut description = host.clone();
        description.extend(parameters.get("port").map(|port| format!(":{port}")));
        description.extend(parameters.get("dbname").map(|database| format!("/{database}")));
        parameters.insert("host".to_owned(), host);

        let quoted = |value: &str| value.replace('\\', r"\\").replace('\'', r"\'");
        let pairs: String = parameters.iter().map(|(name, value)| format!(" {name}='{}'", quoted(value))).collect();
        let config = format!("{DEFAULTS}{pairs}").parse().map_err(|error| Error::invalid(with_causes(&error)))?;
        Ok(Self { config, tls: Tls::new(tls)?, description })
    }
}

/// The host and the database appear in messages, so neither may be a misplaced URL, or have swallowed part of one.
fn check_showable(option: &str, value: &str, signs: &[&str]) -> Result<()> {
    let is_socket = value.starts_with('/');
    match ["://"].iter().chain(signs).find(|sign| !is_socket && value.contains(**sign)) {
        Some(sign) => Err(Error::invalid(format!("the {option}'s name holds `{sign}`, like a URL or a part of one"))
            .with_help("put a URL in `url`, as `postgresql://user:password@host:port/database?name=value`")
            .for_option(option)),
        None => Ok(()),
    }
}

fn parse_url(url: &str) -> Result<Parameters> {
    let url = url.strip_prefix("jdbc:").unwrap_or(url);
    let parameters =
        match ["postgresql://", "postgres://", "redshift://"].iter().find_map(|scheme| url.strip_prefix(scheme)) {
            Some(rest) => parse_after_scheme(rest),
            None => parse_pairs(url),
        };
    let is_name =
        |name: &String| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
    let mut parameters = parameters.filter(|parameters| parameters.keys().all(is_name)).ok_or_else(|| {
        Error::invalid("it is not a PostgreSQL URL")
            .with_help("write `postgresql://user:password@host:port/database`, and percent-encode `/`, `?` and `%` in the password")
    })?;
    parameters.retain(|_, value| !value.is_empty());
    Ok(parameters)
}

/// `user:password@host:port,host:port/database?name=value&name=value`, of which every part is optional.
fn parse_after_scheme(rest: &str) -> Option<Parameters> {
    let split = |text, at| str::split_once(text, at).unwrap_or((text, ""));
    let (rest, query) = split(rest, '?');
    let (authority, database) = split(rest, '/');
    let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = split(login, ':');
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(split_port).unzip();
    if database.contains('@') || ports.iter().any(|port| !port.is_empty() && port.parse::<u16>().is_err()) {
        return None;
    }
    let (hosts, ports) = (hosts.join(","), if ports.concat().is_empty() { String::new() } else { ports.join(",") });
    let parts = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    let query = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let decoded = |(name, value): (&str, &str)| {
        Some((name.to_owned(), percent_decode_str(value).decode_utf8().ok()?.into_owned()))
    };
    parts.map(Some).into_iter().chain(query).map(|pair| decoded(pair?)).collect()
}

fn split_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((ipv6, port)) => (ipv6, port.trim_start_matches(':')),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

/// `host=localhost password='it\'s'`.
fn parse_pairs(mut text: &str) -> Option<Parameters> {
    let pair = Regex::new(r"^(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^'\s\\]|\\.)+))\s*").ok()?;
    let escape = Regex::new(r"\\(.)").ok()?;
    let mut parameters = Parameters::new();
    while !text.is_empty() {
        let found = pair.captures(text)?;
        let value = found.get(2).or(found.get(3))?.as_str();
        parameters.insert(found[1].to_owned(), escape.replace_all(value, "$1").into_owned());
        text = &text[found[0].len()..];
    }
    Some(parameters)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;

    fn read(options: &[(&str, &str)], environment: Environment) -> Result<Box<Address>> {
        let mut reader = options.iter().copied().collect::<Options>().reader();
        let address = Address::read(&mut reader, environment);
        reader.finish().map(|()| address.unwrap())
    }

    #[test]
    fn every_spelling_of_an_address_means_the_same() {
        for url in [
            "postgresql://a%40b.c:it's%2F@[::1]:6000/shop",
            "postgres://a@b.c:it's%2F@[::1]:6000/shop?sslmode=disable",
            "jdbc:postgresql://[::1]:6000/shop?user=a@b.c&password=it's/",
            r"host=::1 port = 6000 dbname=shop user=a@b.c password='it\'s/'",
        ] {
            let address = read(&[("url", url)], &|_| None).unwrap();
            assert_eq!(address.description, "::1:6000/shop");
            assert_eq!(
                (address.config.get_user(), address.config.get_password()),
                (Some("a@b.c"), Some(&b"it's/"[..]))
            );
        }
    }

    #[test]
    fn options_come_before_the_url_and_the_url_before_the_environment() {
        let environment = |name: &str| ["PGUSER", "PGDATABASE", "PGPASSWORD"].contains(&name).then(|| "env".to_owned());
        let config = read(&[("url", "postgres://url@127.0.0.1/url"), ("user", "option")], &environment).unwrap().config;
        assert_eq!((config.get_user(), config.get_dbname()), (Some("option"), Some("url")));
        assert_eq!(config.get_password(), Some(&b"env"[..]));
    }

    #[test]
    fn a_broken_url_is_refused_without_showing_its_password() {
        for url in [
            "postgres://u:12/hunter2@127.0.0.1/db",
            "postgres://u:hunter2?x@127.0.0.1/db",
            "postgres://u:12?hunter2@127.0.0.1/db?sslmode=require",
            "mysql://u:hunter2@127.0.0.1/db",
            "postgres://u:hunter2@127.0.0.1/db?colour=red",
            "host=127.0.0.1 password='hunter2",
            "postgres://127.0.0.1/db&password=hunter2",
            "postgres://127.0.0.1;password=hunter2",
        ] {
            let error = read(&[("url", url)], &|_| None).err().expect(url);
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_secret_in_the_wrong_option_is_refused_without_being_shown() {
        let (url, key) = ("postgres://u:hunter2@127.0.0.1/db", "-----BEGIN PRIVATE KEY-----\nhunter2\n");
        for option in
            [("host", url), ("host", "u:hunter2@127.0.0.1"), ("database", url), ("sslkey", key), ("sslrootcert", key)]
        {
            let error = read(&[("url", "postgres://127.0.0.1"), ("sslcert", key), option], &|_| None).err().unwrap();
            assert!(error.option() == Some(option.0) && !error.to_string().contains("hunter2"), "{error}");
        }
    }
}
