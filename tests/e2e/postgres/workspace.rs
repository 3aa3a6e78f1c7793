//! A mock of a Databricks workspace, in front of a real PostgreSQL that demands TLS and the latest password.

use std::sync::Arc;

use base64::prelude::*;
use parking_lot::Mutex;
use swiftwater_tests::{PostgresServer, unique};
use wiremock::matchers::{any, path};
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use super::*;

pub const TOKEN: &str = "dummy-personal-token";
pub const CLIENT_ID: &str = "dummy-robot";
pub const CLIENT_SECRET: &str = "dummy-client-secret";
pub const PERSON: &str = "ann@example.com";
pub const CREDENTIALS: &str = "/api/2.0/postgres/credentials";
const BRANCH: &str = "projects/shop/branches/production";

pub struct Workspace {
    pub api: MockServer,
    pub server: PostgresServer,
    pub job: Job,
    pub state: Arc<Mutex<State>>,
}

pub struct State {
    url: String,
    database: String,
    pub password: String,
    pub access_token: String,
    /// Of access tokens and of database credentials.
    pub life_seconds: i64,
}

impl Workspace {
    pub async fn start() -> Self {
        let server = PostgresServer::builder().setting("wal_level", "logical").tls_for(&["localhost"]);
        let server = server.password("dummy-owner").start().await;
        let (api, job) = (MockServer::builder().start().await, Job::on(server.database().await, NUMBERS));
        let setup = format!(
            r#"CREATE ROLE "{PERSON}" LOGIN SUPERUSER; CREATE ROLE "{CLIENT_ID}" LOGIN SUPERUSER;
               CREATE TABLE t (id bigint PRIMARY KEY, n bigint, writer text DEFAULT current_user)"#
        );
        job.database.execute(&setup).await;
        let state = Arc::new(Mutex::new(State {
            url: api.uri(),
            database: job.database.name().to_owned(),
            password: String::new(),
            access_token: unique("dummy-access"),
            life_seconds: 3600,
        }));
        let shared = state.clone();
        Mock::given(any()).respond_with(move |request: &Request| shared.lock().answer(request)).mount(&api).await;
        let workspace = Self { api, server, job, state };
        workspace.rotate_password().await;
        workspace
    }

    /// Makes every credential so far useless, and closes the connections that were opened with them.
    pub async fn rotate_password(&self) {
        let password = unique("dummy-credential");
        let rotate =
            format!(r#"ALTER ROLE "{PERSON}" PASSWORD '{password}'; ALTER ROLE "{CLIENT_ID}" PASSWORD '{password}'"#);
        self.job.database.execute(&rotate).await;
        self.state.lock().password = password;
        let close =
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'swiftwater'";
        self.job.database.execute(close).await;
    }

    /// Points `sink` here, with no credentials yet.
    pub fn locate(&self, sink: Lakebase) -> Lakebase {
        let sink = sink
            .workspace(self.api.uri())
            .option("databricks.config_file", self.job.storage.path().join("none").display());
        sink.port(self.server.port()).option("sslrootcert", self.server.ca_file().display())
    }

    pub fn as_person(&self, sink: Lakebase) -> Lakebase {
        self.locate(sink).token(TOKEN).option("databricks.auth_type", "pat")
    }

    pub fn as_robot(&self, sink: Lakebase) -> Lakebase {
        self.locate(sink).service_principal(CLIENT_ID, CLIENT_SECRET).option("databricks.auth_type", "oauth-m2m")
    }

    pub fn endpoint(&self, name: &str) -> Lakebase {
        Lakebase::endpoint(name).database(self.job.database.name()).table("t")
    }

    /// The next `times` requests for `route` get this answer.
    pub async fn interrupt(&self, route: &str, times: u64, answer: ResponseTemplate) {
        Mock::given(path(route)).respond_with(answer).up_to_n_times(times).with_priority(1).mount(&self.api).await;
    }

    pub async fn calls_to(&self, route: &str) -> usize {
        self.api.received_requests().await.unwrap().iter().filter(|request| request.url.path() == route).count()
    }
}

impl State {
    fn answer(&self, request: &Request) -> ResponseTemplate {
        let (status, body) = self.answer_without_login(request).unwrap_or_else(|| {
            let bearer = header(request, "authorization").strip_prefix("Bearer ").unwrap_or_default();
            let knows_workspace = header(request, "x-databricks-workspace-id") == "42";
            let caller = match bearer {
                TOKEN => PERSON,
                _ if bearer == self.access_token && knows_workspace => CLIENT_ID,
                _ => {
                    return (
                        401,
                        json!({"error_code": "UNAUTHENTICATED", "message": format!("invalid token {bearer}")}),
                    );
                }
            };
            let missing = json!({"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "no such resource"});
            self.resource(request, caller).map_or((404, missing), |body| (200, body))
        });
        ResponseTemplate::new(status).set_body_json(body)
    }

    fn answer_without_login(&self, request: &Request) -> Option<(u16, Value)> {
        let url = &self.url;
        Some(match request.url.path() {
            "/.well-known/databricks-config" => {
                let oidc = format!("{url}/oidc/accounts/{{account_id}}");
                (200, json!({"oidc_endpoint": oidc, "account_id": "7", "workspace_id": "42"}))
            }
            "/oidc/accounts/7/.well-known/oauth-authorization-server"
            | "/oidc/.well-known/oauth-authorization-server" => {
                (200, json!({"token_endpoint": format!("{url}/oidc/v1/token")}))
            }
            "/oidc/v1/token" => {
                let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{CLIENT_ID}:{CLIENT_SECRET}")));
                if header(request, "authorization") != basic
                    || request.body != b"grant_type=client_credentials&scope=all-apis"
                {
                    return Some((401, json!({"error": "invalid_client"})));
                }
                (
                    200,
                    json!({"access_token": self.access_token, "token_type": "Bearer", "expires_in": self.life_seconds}),
                )
            }
            _ => return None,
        })
    }

    fn resource(&self, request: &Request, caller: &str) -> Option<Value> {
        let endpoint = |id: &str, kind: &str, disabled: bool| {
            let hosts = json!({"host": "localhost", "read_write_pooled_host": "127.0.0.1"});
            let status =
                json!({"endpoint_type": format!("ENDPOINT_TYPE_{kind}"), "disabled": disabled, "hosts": hosts});
            json!({"name": format!("{BRANCH}/endpoints/{id}"), "status": status})
        };
        let (primary, replica) = (endpoint("primary", "READ_WRITE", false), endpoint("replica", "READ_ONLY", false));
        let expiry = (chrono::Utc::now() + chrono::TimeDelta::seconds(self.life_seconds)).to_rfc3339();
        let body: Value = request.body_json().unwrap_or_default();
        let page = request.url.query_pairs().find(|(name, _)| name == "page_token").map(|(_, token)| token);
        let route = format!("{} {}", request.method, request.url.path().replace("/api/2.0/", "").replace(BRANCH, "B"));
        Some(match (&*route, page.as_deref()) {
            ("GET preview/scim/v2/Me", _) => json!({"userName": caller}),
            ("GET postgres/B/endpoints", None) => json!({"endpoints": [replica], "next_page_token": "a+b=&c"}),
            ("GET postgres/B/endpoints", Some("a+b=&c")) => json!({"next_page_token": "last"}),
            ("GET postgres/B/endpoints", Some("last")) => json!({"endpoints": [primary], "next_page_token": ""}),
            ("GET postgres/projects/shop/branches/empty/endpoints", _) => json!({}),
            ("GET postgres/B/endpoints/primary", _) => primary,
            ("GET postgres/B/endpoints/replica", _) => replica,
            ("GET postgres/B/endpoints/off", _) => endpoint("off", "READ_WRITE", true),
            ("POST postgres/credentials", _) if body["endpoint"] == primary["name"] => {
                json!({"token": self.password, "expire_time": expiry})
            }
            ("GET postgres/catalogs/my-shop", _) => {
                json!({"status": {"branch": BRANCH, "postgres_database": self.database}})
            }
            ("GET database/catalogs/older", _) => {
                json!({"database_instance_name": "one", "database_name": self.database})
            }
            ("GET database/instances/one", _) => json!({"read_write_dns": "localhost", "state": "AVAILABLE"}),
            ("POST database/credentials", _)
                if body["request_id"].is_string() && body["instance_names"] == json!(["one"]) =>
            {
                json!({"token": self.password, "expiration_time": expiry})
            }
            _ => return None,
        })
    }
}

fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
