use crate::support::{Folder, sh};

fn run(arguments: &str) -> crate::support::Run {
    sh(&format!("KUBECONFIG=/nonexistent kubectl-safeguards {arguments}"))
}

#[test]
fn mistakes_on_the_command_line_name_their_cure() {
    let web = "docs/examples/web.yaml";
    for (arguments, cure) in [
        ("dry-run".into(), "name what to check"),
        ("dry-run missing.yaml".into(), "missing.yaml: cannot read it: No such file"),
        (format!("dry-run --excluded-ns a {web}"), "Use -f docs/examples/web.yaml"),
        ("dry-run --allowed-images reg.io docs".into(), "Use -f docs"),
        (format!("dry-run {web} --pss-level Strict"), "Privileged, Baseline, Restricted"),
        (format!("dry-run {web} --rule probe=Warn"), "Did you mean \"probes\"?"),
        (format!("dry-run {web} --allowed-images '^reg.io/.+$'"), "no regular expression"),
        (format!("dry-run {web} --config {web}"), "it holds no configuration"),
        ("explain host-path".into(), "Did you mean \"pss-host-path\"?"),
        ("create --level Warn".into(), "no cluster is chosen"),
        ("show --kubeconfig README.md".into(), "README.md is not a valid kubeconfig"),
        ("dry-run --live".into(), "no cluster is chosen"),
    ] as [(String, &str); 12]
    {
        run(&arguments).exits(2).says(cure);
    }
    run("--help").ok().says("Usage: kubectl safeguards <COMMAND>");
}

#[test]
fn a_mistake_in_a_configuration_is_shown_at_its_line() {
    let folder = Folder::new();
    let head = "apiVersion: kubectl-safeguards.dev/v1\nkind: DeploymentSafeguards\nspec:\n  level: Warn\n";
    let check = |rest: &str| {
        run(&format!("dry-run docs/examples/web.yaml --config {}", folder.write("c.yaml", format!("{head}{rest}"))))
    };
    check("  alowedImages: []\n")
        .exits(2)
        .says("c.yaml:5:3: spec.alowedImages: there is no field")
        .says("Did you mean \"allowedImages\"?");
    check("  exemptions:\n  - rules: [probes, latest]\n    reason: a\n")
        .exits(2)
        .says("c.yaml:6:21:")
        .says("Did you mean \"latest-tag\"?");
    check("level: Enforce\n").exits(2).says("settings go under spec");
    check("  excludedNamespaces:\n").ok().says("1 warned");
}

#[test]
fn a_cluster_that_is_down_or_silent_is_named() {
    let (folder, listener) = (Folder::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let server = format!("http://{}", listener.local_addr().unwrap());
    let config = format!(
        "{{current-context: a, contexts: [{{name: a, context: {{cluster: a}}}}], clusters: [{{name: a, cluster: {{server: '{server}'}}}}]}}"
    );
    let config = folder.write("config", config);
    run(&format!("show --kubeconfig {config} --request-timeout 200ms")).exits(2).says("no answer within 200ms");
    drop(listener);
    for command in
        ["create --level Warn", "update --suspend", "delete --yes", "show", "list", "wait --exists", "dry-run --live"]
    {
        run(&format!("{command} --kubeconfig {config}"))
            .exits(2)
            .says(&format!("cannot reach the cluster at {server}: Connection refused"));
    }
}
