//! The page in a real browser.

mod support;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use reqwest::Method;
use serde_json::{Value, json};
use support::{Project, layer, standin};

/// Chromium, through WebDriver.
struct Browser {
    driver: Child,
    session: String,
}

impl Browser {
    fn open(page: &std::path::Path, width: u32) -> Self {
        let mut driver = Command::new("chromedriver")
            .arg("--port=0")
            .stdout(Stdio::piped())
            .spawn()
            .expect("chromedriver");
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines
            .find_map(|line| {
                Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned())
            })
            .unwrap();
        std::thread::spawn(move || lines.count());
        let mut browser = Self { driver, session: format!("http://127.0.0.1:{port}/session") };
        let options = json!({
            "args": ["--headless", "--no-sandbox", "--disable-background-networking"],
            "mobileEmulation": { "deviceMetrics": { "width": width, "height": 800, "pixelRatio": 1, "touch": false } },
        });
        let session = browser.call(
            Method::POST,
            "",
            json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": options } } }),
        );
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.call(Method::POST, "/url", json!({ "url": format!("file://{}", page.display()) }));
        browser
    }

    fn send(&self, method: Method, path: &str, body: Value) -> reqwest::Result<String> {
        let request = reqwest::Client::builder()
            .no_proxy()
            .build()?
            .request(method, format!("{}{path}", self.session))
            .body(body.to_string());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { request.send().await?.text().await })
    }

    fn call(&self, method: Method, path: &str, body: Value) -> Value {
        let answer: Value = serde_json::from_str(&self.send(method, path, body).unwrap()).unwrap();
        assert!(answer["value"].get("error").is_none(), "{answer}");
        answer["value"].clone()
    }

    fn evaluate(&self, expression: &str) -> Value {
        self.call(
            Method::POST,
            "/execute/sync",
            json!({ "script": format!("return {expression}"), "args": [] }),
        )
    }

    fn click(&self, selector: &str) {
        let found =
            self.call(Method::POST, "/element", json!({ "using": "css selector", "value": selector }));
        let element = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.call(Method::POST, &format!("/element/{element}/click"), json!({}));
    }

    fn shows(&self, text: &str) -> bool {
        self.evaluate("document.body.innerText").as_str().unwrap().contains(text)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.send(Method::DELETE, "", json!({}));
        let _ = self.driver.kill().and(self.driver.wait());
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_square_opens_to_its_cause_fix_files_and_log() {
    let stack = standin::Stack::current();
    let (old, new) = (layer("old", &standin::driver("575.57.08", "12.9")), layer("new", &stack.driver));
    let project = Project::new(&format!(
        "axes: {{ cuda: [{}], cudnn: [{}], driver: [{old}, {new}] }}",
        layer("c", &stack.cuda),
        layer("n", &stack.cudnn)
    ));
    project.run(&[]).exits(1);
    let evidence = [
        "Cause: driver-too-old",
        "Fix: Install driver 580 or newer",
        "libcuda.so.575.57.08",
        "== cudart failed",
    ];
    for width in [1280, 375] {
        let browser = Browser::open(&project.path("reports/index.html"), width);
        assert!(browser.shows("no GPU ran any of these cells") && browser.shows("driver 575.57.08"));
        assert_eq!(
            browser.evaluate("[...document.querySelectorAll('.square b')].map(b => b.innerText)"),
            json!(["✖ fails", "◐ loads"])
        );
        assert!(browser.evaluate("document.documentElement.scrollWidth").as_u64().unwrap() <= width.into());
        assert!(!evidence.iter().any(|text| browser.shows(text)));

        browser.click(".square.fails");
        assert_eq!(evidence.map(|text| browser.shows(text)), [true; 4]);
        browser.click(":target .close");
        assert!(!browser.shows(evidence[0]));
        assert_eq!(browser.call(Method::POST, "/se/log", json!({ "type": "browser" })), json!([]));
    }
}
