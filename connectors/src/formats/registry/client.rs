//! Calls to the registry. An outage is `Unavailable`, so that the flow goes on later and no message is blamed.

use std::collections::HashSet;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use swiftwater_engine::{Error, Result};
use url::Url;

use super::{Document, SchemaText};
use crate::OptionReader;
use crate::net::{Answer, exchange, is_transient, occasional_client, quote, retrying};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 16 << 20;
const MAX_DOCUMENTS: usize = 1000;

/// The registry's own codes for what it does not have.
pub(super) const NO_SUBJECT: u64 = 40401;
pub(super) const NO_VERSION: u64 = 40402;
pub(super) const NO_SCHEMA: u64 = 40403;

pub(in crate::formats) struct Registry {
    /// Without a user or a password.
    url: Url,
    login: Option<(String, SecretString)>,
    client: Client,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

impl Registry {
    /// `Some(None)` if the options name no registry, and `None` after a mistake.
    pub(in crate::formats) fn read(options: &mut OptionReader) -> Option<Option<Self>> {
        let login = match (options.text("schemaRegistryUser"), options.text("schemaRegistryPassword")) {
            (None, None) => None,
            (Some(user), Some(password)) => Some((user, password.into())),
            _ => {
                options.fail(Error::invalid("`schemaRegistryUser` and `schemaRegistryPassword` go together"));
                None
            }
        };
        crate::formats::given(options, "schemaRegistryAddress", |address| Self::new(address.trim(), login))
    }

    fn new(address: &str, login: Option<(String, SecretString)>) -> Result<Self> {
        // An `@` further on is the end of a password that has a `/`, `?` or `#` in it.
        let is_sound = |url: &Url| {
            matches!(url.scheme(), "http" | "https") && !url[url::Position::BeforeHost..].contains([',', '@', '?', '#'])
        };
        let mut url = Url::parse(address).ok().filter(is_sound).ok_or_else(|| {
            Error::invalid("it is not one HTTP address").with_help("write it like `https://registry.example.com:8081`")
        })?;
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = login.or(url.password().map(|password| (decoded(url.username()), decoded(password).into())));
        // Both succeed for a URL that has a host.
        let _ = (url.set_username(""), url.set_password(None));
        Ok(Self { client: occasional_client(&url)?, url, login })
    }

    /// `None` if no schema has the id.
    pub(super) async fn by_id(&self, id: u32) -> Result<Option<SchemaText>> {
        let Some(stored) = self.find(&["schemas", "ids", &id.to_string()], "", None, &[NO_SCHEMA]).await? else {
            return Ok(None);
        };
        self.with_references(stored).await.map(Some)
    }

    /// Blocks, since a source must know its columns as soon as it is made.
    pub(in crate::formats) fn latest(&self, subject: &str) -> Result<SchemaText> {
        let fetch = async {
            let stored = self.find(&["subjects", subject, "versions", "latest"], "", None, &[NO_SUBJECT]).await?;
            let stored = stored.ok_or_else(|| {
                Error::invalid(format!("{self} has no subject `{subject}`"))
                    .with_help("set `schemaRegistrySubject`, or name the columns in `schema`")
            })?;
            self.with_references(stored).await
        };
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::internal);
        std::thread::scope(|scope| scope.spawn(|| runtime()?.block_on(fetch)).join().map_err(Error::from_panic)?)
    }

    async fn with_references(&self, stored: Stored) -> Result<SchemaText> {
        let language = stored.schema_type.clone().unwrap_or("AVRO".into());
        let (mut documents, mut seen, mut open) = (Vec::new(), HashSet::new(), vec![("(schema)".to_owned(), stored)]);
        while let Some((name, stored)) = open.pop() {
            let references = stored.references.as_deref().unwrap_or_default();
            let Some(next) = references.iter().find(|reference| seen.insert(reference.name.clone())).cloned() else {
                let references = references.iter().map(|reference| reference.name.clone()).collect();
                documents.push(Document { name, text: stored.schema, references });
                continue;
            };
            if seen.len() > MAX_DOCUMENTS {
                return Err(Error::external(format!("a schema in {self} refers to more than {MAX_DOCUMENTS} others")));
            }
            let path = ["subjects", &next.subject, "versions", &next.version.to_string()];
            let referred = self.call(&path, "deleted=true", None).await?;
            open.extend([(name, stored), (next.name, referred)]);
        }
        Ok(SchemaText { language, documents })
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &str,
        body: Option<&Value>,
    ) -> Result<T> {
        Ok(self.find(path, query, body, &[]).await?.expect("every refusal is an error"))
    }

    /// A GET, or a POST of `body`. `None` if the registry answers with one of the codes in `absent`.
    pub(super) async fn find<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &str,
        body: Option<&Value>,
        absent: &[u64],
    ) -> Result<Option<T>> {
        let mut url = self.url.clone();
        url.path_segments_mut().expect("an HTTP address has a path").pop_if_empty().extend(path);
        url.set_query(Some(query).filter(|query| !query.is_empty()));
        let peer = self.to_string();
        let answer = retrying(3, is_transient, || exchange(self.request(&url, body), &peer, MAX_ANSWER_BYTES)).await?;
        let answer = self.judge(&answer, &url, absent)?;
        answer.map(serde_json::from_value).transpose().map_err(|_| {
            Error::external(format!("{self} gave an answer to {} that is not a registry's", url.path()))
                .with_help("check `schemaRegistryAddress`")
        })
    }

    /// An answer that is not JSON comes back as null.
    fn judge(&self, reply: &Answer, url: &Url, absent: &[u64]) -> Result<Option<Value>> {
        let (status, answer) = (reply.status, serde_json::from_slice::<Value>(&reply.body).unwrap_or_default());
        if status.is_success() {
            return Ok(Some(answer));
        } else if answer["error_code"].as_u64().is_some_and(|code| absent.contains(&code)) {
            return Ok(None);
        }
        let password = self.login.as_ref().map(|(_, password)| password.expose_secret());
        let complaint =
            answer["message"].as_str().map(|words| format!(": {}", quote(words, password))).unwrap_or_default();
        let message = format!("{self} answered {status} to {}{complaint}", url.path());
        Err(match status.as_u16() {
            _ if reply.is_transient() => Error::unavailable(message),
            401 | 403 => Error::external(message).with_help("check `schemaRegistryUser` and `schemaRegistryPassword`"),
            409 | 422 => Error::external(message),
            _ => Error::external(message).with_help("check `schemaRegistryAddress`"),
        })
    }

    fn request(&self, url: &Url, body: Option<&Value>) -> RequestBuilder {
        let mut request = match body {
            Some(body) => self.client.post(url.clone()).header(CONTENT_TYPE, MEDIA_TYPE).body(body.to_string()),
            None => self.client.get(url.clone()),
        };
        if let Some((user, password)) = &self.login {
            request = request.basic_auth(user, Some(password.expose_secret()));
        }
        request.header(ACCEPT, MEDIA_TYPE).timeout(TIMEOUT)
    }
}

impl std::fmt::Display for Registry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the schema registry at {}", self.url.as_str().trim_end_matches('/'))
    }
}
