//! Headless Chromium, driven over WebDriver.

use std::{fs, path::Path, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::Agent;

use crate::{Process, WAIT_LIMIT, eventually, program, until};

pub struct Browser {
    http: Agent,
    session: String,
    _driver: Process,
    _home: TempDir,
}

impl Browser {
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";

    /// `None`, and the test is skipped, without Chromium and its driver.
    pub fn start() -> Option<Self> {
        let (chromium, driver, home) =
            (program("chromium")?, program("chromedriver")?, tempfile::tempdir().unwrap());
        let driver = Process::start(
            Command::new(driver).arg("--port=0").env("HOME", home.path()).env("TMPDIR", home.path()),
        );
        let port = eventually("chromedriver listens", || {
            Some(driver.stdout().split_once("successfully on port ")?.1.split_once('.')?.0.to_owned())
        });
        let mut flags = vec![
            "--headless",
            "--hide-scrollbars",
            "--disable-gpu",
            "--disable-quic",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
        ];
        flags.extend(nix::unistd::Uid::effective().is_root().then_some("--no-sandbox"));
        let capabilities = json!({
            "acceptInsecureCerts": true,
            "timeouts": {"script": WAIT_LIMIT.as_millis()},
            "goog:loggingPrefs": {"browser": "WARNING"},
            "goog:chromeOptions": {"binary": chromium, "args": flags},
        });
        let config = Agent::config_builder().proxy(None).http_status_as_error(false);
        let http = config.timeout_global(Some(2 * WAIT_LIMIT)).build().new_agent();
        let mut browser =
            Self { http, session: format!("http://127.0.0.1:{port}/session"), _driver: driver, _home: home };
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": capabilities}}));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        let screen = json!({"width": 1360, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        browser.dev_tools("Emulation.setDeviceMetricsOverride", screen);
        Some(browser)
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let mut reply = self.http.post(format!("{}{path}", self.session)).send(body.to_string()).unwrap();
        let text = reply.body_mut().read_to_string().unwrap();
        assert_eq!(reply.status(), 200, "{path} {body}: {text}");
        serde_json::from_str::<Value>(&text).unwrap()["value"].take()
    }

    fn dev_tools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    pub fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    /// The value of a JavaScript expression, awaited if it is a promise.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text that the elements with this CSS selector show, with each run of white space as one space.
    pub fn text(&self, selector: &str) -> String {
        let texts = format!("[...document.querySelectorAll({selector:?})].map(it => it.innerText).join(' ')");
        self.evaluate(&texts).as_str().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Waits until those elements show all of these.
    #[track_caller]
    pub fn shows(&self, selector: &str, parts: &[&str]) {
        until(&format!("{selector} shows {parts:?}"), || {
            let text = self.text(selector);
            parts.iter().all(|part| text.contains(part))
        });
    }

    /// Waits for a link that has this in its text, and clicks it.
    #[track_caller]
    pub fn click(&self, text: &str) {
        let query = json!({"using": "partial link text", "value": text});
        let id = eventually(&format!("there is a link {text:?}"), || {
            self.post("/elements", query.clone())[0].as_object()?.values().next()?.as_str().map(String::from)
        });
        self.post(&format!("/element/{id}/click"), json!({}));
    }

    pub fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()});
        self.post("/actions", json!({"actions": [keyboard]}));
    }

    /// `light` or `dark`.
    pub fn prefer(&self, scheme: &str) {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.dev_tools("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    /// The warnings and errors on the console since the last call, apart from requests that failed.
    pub fn complaints(&self) -> Vec<Value> {
        let log: Vec<Value> =
            serde_json::from_value(self.post("/se/log", json!({"type": "browser"}))).unwrap();
        log.into_iter().filter(|entry| entry["source"] != "network").collect()
    }

    /// Of the whole page, as PNG.
    pub fn screenshot(&self, file: &Path) {
        let [width, height] =
            ["Width", "Height"].map(|it| self.evaluate(&format!("document.body.scroll{it}")));
        let clip = json!({"x": 0, "y": 0, "width": width, "height": height, "scale": 1});
        let shot =
            self.dev_tools("Page.captureScreenshot", json!({"captureBeyondViewport": true, "clip": clip}));
        fs::write(file, BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap()).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let script = json!({"script": "return document.body.innerText", "args": []}).to_string();
            let page = self.http.post(format!("{}/execute/sync", self.session)).send(script);
            eprintln!("--- the page\n{:?}", page.and_then(|mut it| it.body_mut().read_to_string()));
        }
        // Killing the driver would leave Chromium running.
        drop(self.http.delete(&self.session).call());
    }
}
