//! Gets a sink's schema its id.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use swiftwater_engine::{Error, Result};

use super::client::{NO_SCHEMA, NO_SUBJECT, NO_VERSION};
use super::{Document, Registry, SchemaText};

pub(in crate::formats) struct Registration {
    pub registry: Arc<Registry>,
    pub subject: String,
    pub text: SchemaText,
    pub after_id: Vec<u8>,
    /// With `false`, the schema must be there already.
    pub registers: bool,
}

#[derive(Deserialize)]
struct Version {
    id: u32,
    version: i64,
}

#[derive(Deserialize)]
struct Verdict {
    is_compatible: bool,
    messages: Option<Vec<String>>,
}

/// The versions of the documents that are in the registry, by name.
type Versions<'a> = HashMap<&'a str, Version>;

impl Registration {
    pub(in crate::formats) async fn check(&self) -> Result<()> {
        let mut versions = Versions::new();
        for (subject, document) in self.subjects() {
            let body = self.body(document, &versions);
            let Some(version) = self.look_up(subject, &body).await? else {
                // Nothing can be asked about a document that refers to this one.
                return self.check_compatible(subject, &body).await;
            };
            versions.insert(&document.name, version);
        }
        Ok(())
    }

    async fn check_compatible(&self, subject: &str, body: &Value) -> Result<()> {
        let path = ["compatibility", "subjects", subject, "versions", "latest"];
        match self.registry.find(&path, "verbose=true", Some(body), &[NO_SUBJECT, NO_VERSION]).await? {
            Some(Verdict { is_compatible: false, messages }) => {
                let reasons = messages.unwrap_or_default().join("; ");
                let problem =
                    format!("the schema does not agree with the latest one of subject `{subject}`: {reasons}");
                Err(Error::invalid(problem.trim_end_matches([':', ' ']))
                    .with_help("write rows that fit it, or change the subject's compatibility"))
            }
            _ => Ok(()),
        }
    }

    /// The bytes that come before each message.
    pub(in crate::formats) async fn header(&self) -> Result<Vec<u8>> {
        let mut versions = Versions::new();
        for (subject, document) in self.subjects() {
            let body = self.body(document, &versions);
            let version = match self.look_up(subject, &body).await? {
                Some(version) => version,
                None => self.register(subject, &body).await?,
            };
            versions.insert(&document.name, version);
        }
        Ok(super::header(versions[&*self.text.main().name].id).chain(self.after_id.iter().copied()).collect())
    }

    /// Registering gives an id, but a reference needs the version. A replica may not know it at once.
    async fn register(&self, subject: &str, body: &Value) -> Result<Version> {
        #[derive(Deserialize)]
        struct Registered {
            id: u32,
        }
        let Registered { id } = self.registry.call(&["subjects", subject, "versions"], "", Some(body)).await?;
        if subject == self.subject {
            return Ok(Version { id, version: 0 });
        }
        let lost = || Error::unavailable(format!("{} does not yet list subject `{subject}`", self.registry));
        self.look_up(subject, body).await?.ok_or_else(lost)
    }

    /// `None` for a schema that is still to be registered.
    async fn look_up(&self, subject: &str, body: &Value) -> Result<Option<Version>> {
        let found = self.registry.find(&["subjects", subject], "", Some(body), &[NO_SUBJECT, NO_SCHEMA]).await?;
        if found.is_none() && !self.registers {
            return Err(Error::invalid(format!("{} does not have this schema under `{subject}`", self.registry))
                .with_help("register it, or leave out `autoRegisterSchemas`")
                .for_option("autoRegisterSchemas"));
        }
        Ok(found)
    }

    /// A document that is referred to has its name for a subject, as Confluent's clients have it.
    fn subjects(&self) -> Vec<(&str, &Document)> {
        let (main, others) = self.text.documents.split_last().expect("a schema has a document");
        others.iter().map(|other| (other.name.as_str(), other)).chain([(self.subject.as_str(), main)]).collect()
    }

    fn body(&self, document: &Document, versions: &Versions) -> Value {
        let reference = |name: &String| json!({"name": name, "subject": name, "version": versions[&**name].version});
        let references: Vec<_> = document.references.iter().map(reference).collect();
        json!({"schema": document.text, "schemaType": self.text.language, "references": references})
    }
}
