//! The browser example in headless Chromium. It needs that example built, and `chromedriver`:
//! `.ci/browser` does both and then runs these with `--ignored`.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use laurels::{SaveData, Value, json};

/// The items of the example's save and of the shared save, as JavaScript strings.
const KEY: &str = "'laurels-example/overworld:achievements'";
const SHARED_KEY: &str = "'overworld:achievements'";

/// The content type and body of a path. Some paths serve the example's page as another game.
fn page(path: &str) -> (&'static str, Vec<u8>) {
    let file = |name: &str| {
        std::fs::read(format!("{}/examples/browser/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let index = String::from_utf8(file("index.html")).unwrap();
    match path {
        "/" | "/sandboxed" => ("text/html", index.into()),
        "/other" => ("text/html", index.replace("laurels-example", "other").into()),
        "/migrating" => ("text/html", index.replace("data-game", "data-migrate data-game").into()),
        "/denied" => ("text/html", index.replace("<title>", &format!("{DENY}<title>")).into()),
        "/restricted" => {
            ("text/html", index.replace("<title>", &format!("{RESTRICT}<title>")).into())
        }
        "/pkg/laurels_browser_example.js" => ("text/javascript", file(&path[1..])),
        "/pkg/laurels_browser_example_bg.wasm" => ("application/wasm", file(&path[1..])),
        _ => ("text/plain", b"not the game".into()),
    }
}

/// Hides `localStorage` until `allow()` is called, as when a player grants access during play.
const DENY: &str = "<script>
    const real = localStorage, set = value => Object.defineProperty(window, 'localStorage', { value, configurable: true });
    set(null);
    window.allow = () => { set(real) };
</script>";

/// Makes the window's `addEventListener` throw, as a host page's sandbox script may.
const RESTRICT: &str = "<script>
    window.addEventListener = () => { throw new DOMException('not allowed', 'SecurityError') };
</script>";

fn answer(mut stream: TcpStream) -> Option<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let path = request.first()?.split(' ').nth(1)?;
    let (kind, body) = page(path);
    let mut head =
        format!("HTTP/1.0 200 OK\r\nContent-Type: {kind}\r\nAccess-Control-Allow-Origin: *\r\n");
    if path == "/sandboxed" {
        // The browser then throws `SecurityError` on any use of `localStorage`.
        head += "Content-Security-Policy: sandbox allow-scripts\r\n";
    }
    head += &format!("Content-Length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), &body].concat()).ok()
}

/// Serves the example on a port of its own, so that each test has an empty `localStorage`.
fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || answer(stream));
        }
    });
    url
}

/// Just enough of the WebDriver protocol.
struct Browser {
    driver: Child,
    port: u16,
    session: String,
    site: String,
}

impl Browser {
    /// On a page of the site that does not run the game.
    fn new() -> Self {
        let mut driver =
            Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = said
            .find_map(|line| {
                line.split("successfully on port ").nth(1)?.trim_end_matches('.').parse().ok()
            })
            .unwrap();
        let mut browser = Self { driver, port, session: String::new(), site: serve() };

        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
        ];
        flags.extend(["--disable-background-networking", "--disable-component-update"]);
        let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
        flags.extend(is_root.then_some("--no-sandbox"));
        let options = json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": { "args": flags } } } });
        browser.session = format!("/{}", browser.post("", options)["sessionId"].as_str().unwrap());
        browser.leave();
        browser
    }

    fn request(&self, method: &str, path: &str, body: Value) -> Value {
        let (mut stream, body) =
            (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), body.to_string());
        let head = format!(
            "{method} /session{}{path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {}",
            self.session,
            body.len()
        );
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        let mut response = BufReader::new(stream);
        for header in (&mut response).lines() {
            if header.unwrap().is_empty() {
                break;
            }
        }
        serde_json::Deserializer::from_reader(response)
            .into_iter::<Value>()
            .next()
            .unwrap()
            .unwrap()["value"]
            .take()
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let value = self.request("POST", path, body);
        assert!(value.get("error").is_none(), "{value}");
        value
    }

    fn run(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({ "script": script, "args": [] }))
    }

    fn leave(&self) {
        self.post("/url", json!({ "url": format!("{}/elsewhere", self.site) }));
    }

    fn play(&self) {
        self.play_at("/");
    }

    fn play_at(&self, path: &str) {
        self.post("/url", json!({ "url": format!("{}{path}", self.site) }));
        self.wait_for("Marathon");
    }

    fn click(&self, button: &str) {
        self.run(&format!("document.getElementById('{button}').click()"));
    }

    #[track_caller]
    fn wait(&self, script: &str, text: &str) {
        let start = Instant::now();
        while !self.run(script).as_str().unwrap_or_default().contains(text) {
            assert!(
                start.elapsed() < Duration::from_secs(30),
                "no {text:?} in {}",
                self.run(script)
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    #[track_caller]
    fn wait_for(&self, text: &str) {
        self.wait("return document.body.innerText", text);
    }

    #[track_caller]
    fn saved_with(&self, text: &str) -> SaveData {
        let script = format!("return localStorage[{KEY}]");
        self.wait(&script, text);
        SaveData::from_json(self.run(&script).as_str().unwrap()).unwrap()
    }

    /// Opens a tab, and returns the handle of the one before.
    fn new_tab(&self) -> Value {
        let before = self.request("GET", "/window", json!({}));
        self.post("/window", json!({ "handle": self.post("/window/new", json!({}))["handle"] }));
        before
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.request("DELETE", "", json!({}));
        let _ = self.driver.kill().and_then(|()| self.driver.wait());
    }
}

#[test]
#[ignore = "needs Chromium"]
fn progress_is_throttled_flushed_on_leaving_and_there_after_a_reload() {
    let browser = Browser::new();
    browser.play();
    assert_eq!(
        browser.run(&format!("walk.click(); walk.click(); return localStorage.getItem({KEY})")),
        Value::Null
    );
    browser.post("/refresh", json!({}));
    browser.wait_for("Marathon: 500 / 1000");
    browser.click("walk");
    browser.saved_with("750");
}

#[test]
#[ignore = "needs Chromium"]
fn an_unlock_is_saved_with_the_browsers_time() {
    let browser = Browser::new();
    browser.play();
    browser.click("fight");
    browser.wait_for("Unlocked: First Blood");
    let at = browser.saved_with("first-blood").unlocked_at("first-blood").unwrap();
    assert!(at.abs_diff(browser.run("return Date.now()").as_u64().unwrap()) < 600_000);
}

#[test]
#[ignore = "needs Chromium"]
fn the_shared_save_of_the_typescript_original_is_copied_only_by_a_game_that_asks() {
    let browser = Browser::new();
    let original = r#"{"state":{"progress":{"marathon":22.5},"unlocked":{"bat-country":1700000000000}},"version":0}"#;
    browser.run(&format!("localStorage[{SHARED_KEY}] = '{original}'"));
    browser.play_at("/other");
    browser.wait_for("Marathon: 0 / 1000");

    browser.play_at("/migrating");
    browser.wait_for("Marathon: 22.5 / 1000\nBat Country: 6 / 6");
    browser.saved_with("22.5");
    assert_eq!(browser.run(&format!("return localStorage[{SHARED_KEY}]")), original);

    // Another game then gives the shared save a version that this one would refuse.
    let newer = original.replace(r#""version":0"#, r#""version":7"#);
    browser.run(&format!("localStorage[{SHARED_KEY}] = '{newer}'"));
    browser.play_at("/migrating");
    browser.wait_for("Marathon: 22.5 / 1000");
}

#[test]
#[ignore = "needs Chromium"]
fn two_games_on_one_site_keep_separate_saves() {
    let browser = Browser::new();
    browser.play();
    browser.click("walk");
    browser.play_at("/other");
    browser.wait_for("Marathon: 0 / 1000");
    browser.run("walk.click(); walk.click()");
    browser.play();
    browser.wait_for("Marathon: 250 / 1000");
    browser.play_at("/other");
    browser.wait_for("Marathon: 500 / 1000");
}

#[test]
#[ignore = "needs Chromium"]
fn where_storage_is_blocked_the_hook_is_told_and_the_game_plays_on() {
    let browser = Browser::new();
    browser.play_at("/sandboxed");
    assert_eq!(
        browser.run("try { localStorage } catch (error) { return error.name }"),
        "SecurityError"
    );
    browser.wait_for("blocks localStorage on this page, so progress is not saved");
    browser.click("fight");
    browser.wait_for("Unlocked: First Blood");
}

#[test]
#[ignore = "needs Chromium"]
fn a_save_that_was_blocked_at_the_start_is_merged_once_it_can_be_read() {
    let browser = Browser::new();
    browser.play();
    browser.click("walk");
    browser.play_at("/denied");
    browser.wait_for("progress is not saved");
    browser.run("fight.click(); allow()");
    assert_eq!(browser.saved_with("first-blood").progress("marathon"), 250.0);
}

#[test]
#[ignore = "needs Chromium"]
fn a_full_quota_is_reported_and_the_write_is_retried() {
    let browser = Browser::new();
    browser.play();
    browser.run("for (let size = 1 << 23, n = 0; size >= 1; ) try { localStorage['f' + n++] = 'x'.repeat(size) } catch { size >>= 1 }");
    browser.click("fight");
    browser.wait_for("quota is full");
    browser.run("localStorage.clear()");
    browser.saved_with("first-blood");
}

#[test]
#[ignore = "needs Chromium"]
fn a_second_tab_cannot_wipe_the_first_ones_unlocks() {
    let browser = Browser::new();
    browser.play();
    let first = browser.new_tab();
    browser.play();
    browser.click("fight");
    browser.saved_with("first-blood");
    browser.request("DELETE", "/window", json!({}));

    browser.post("/window", json!({ "handle": first }));
    // Chromium takes a moment to show one tab what another has stored.
    browser.saved_with("first-blood");
    for _ in 0..4 {
        browser.click("walk");
    }
    assert!(browser.saved_with("marathon").unlocked_at("first-blood").is_some());

    // What a tab would leave if its write had raced with this one's.
    browser.new_tab();
    browser.leave();
    browser.run(&format!(
        r#"localStorage[{KEY}] = '{{"state":{{"progress":{{}},"unlocked":{{"raced":1}}}}}}'"#
    ));
    assert!(browser.saved_with("first-blood").unlocked_at("raced").is_some());
}

#[test]
#[ignore = "needs Chromium"]
fn a_tab_learns_of_an_unlock_once_another_has_paid_it() {
    let browser = Browser::new();
    browser.play();
    let first = browser.new_tab();
    browser.leave();
    let save = json!({ "state": { "progress": {}, "unlocked": { "first-blood": 1 } } });
    browser.run(&format!("localStorage[{KEY}] = '{save}'"));
    // Only an engine writes a format number, so the idle tab has merged.
    browser.saved_with("format");
    browser.post("/window", json!({ "handle": first }));
    browser.click("fight");
    assert_eq!(browser.saved_with("bat-country").unlocked_at("first-blood"), Some(1));
    assert_eq!(browser.run("return document.getElementById('toast').textContent"), "");
}

#[test]
#[ignore = "needs Chromium"]
fn a_listener_that_cannot_be_added_is_reported_to_the_hook() {
    let browser = Browser::new();
    browser.play_at("/restricted");
    browser.click("walk");
    browser.wait_for("cannot add a listener for");
    browser.wait_for("SecurityError: not allowed");
}

#[test]
#[ignore = "needs Chromium"]
fn the_time_zone_is_looked_up_once_a_second() {
    let browser = Browser::new();
    browser.play();
    let lookup_counts = browser.run(
        "let now = Math.ceil(performance.now()) + 1000, lookupCount = 0;
        const wallClockOffset = Math.ceil(Date.now() / 1000) * 1000 + 1000 - now;
        performance.now = () => now;
        Date.now = () => now + wallClockOffset;
        Intl.DateTimeFormat = new Proxy(Intl.DateTimeFormat, {
            construct: (Format, parameters) => { lookupCount++; return new Format(...parameters) },
        });
        return [0, 990, 20].map(elapsed => {
            now += elapsed;
            for (let index = 0; index < 5; index++) walk.click();
            return lookupCount;
        });",
    );
    assert_eq!(lookup_counts, json!([1, 1, 2]));
}

#[test]
#[ignore = "needs Chromium"]
fn a_click_moves_a_bar_and_shows_a_toast_and_progress_survives_a_reload() {
    let browser = Browser::new();
    let get_fraction = || browser.run("return document.getElementById('marathon').position");
    let get_toasts = || browser.run("return document.getElementById('toast').textContent");
    browser.play();
    assert_eq!(get_fraction(), 0);
    browser.click("walk");
    assert_eq!((get_fraction(), get_toasts()), (json!(0.25), json!("")));
    browser.click("walk");
    assert_eq!((get_fraction(), get_toasts()), (json!(0.5), json!("Halfway: Marathon")));

    browser.post("/refresh", json!({}));
    browser.wait_for("0 of 4 unlocked");
    assert_eq!((get_fraction(), get_toasts()), (json!(0.5), json!("")));
    browser.run("walk.click(); walk.click()");
    assert_eq!((get_fraction(), get_toasts()), (json!(1), json!("Unlocked: Marathon")));
    browser.wait_for("1 of 4 unlocked");
    browser.wait("return `toast count: ${toast.childElementCount}`", "toast count: 0");
}
