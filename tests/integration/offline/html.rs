//! The page, in a real browser, and CSV, in a real parser.

use serde_json::{Value, json};

use crate::support::browser::{Browser, ENTER, TAB};
use crate::support::objects::{Spoil, deployment, list, pod};
use crate::support::run::{dry_run, piped};
use crate::support::{Folder, eventually};

#[test]
#[ignore = "needs Chromium"]
fn a_report_of_twenty_thousand_objects_is_searched_filtered_and_opened() {
    let (browser, folder) = (Browser::start(), Folder::new());
    let object = |index: usize| {
        let object = deployment(&format!("app-{index}"))
            .with(json!({"metadata": {"namespace": format!("team-{}", index % 200)}}));
        match index % 4 {
            _ if index == 12_345 => object.privileged(),
            0 => object,
            1 => object.image("nginx"),
            _ => object
                .with_container(json!({"name": format!("c{index}"), "securityContext": null, "readinessProbe": null})),
        }
    };
    let objects: Vec<String> = (0..20_000).map(|index| object(index).to_string()).collect();
    let page = folder.write("report.html", dry_run(objects.join("\n"), "--pss-level Restricted -o html").exits(1).out);
    browser.open(&page);
    println!("usable after {} ms", browser.evaluate("performance.getEntriesByType('navigation')[0].loadEventEnd"));
    assert_eq!((browser.text("#percent"), browser.text("#count")), ("25%".into(), "20,000 of 20,000".into()));

    // With the keyboard alone.
    browser.press("/app-12345 PRIVILEGED");
    assert_eq!(browser.text("#count"), "1 of 20,000");
    browser.press(&[TAB.repeat(5).as_str(), ENTER].concat());
    eventually("the finding", || browser.text(".finding").contains("pss-privileged"));
    for part in ["spec.template.spec.containers[0].securityContext.privileged", "<stdin>:12346", "Remedy"] {
        assert!(browser.text(".finding").contains(part), "{part} in {}", browser.text(".finding"));
    }

    browser.click("#clear");
    browser.click(".chart [data-rule='latest-tag']");
    assert_eq!(browser.text("#count"), "4,999 of 20,000");
    browser.click("#more");
    assert_eq!(browser.evaluate("document.querySelectorAll('details').length"), 100);
    browser.click("select[name=namespace] option[value='team-1']");
    assert_eq!(browser.text("#count"), "100 of 20,000");
    let address = browser.evaluate("location.hash");
    browser.open("/dev/null");
    browser.open(&format!("{page}{}", address.as_str().unwrap()));
    assert_eq!(browser.text("#count"), "100 of 20,000");
    browser.click("[data-result=allowed]");
    assert_eq!(browser.text("#count"), "5,000 of 20,000");

    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.emulate("setEmulatedMedia", json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}));
    assert_ne!(background(), light);
    browser.emulate(
        "setDeviceMetricsOverride",
        json!({"width": 360, "height": 740, "deviceScaleFactor": 2, "mobile": true}),
    );
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 360);
    assert_eq!(
        (browser.evaluate("performance.getEntriesByType('resource')"), browser.complaints()),
        (json!([]), json!([]))
    );
}

const MARKUP: &str = "</script><script>document.title='run'</script><img src=x><!--\"'";

fn hostile() -> Value {
    let named = |name: &str| {
        pod(name).image(name).with(json!({"metadata": {"namespace": name}})).with_container(json!({
            "name": name, "livenessProbe": null, "env": [{"name": "PASSWORD", "value": "hunter2"}],
        }))
    };
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"password": "hunter2"}});
    let unreadable = pod("a").with(json!({"metadata": {"labels": {MARKUP: 1}}}));
    list([MARKUP, "=1+1", "@SUM(A1)", "a;-2", "+1\r\n=2,\"b\""].map(named).into_iter().chain([secret, unreadable]))
}

#[test]
#[ignore = "needs Chromium"]
fn markup_stays_text_in_the_page() {
    let (browser, folder) = (Browser::start(), Folder::new());
    let run = dry_run(hostile().to_string(), "--allowed-images quay.io -o html").exits(2).never_says("hunter2");
    browser.open(&folder.write("report.html", run.out));
    browser.click("[data-namespace^='</script>']");
    browser.press(ENTER);
    eventually("the findings", || !browser.text(".finding").is_empty());
    assert!(browser.text("details").matches(MARKUP).count() >= 4, "{}", browser.text("details"));
    assert!(browser.text("#errors").contains("<img src=x>") && browser.text("#errors").contains("incomplete"));
    assert_eq!(
        browser.evaluate("[document.title, document.scripts.length, document.images.length]"),
        json!(["Dry run · kubectl safeguards", 2, 0])
    );
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
fn no_cell_of_the_csv_is_a_formula() {
    let run = dry_run(hostile().to_string(), "--allowed-images quay.io -o csv").exits(2).never_says("hunter2");
    let read = |delimiter: char| -> Vec<Vec<String>> {
        let script = format!(
            "import csv, json, sys; json.dump(list(csv.reader(sys.stdin, delimiter='{delimiter}')), sys.stdout)"
        );
        serde_json::from_value(piped(&format!("python3 -c \"{script}\""), &run.out).ok().json()).unwrap()
    };
    let rows = read(',');
    assert!(rows.iter().all(|row| row.len() == 13) && rows[1][4] == "error");
    for name in [MARKUP, "'=1+1", "'@SUM(A1)", "s"] {
        assert!(rows.iter().any(|row| row[3] == name), "{name}");
    }
    for cell in rows.iter().chain(&read(';')).flatten() {
        assert!(!cell.starts_with(['=', '+', '-', '@', '\t', '\r']), "{cell}");
    }
}
