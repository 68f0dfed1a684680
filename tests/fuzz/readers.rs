//! Feeds bytes to the reader that `READER` names, and what it reads to the chain. A panic or a hang is the failure.
#![no_main]

use std::sync::LazyLock;

use admission::cluster_state::ClusterState;
use admission::config::{Configuration, PssLevel, Spec};
use admission::{Chain, Context, Snapshot};
use bumpalo::Bump;
use kubewarden_host::Modules;
use model::image::ImageRef;
use model::quantity::Quantity;
use report::{Format, TextOptions};
use safeguards::Safeguards;
use scan::files::FileScan;
use scan::groups::{GroupOptions, Groups};
use scan::{Purpose, ResultOptions, StoredObjects, User};
use server::webhook::review::Review;
use source::{Provenance, Source, parse_all};
use wasm::MemoryLimits;

static READER: LazyLock<String> = LazyLock::new(|| std::env::var("READER").unwrap());
static CONFIG: LazyLock<Configuration> = LazyLock::new(|| {
    let allowed_images = vec!["reg.io".into(), "*.example/a*".into()];
    let spec = Spec { pod_security_standards_level: Some(PssLevel::Restricted), allowed_images, ..Spec::default() };
    Configuration::new(spec, safeguards::all_rules()).unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match READER.as_str() {
    "manifest" => manifest(bytes),
    "review" => review(bytes),
    "quantity" => quantity(&String::from_utf8_lossy(bytes)),
    _ => image(&String::from_utf8_lossy(bytes)),
});

fn manifest(bytes: &[u8]) {
    let sources = [Source::decode("input".into(), bytes, Provenance::Stdin)];
    let mut arenas = Vec::new();
    let modules = &Modules::new(MemoryLimits { total_bytes: 0 }, None).into();
    // No group is gathered from the input, since one could name a registry.
    let groups =
        Groups::none(GroupOptions { config: &CONFIG, cluster: None, modules, purpose: Purpose::DryRun, only: &[] });
    let scan = FileScan {
        config: &CONFIG,
        default_namespace: "a",
        user: &User::default(),
        stored: &StoredObjects::default(),
        groups: &groups,
        options: ResultOptions { with_manifest: true, with_diff: true },
        wants_rewrites: true,
    };
    let (report, _) = scan.run(parse_all(&sources, &mut arenas, &|_| {}), ClusterState::default());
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
    let arena = Bump::new();
    let cluster = Snapshot::new(ClusterState::default());
    let review = Review::decode(bytes, &arena);
    let objects = review.objects(&CONFIG, &arena);
    let request = review.request(&objects, &arena);
    let admission = Chain(&[&Safeguards]).admit(&request, &Context::new(&CONFIG, &cluster, &arena));
    serde_json::to_string(&admission.expect("a mutation keeps an object readable").patch).unwrap();
}

fn quantity(text: &str) {
    let Ok(quantity) = text.parse::<Quantity>() else { return };
    assert_eq!(quantity.to_string().parse(), Ok(quantity));
    _ = quantity.as_stored().times(quantity).plus(quantity).to_string();
}

fn image(text: &str) {
    CONFIG.allowed_images.matches(text);
    ImageRef::parse(text).map(|image| image.name());
}
