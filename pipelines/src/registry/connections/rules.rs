//! Which options a pipeline may set beside a connection, and which values are secret.

use std::sync::LazyLock;

use regex::Regex;

pub(super) const WHY_NOT: &str = "it could change where or how the secrets are sent, so only the connection sets it";

/// They choose rows, and say how those are spelled, paced and stored.
#[rustfmt::skip]
pub(super) const USUAL: &[&str] = &[
    // Every format.
    "schema", "refreshInterval", "delivery",
    // Databases.
    "dbtable", "query", "partitionColumn", "lowerBound", "upperBound", "numPartitions", "fetchsize", "customSchema",
    "pushDown*", "preferTimestampNTZ", "batchsize", "batchinterval", "primaryKey", "upsertkey", "versionColumn",
    "truncate", "snapshot",
    // Message buses.
    "subscribe", "subscribePattern", "assign", "topic", "starting*", "ending*", "failOnDataLoss", "includeHeaders",
    "maxPartitions", "minPartitions", "maxOffsetsPerTrigger", "minOffsetsPerTrigger", "maxTriggerDelay", "keyColumn",
    "fencing",
    // Values.
    "valueFormat", "avroSchema", "protobufSchema", "protobufMessage", "schemaRegistrySubject", "dateFormat",
    "timestampFormat", "timestampUnit", "ignoreNullFields", "header", "sep", "delimiter", "nullValue",
];

/// Parts of the names of options that pick a server, the way to it, how it is trusted, or code that sees the secrets.
#[rustfmt::skip]
const STEERING: &[&str] = &[
    "host", "url", "uri", "addr", "server", "broker", "endpoint", "socket", "dsn", "connectionstring", "origin",
    "account", "region", "instance", "workspace", "profile", "tempdir", "basepath", "proxy", "redirect", "forward",
    "ssl", "tls", "encrypt", "trust", "cert", "secur", "sasl", "auth", "protocol", "scheme",
    "driver", "entrypoint", "plugin", "library", "debug",
];

const SECRET: &[&str] = &["password", "passwd", "pwd", "secret", "token", "credential", "authorization", "key"];

/// They appear in plans and errors, wherever their values come from.
const PLAIN: &[&str] = &["host", "port", "database", "user", "kafka.bootstrap.servers"];

static URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[\s[:cntrl:]]*([A-Za-z][\w+.:-]*:)?[/\\]{2}").expect("the pattern is valid"));

/// A scheme, a login, a step up, or what a parser of URLs may take for one of those.
static WAY_OUT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^[^/?]*:|^[^?]*(@|\\|\.\.|%2e|%2f|%5c)|[[:cntrl:]]").expect("the pattern is valid")
});

static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"://[^:/]*:(\S+)@|(?i:password|pwd)=["']?([^&;\s"']+)"#).expect("the pattern is valid")
});

/// An entry that ends with `*` stands for every name that starts with the rest.
pub(super) fn lists(list: &[impl AsRef<str>], name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut entries = list.iter().map(|entry| entry.as_ref().to_ascii_lowercase());
    entries.any(|entry| entry.strip_suffix('*').map_or(entry == name, |start| name.starts_with(start)))
}

/// Whether no pipeline may set the option, whatever a list says.
pub(super) fn steers(name: &str) -> bool {
    let name = letters(name);
    let is_port = ["port", "ports", "portnumber"].iter().any(|end| name.ends_with(end));
    is_port || STEERING.iter().any(|part| name.contains(part))
}

/// Why the value of an option that is allowed could still lead elsewhere.
pub(super) fn leaves_the_server(name: &str, value: &str) -> Option<&'static str> {
    if URL.is_match(value) {
        return Some("its value is a URL, and only the connection names a server");
    }
    (letters(name).ends_with("path") && WAY_OUT.is_match(value))
        .then_some("a path stays below the connection's address, so it has no scheme, `@`, `\\` or `..`")
}

pub(super) fn is_plain(name: &str) -> bool {
    lists(PLAIN, name)
}

pub(super) fn is_secret(name: &str) -> bool {
    let name = letters(name);
    SECRET.iter().any(|part| name.contains(part)) && !["primarykey", "upsertkey", "keycolumn"].contains(&&*name)
}

/// What is secret in a value even if the file spells it out: all of a password, and the password in a URL.
pub(super) fn secrets_in<'a>(name: &str, value: &'a str) -> impl Iterator<Item = &'a str> {
    let in_url = URL_PASSWORD.captures_iter(value).filter_map(|found| found.get(1).or(found.get(2)));
    is_secret(name).then_some(value).into_iter().chain(in_url.map(|password| password.as_str()))
}

/// So that `sf_URL`, `sfUrl` and `sf.url` are one name.
fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_steers() {
        let names = "HOST hostaddr h_o_s_t Port portNumber sfUrl connection.uri kafka.bootstrap.servers \
            kafka.metadata.broker.list schemaRegistryAddress databricks.host databricks.profile endpoint sslmode \
            kafka.security.protocol kafka.sasl.mechanism kafka.plugin.library.paths trustServerCertificate base_path \
            driver header.Host tempDir";
        assert_eq!(names.split_whitespace().find(|name| !steers(name)), None);
    }

    #[test]
    fn no_usual_option_steers() {
        assert_eq!(USUAL.iter().find(|name| steers(name)), None);
    }

    #[test]
    fn a_path_cannot_leave_its_server() {
        for path in [
            "http://127.0.0.1/",
            " HTTP://127.0.0.1/",
            "http:127.0.0.1",
            "//127.0.0.1/",
            r"/\127.0.0.1",
            "/\t/127.0.0.1",
            "@127.0.0.1/",
            ":1/orders",
            "../admin",
            "/v1/%2E%2e/admin",
        ] {
            assert!(leaves_the_server("path", path).is_some(), "{path}");
        }
        for path in ["orders", "/v1/orders/7:cancel", "orders?since=12:00&by=a@b"] {
            assert_eq!(leaves_the_server("path", path), None, "{path}");
        }
        assert_eq!(leaves_the_server("query", "SELECT 'http://127.0.0.1/' AS link"), None);
    }

    #[test]
    fn a_password_is_found_in_a_url() {
        for url in
            ["postgres://u:hunter2@127.0.0.1/db", "host=127.0.0.1 password=hunter2 user=u", "M password=\"hunter2\";"]
        {
            assert_eq!(Vec::from_iter(secrets_in("url", url)), ["hunter2"]);
        }
    }
}
