//! Headless Chromium, through WebDriver.

use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::run::{command, piped};
use super::{Folder, eventually, program, sh};

pub const ENTER: &str = "\u{e007}";
pub const TAB: &str = "\u{e004}";

pub struct Browser {
    driver: Child,
    session: String,
    _profile: Folder,
}

fn post(url: &str, body: Value) -> Value {
    let answer =
        piped(&format!("curl -s --noproxy '*' --data-binary @- {url}"), body.to_string()).ok().json()["value"].take();
    assert!(answer["error"].is_null(), "{url}: {}", answer["message"]);
    answer
}

impl Browser {
    pub fn start() -> Self {
        program("chromedriver");
        let (profile, address) =
            (Folder::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
        let driver =
            command(&format!("exec chromedriver --port={}", address.port())).stdout(Stdio::null()).spawn().unwrap();
        eventually("chromedriver", || std::net::TcpStream::connect(address).is_ok());
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --window-size=1280,900";
        let mut flags: Vec<String> = flags.split_whitespace().map(String::from).collect();
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        if sh("id -u").out.trim() == "0" {
            flags.push("--no-sandbox".into());
        }
        let options = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let session = post(&format!("http://{address}/session"), json!({"capabilities": {"alwaysMatch": options}}));
        Self {
            driver,
            session: format!("http://{address}/session/{}", session["sessionId"].as_str().unwrap()),
            _profile: profile,
        }
    }

    fn send(&self, path: &str, body: Value) -> Value {
        post(&format!("{}/{path}", self.session), body)
    }

    pub fn open(&self, file: &str) {
        self.send("url", json!({"url": format!("file://{file}")}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.send("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The visible text of the first match.
    pub fn text(&self, selector: &str) -> String {
        self.evaluate(&format!("document.querySelector({selector:?})?.innerText ?? ''")).as_str().unwrap().into()
    }

    pub fn click(&self, selector: &str) {
        let found = self.send("element", json!({"using": "css selector", "value": selector}));
        self.send(
            &format!("element/{}/click", found.as_object().unwrap().values().next().unwrap().as_str().unwrap()),
            json!({}),
        );
    }

    /// Into whatever has the focus.
    pub fn press(&self, keys: &str) {
        let actions: Vec<Value> =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}))).collect();
        self.send("actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": actions}]}));
    }

    pub fn emulate(&self, command: &str, parameters: Value) {
        self.send("goog/cdp/execute", json!({"cmd": format!("Emulation.{command}"), "params": parameters}));
    }

    /// Script errors, and whatever the page's security policy refused.
    pub fn complaints(&self) -> Value {
        // The browser's own start page logs too.
        let is_ours = |entry: &&Value| !entry["message"].as_str().unwrap().starts_with("chrome");
        self.send("se/log", json!({"type": "browser"})).as_array().unwrap().iter().filter(is_ours).cloned().collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        sh(&format!("curl -s --noproxy '*' -X DELETE {}", self.session));
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}
