//! From the name that a user gives to a host, a database and a way to get credentials.

use std::collections::HashSet;
use std::fmt;

use chrono::{DateTime, Utc};
use reqwest::StatusCode;
use serde_json::{Value, json};
use swiftwater_engine::{Error, Result};
use uuid::Uuid;

use super::workspace::Api;
use crate::net::{Grant, escaped};
use crate::postgres::server::Attempt;

const READ_WRITE: &str = "ENDPOINT_TYPE_READ_WRITE";

pub enum Target {
    Endpoint { project: String, branch: String, endpoint: Option<String>, database: String },
    Catalog(String),
}

pub struct Place {
    pub host: String,
    pub database: String,
    compute: Compute,
}

/// By its resource name.
enum Compute {
    Endpoint(String),
    ProvisionedInstance(String),
}

impl Target {
    pub fn endpoint(text: &str, database: String) -> Result<Self> {
        let is_id =
            |id: &str| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let mut ids = text.split('.').map(str::to_owned);
        match (ids.next(), ids.next(), ids.next(), ids.next()) {
            (Some(project), Some(branch), endpoint, None) if text.split('.').all(is_id) => {
                Ok(Self::Endpoint { project, branch, endpoint, database })
            }
            _ => Err(Error::invalid("it is not `project.branch` or `project.branch.endpoint`")
                .with_help("take the ids from `projects/<project>/branches/<branch>/endpoints/<endpoint>`")),
        }
    }

    pub(super) async fn locate(&self, api: &Api<'_>, pooled: bool) -> Attempt<Place> {
        match self {
            Self::Endpoint { project, branch, endpoint, database } => {
                let branch = format!("projects/{project}/branches/{branch}");
                let Some(endpoint) = endpoint else { return on_branch(api, &branch, database, pooled).await };
                let name = format!("{branch}/endpoints/{endpoint}");
                let reply = api.get(&format!("/api/2.0/postgres/{name}")).await?;
                Ok(at_endpoint(&name, &reply.json()?["status"], database, pooled)?)
            }
            Self::Catalog(catalog) => {
                let reply = api.get(&format!("/api/2.0/postgres/catalogs/{}", escaped(catalog))).await?;
                if reply.status == StatusCode::NOT_FOUND {
                    return on_instance(api, catalog).await;
                }
                on_branch(api, reply.text("/status/branch")?, reply.text("/status/postgres_database")?, pooled).await
            }
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Endpoint { project, branch, endpoint: None, database } => write!(f, "{project}.{branch}/{database}"),
            Self::Endpoint { project, branch, endpoint: Some(endpoint), database } => {
                write!(f, "{project}.{branch}.{endpoint}/{database}")
            }
            Self::Catalog(catalog) => write!(f, "catalog {catalog}"),
        }
    }
}

async fn on_branch(api: &Api<'_>, branch: &str, database: &str, pooled: bool) -> Attempt<Place> {
    let (mut writable, mut query, mut queries) = (Vec::new(), String::new(), HashSet::new());
    // A page token that comes round again would otherwise keep us here for ever.
    while queries.insert(query.clone()) {
        let page = api.get(&format!("/api/2.0/postgres/{branch}/endpoints{query}")).await?;
        let endpoints = page.json()?["endpoints"].as_array().into_iter().flatten();
        writable.extend(endpoints.filter(|endpoint| endpoint["status"]["endpoint_type"] == READ_WRITE).cloned());
        let Ok(token) = page.text("/next_page_token") else { break };
        query = format!("?page_token={}", escaped(token));
    }
    match &*writable {
        [only] if let Some(name) = only["name"].as_str() => Ok(at_endpoint(name, &only["status"], database, pooled)?),
        _ => Err(Error::external(format!("{branch} has {} read-write endpoints", writable.len()))
            .with_help("give it one, or choose one with `endpoint = \"project.branch.endpoint\"`")
            .into()),
    }
}

fn at_endpoint(name: &str, status: &Value, database: &str, pooled: bool) -> Result<Place> {
    let unusable = |why: &str, help: &str| Err(Error::external(format!("{name} {why}")).with_help(help));
    if status["endpoint_type"].as_str().is_some_and(|kind| kind != READ_WRITE) {
        return unusable("is read-only", "name the branch's read-write endpoint");
    }
    if status["disabled"] == true {
        return unusable("is disabled", "enable it in the workspace");
    }
    match status["hosts"][if pooled { "read_write_pooled_host" } else { "host" }].as_str() {
        Some(host) => Ok(Place {
            host: host.to_owned(),
            database: database.to_owned(),
            compute: Compute::Endpoint(name.to_owned()),
        }),
        None if pooled => unusable("has no pooled host", "remove `pooled`"),
        None => unusable("has no host yet", "wait until it has started"),
    }
}

async fn on_instance(api: &Api<'_>, catalog: &str) -> Attempt<Place> {
    let registration = api.get(&format!("/api/2.0/database/catalogs/{}", escaped(catalog))).await?;
    if registration.status == StatusCode::NOT_FOUND {
        let error = Error::external(format!("no Lakebase database is registered as the catalog `{catalog}`"));
        return Err(error.with_help("register it in Unity Catalog, or name it with `endpoint` and `dbtable`").into());
    }
    let name = registration.text("/database_instance_name")?;
    let instance = api.get(&format!("/api/2.0/database/instances/{}", escaped(name))).await?;
    if let Ok(state @ ("STOPPED" | "DELETING")) = instance.text("/state") {
        return Err(Error::external(format!("the instance {name} is {state}"))
            .with_help("start it in the workspace")
            .into());
    }
    Ok(Place {
        host: instance.text("/read_write_dns")?.to_owned(),
        database: registration.text("/database_name")?.to_owned(),
        compute: Compute::ProvisionedInstance(name.to_owned()),
    })
}

impl Place {
    pub(super) async fn issue_credential(&self, api: &Api<'_>) -> Attempt<Grant> {
        let (path, request, expiry) = match &self.compute {
            Compute::Endpoint(name) => ("/api/2.0/postgres/credentials", json!({ "endpoint": name }), "/expire_time"),
            Compute::ProvisionedInstance(name) => {
                let request = json!({ "request_id": Uuid::new_v4(), "instance_names": [name] });
                ("/api/2.0/database/credentials", request, "/expiration_time")
            }
        };
        let reply = api.post(path, request).await?;
        let expiry = reply.text(expiry).ok().and_then(|time| time.parse::<DateTime<Utc>>().ok());
        Ok(Grant::new(reply.text("/token")?, expiry.map(|time| (time - Utc::now()).to_std().unwrap_or_default())))
    }
}
