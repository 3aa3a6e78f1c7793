//! A stand-in for Confluent's Schema Registry, made from its API reference. It never parses a schema.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use swiftwater::prelude::Kafka;
use wiremock::matchers::{any, basic_auth};
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

pub const PASSWORD: &str = "dummy-registry-password";

pub struct MockRegistry {
    server: MockServer,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// Each version of each subject. Its id is its place here, counted from 1.
    pub versions: Vec<Value>,
    pub is_down: bool,
    /// The verdict on every new version of a subject.
    pub is_strict: bool,
    pub fetches_by_id: usize,
}

impl MockRegistry {
    pub async fn start() -> Self {
        let (server, state) = (MockServer::builder().start().await, Arc::<Mutex<State>>::default());
        let shared = state.clone();
        let answer = move |request: &Request| shared.lock().answer(request);
        Mock::given(basic_auth("user", PASSWORD)).respond_with(answer).mount(&server).await;
        Mock::given(any()).respond_with(refusal(401, 401)).mount(&server).await;
        Self { server, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn url(&self) -> String {
        self.server.uri()
    }

    pub fn serving(&self, kafka: Kafka) -> Kafka {
        kafka.schema_registry(self.url()).schema_registry_login("user", PASSWORD)
    }
}

impl State {
    /// `body` is that of a request to register. Returns the id.
    pub fn add(&mut self, subject: &str, mut body: Value) -> u8 {
        let id = self.versions.len() + 1;
        (body["subject"], body["id"], body["version"]) = (json!(subject), json!(id), json!(self.of(subject).len() + 1));
        self.versions.push(body);
        id as u8
    }

    fn of(&self, subject: &str) -> Vec<Value> {
        self.versions.iter().filter(|version| version["subject"] == subject).cloned().collect()
    }

    fn answer(&mut self, request: &Request) -> ResponseTemplate {
        let path: Vec<_> = request.url.path_segments().unwrap().map(|part| part.replace("%2F", "/")).collect();
        let (path, body) =
            (Vec::from_iter(path.iter().map(String::as_str)), request.body_json().unwrap_or(Value::Null));
        let ok = |answer: &Value| ResponseTemplate::new(200).set_body_json(answer);
        let nth = |list: &[Value], number: &str| list.get(number.parse::<usize>().ok()?.checked_sub(1)?).map(ok);
        match (request.method.as_str(), &path[..]) {
            _ if self.is_down => refusal(500, 50001),
            ("GET", ["schemas", "ids", id]) => {
                self.fetches_by_id += 1;
                nth(&self.versions, id).unwrap_or(refusal(404, 40403))
            }
            ("POST", ["subjects", subject, "versions"]) if self.is_strict && !self.of(subject).is_empty() => {
                refusal(409, 409)
            }
            ("POST", ["subjects", subject, "versions"]) => ok(&json!({"id": self.add(subject, body)})),
            (_, ["subjects", subject, ..] | ["compatibility", "subjects", subject, ..])
                if self.of(subject).is_empty() =>
            {
                refusal(404, 40401)
            }
            ("GET", ["subjects", subject, "versions", "latest"]) => ok(self.of(subject).last().unwrap()),
            ("GET", ["subjects", subject, "versions", number]) => {
                nth(&self.of(subject), number).unwrap_or(refusal(404, 40402))
            }
            ("POST", ["subjects", subject]) => {
                self.of(subject).iter().find(|known| known["schema"] == body["schema"]).map_or(refusal(404, 40403), ok)
            }
            ("POST", ["compatibility", ..]) => {
                ok(&json!({"is_compatible": !self.is_strict, "messages": ["a type differs"]}))
            }
            _ => refusal(404, 404),
        }
    }
}

fn refusal(status: u16, code: u32) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_json(json!({"error_code": code, "message": "refused"}))
}
