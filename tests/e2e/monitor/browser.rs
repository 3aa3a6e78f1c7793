//! Headless Chromium, driven over WebDriver.

use std::process::Command;

use nix::unistd::Uid;
use serde_json::{Value, json};
use swiftwater_tests::{Folder, Process, eventually_eq, find_program, free_port};

use super::client;

const REMEDY: &str = "Install Chromium and its driver: `apt install chromium chromium-driver`.";

const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    // Chromium ends when this pipe closes, so it does not outlive a driver that is killed.
    "--remote-debugging-pipe",
];

pub struct Browser {
    session: String,
    _driver: Process,
    _profile: Folder,
}

impl Browser {
    pub async fn start() -> Self {
        let (port, profile) = (free_port(), Folder::new("chromium"));
        let mut driver = Command::new(find_program("chromedriver", &[], REMEDY));
        let mut driver = Process::spawn(driver.arg(format!("--port={port}")).env("TMPDIR", profile.path()));
        driver.wait_for_output("started successfully").await;

        let mut flags = FLAGS.to_vec();
        flags.extend(Uid::effective().is_root().then_some("--no-sandbox"));
        let options = json!({"binary": find_program("chromium", &[], REMEDY), "args": flags});
        let wishes = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "WARNING"}});
        let sessions = format!("http://127.0.0.1:{port}/session");
        let created = call(&sessions, json!({"capabilities": {"alwaysMatch": wishes}})).await;
        let session = format!("{sessions}/{}", created["sessionId"].as_str().unwrap());
        Self { session, _driver: driver, _profile: profile }
    }

    pub async fn open(&self, url: &str) {
        call(&format!("{}/url", self.session), json!({"url": url})).await;
    }

    /// What a reader sees of the elements that match, a line each.
    pub async fn text(&self, selector: &str) -> String {
        let script = "return [...document.querySelectorAll(arguments[0])].map(found => found.innerText).join('\\n')";
        let text = call(&format!("{}/execute/sync", self.session), json!({"script": script, "args": [selector]})).await;
        text.as_str().unwrap().to_owned()
    }

    pub async fn wait_for(&self, selector: &str, expected: &str) {
        let part_or_all = |text: String| if text.contains(expected) { expected.to_owned() } else { text };
        eventually_eq(expected, async || part_or_all(self.text(selector).await)).await;
    }

    /// The console's errors and warnings, breaches of the page's security policy among them.
    pub async fn complaints(&self) -> Value {
        call(&format!("{}/se/log", self.session), json!({"type": "browser"})).await
    }
}

async fn call(url: &str, body: Value) -> Value {
    let mut answer = super::json(client().post(url).json(&body)).await;
    assert!(answer["value"]["error"].is_null(), "{answer}");
    answer["value"].take()
}
