//! Feeds bytes to the reader that `READER` names, and what it reads to the engine. A panic or a hang is the failure.
#![no_main]

use std::sync::LazyLock;

use bumpalo::Bump;
use kubectl_safeguards::config::{Policy, PssLevel, Sender, Spec};
use kubectl_safeguards::engine::{self, Context, Request};
use kubectl_safeguards::host::Modules;
use kubectl_safeguards::model::facts::Facts;
use kubectl_safeguards::model::image::ImageRef;
use kubectl_safeguards::model::object::Object;
use kubectl_safeguards::model::quantity::Quantity;
use kubectl_safeguards::report::{Format, TextOptions};
use kubectl_safeguards::scan::{Extras, Purpose, StoredObjects};
use kubectl_safeguards::scan::files::FileScan;
use kubectl_safeguards::scan::groups::{Groups, Setting};
use kubectl_safeguards::source::{Provenance, Source, parse_all};
use kubectl_safeguards::wasm::MemoryLimits;
use kubectl_safeguards::webhook::review::Review;

static READER: LazyLock<String> = LazyLock::new(|| std::env::var("READER").unwrap());
static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let allowed_images = vec!["reg.io".into(), "*.example/a*".into()];
    Policy::new(Spec { pod_security_standards_level: Some(PssLevel::Restricted), allowed_images, ..Spec::default() })
        .unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match READER.as_str() {
    "manifest" => manifest(bytes),
    "review" => review(bytes),
    "quantity" => quantity(&String::from_utf8_lossy(bytes)),
    _ => image(&String::from_utf8_lossy(bytes)),
});

fn manifest(bytes: &[u8]) {
    let (sources, mut arenas) = ([Source::decode("input".into(), bytes, Provenance::Stdin)], Vec::new());
    let (stored, modules) = (StoredObjects::default(), &Modules::new(MemoryLimits { total_bytes: 0 }, None).into());
    // No group is gathered from the input, since one could name a registry.
    let setting =
        Setting { policy: &POLICY, cluster: None, modules, has_files: true, purpose: Purpose::Check, only: &[] };
    let scan = FileScan {
        policy: &POLICY,
        default_namespace: "a",
        stored: &stored,
        groups: &Groups::new(setting),
        extras: Extras { manifest: true, diff: true },
        wants_rewrites: true,
    };
    let (report, _) = scan.run(parse_all(&sources, &mut arenas, &|_| {}), &mut Facts::default());
    let options = TextOptions {
        colour: false,
        width: 80,
        verbose: false,
        quiet: false,
        is_terminal: false,
        lists_findings: true,
    };
    report.write(Format::Text, options, &mut std::io::sink()).unwrap();
}

fn review(bytes: &[u8]) {
    let (arena, facts) = (Bump::new(), Facts::default());
    let review = Review::decode(bytes, &arena);
    let (Ok(object), old) = (Object::read(review.object, &[]), Object::read(review.old_object, &[]).ok()) else {
        return;
    };
    let request = Request { object: &object, old: old.as_ref(), namespace: "a", sender: Sender::Person };
    let evaluation =
        engine::evaluate(request, Context { policy: &POLICY, facts: &facts, now: Default::default() }, &arena);
    serde_json::to_string(&evaluation.expect("a mutation keeps an object readable").patch).unwrap();
}

fn quantity(text: &str) {
    let Ok(quantity) = text.parse::<Quantity>() else { return };
    assert_eq!(quantity.to_string().parse(), Ok(quantity));
    _ = quantity.as_stored().times(quantity).plus(quantity).to_string();
}

fn image(text: &str) {
    POLICY.allowed_images.matches(text);
    ImageRef::parse(text).map(|image| image.name());
}
