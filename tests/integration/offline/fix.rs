use std::os::unix::fs::PermissionsExt;

use super::reading::we_read;
use crate::support::objects::{Spoil, pod};
use crate::support::{Folder, data};

const BEFORE: &str = "\
# The job.
apiVersion: v1
kind: Pod
metadata: &meta
    name: 'a'   # quoted
spec:
    restartPolicy: Never
    containers:
        -   name: a
            image: \"a:1\"
            resources:
                requests: {cpu: \"5m\", memory: 1Gi}  # tiny
        -   name: b
            image: b:1

    # The end.
    hostname: a
";

fn after() -> String {
    let amounts = "\n                    cpu: 500m\n                    memory: 2048Mi";
    let resources =
        format!("b:1\n            resources:\n                requests:{amounts}\n                limits:{amounts}");
    BEFORE.replace("\"5m\"", "\"100m\"").replace("b:1", &resources)
}

#[test]
fn a_fix_keeps_layout_encoding_permissions_and_links() {
    type Save = fn(&str) -> Vec<u8>;
    let savers: [Save; 4] = [
        |text| text.into(),
        |text| text.trim_end().into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for save in savers {
        let folder = Folder::new();
        let path = folder.write("real.yaml", save(BEFORE));
        folder.sh("chmod 640 real.yaml && ln -s real.yaml link.yaml").ok();
        folder
            .safeguards("dry-run link.yaml --diff")
            .ok()
            .says("@@ -9,9 +9,16 @@")
            .says("+                requests: {cpu: \"100m\"");
        assert_eq!(std::fs::read(&path).unwrap(), save(BEFORE));
        folder.safeguards("dry-run link.yaml --fix").ok().says("Fixed link.yaml").never_says("mutated");
        assert_eq!(String::from_utf8_lossy(&std::fs::read(&path).unwrap()), String::from_utf8_lossy(&save(&after())));
        assert_eq!(std::fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
        folder.safeguards("dry-run link.yaml --fix").ok().never_says("Fixed");
        assert_eq!(folder.sh("test -L link.yaml && ls -A").ok().out, "link.yaml\nreal.yaml\n");
    }
}

#[test]
fn a_file_and_a_link_to_it_are_fixed_once() {
    let folder = Folder::new();
    folder.write("real.yaml", BEFORE);
    folder.sh("ln -s real.yaml same.yaml").ok();
    folder.safeguards("dry-run . --fix").ok().says("1 object").never_says("same.yaml");
    assert_eq!(folder.read("same.yaml"), after());
}

#[test]
fn long_lists_are_fixed_like_short_ones() {
    let as_item = |text: &str| {
        format!(
            "  - {}\n",
            text.strip_prefix("# The job.\n").unwrap().replace("&meta", "").trim_end().replace('\n', "\n    ")
        )
    };
    let as_list = |text: &str| format!("apiVersion: v1\nkind: List\nitems:\n{}", as_item(text).repeat(40));
    let folder = Folder::new();
    folder.write("list.yaml", format!("x:\n    y: sets the indent\n{}", as_list(BEFORE)));
    folder.safeguards("dry-run list.yaml --fix").ok().says("Fixed");
    assert_eq!(folder.read("list.yaml"), format!("x:\n    y: sets the indent\n{}", as_list(&after())));

    let item = "  {metadata: {name: a}, spec: {containers: [{name: a, image: a}]}},\n";
    let [short, long] = [2, 40].map(|count| {
        folder.write("flow.yaml", format!("apiVersion: v1\nkind: PodList\nitems: [\n{}]\n", item.repeat(count)));
        folder.safeguards("dry-run flow.yaml --fix").says("Fixed");
        folder.read("flow.yaml")
    });
    let fixed_item = short.lines().nth(3).unwrap();
    assert!(fixed_item.contains("500m") && long.lines().filter(|line| *line == fixed_item).count() == 40, "{long}");
}

#[test]
fn each_way_to_write_a_value_is_fixed_in_its_own_style() {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  - name: a\n    image: a:1\n";
    let amounts = "\n        cpu: 500m\n        memory: 2048Mi";
    let added = &format!("\n      requests:{amounts}\n      limits:{amounts}\n");
    let node = "apiVersion: v1\nkind: Node\nmetadata: {name: a}\nspec:\n  taints:";
    let (reserved, own) =
        ("key: CriticalAddonsOnly\n    effect: NoSchedule", "key: own # mine\n    effect: NoSchedule");
    let script = "    args:\n    - |\n      echo\n      # part of it\n";
    for (head, before, after) in [
        (pod, "    resources: {} # none\n".into(), format!("    resources: # none{added}")),
        (pod, "    resources:\n  hostname: a\n".into(), format!("    resources:{added}  hostname: a\n")),
        (pod, "    resources: ~\n".into(), format!("    resources:{added}")),
        (pod, "    env:\n  hostname: a\n".into(), format!("    env:\n    resources:{added}  hostname: a\n")),
        (pod, format!("{script}\n  hostname: é\n"), format!("{script}    resources:{added}\n  hostname: é\n")),
        (
            pod,
            "    args: &x [\n      é,\n    ]\n    command: *x # same\n".into(),
            format!("    args: &x [\n      é,\n    ]\n    command: *x # same\n    resources:{added}"),
        ),
        (
            pod,
            "    resources: &r {requests: {cpu: 1, memory: , }}\n".into(),
            "    resources: &r {requests: {cpu: 1, memory: 2048Mi , }, limits: {memory: 2048Mi}}\n".into(),
        ),
        (
            node,
            format!("\n  - {reserved}\n  # Stays.\n  - {own}\n  - {reserved}\n"),
            format!("\n  # Stays.\n  - {own}\n"),
        ),
        (
            pod,
            "    resources:\n      requests:\n        cpu: |-\n          5m\n        memory: 1Gi\n".into(),
            "    resources:\n      requests:\n        cpu: 100m\n        memory: 1Gi\n".into(),
        ),
        (
            node,
            " [{key: CriticalAddonsOnly}, {key: own}, {key: CriticalAddonsOnly}]\n".into(),
            " [{key: own}]\n".into(),
        ),
        (node, format!("\n  - {reserved}\n  podCIDR: a\n"), " []\n  podCIDR: a\n".into()),
    ] {
        let folder = Folder::new();
        folder.write("a.yaml", format!("{head}{before}"));
        folder.safeguards("dry-run a.yaml --fix").says("Fixed");
        assert_eq!(folder.read("a.yaml"), format!("{head}{after}"));
    }
}

#[test]
fn json_stays_json_and_lists_are_fixed_in_place() {
    let (folder, bare) = (Folder::new(), pod("a").bare());
    let items = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": [pod("b"), bare]});
    folder.write("pretty.json", format!("{items:#}\n"));
    folder.write("odd.json", bare.to_string().replace("\"spec\":", "\n \"spec\" : "));
    folder.safeguards("dry-run . --fix").ok().never_says("not fixed");
    let [pretty, odd] =
        ["pretty.json", "odd.json"].map(|name| serde_json::from_str::<serde_json::Value>(&folder.read(name)).unwrap());
    assert_eq!(odd["spec"]["containers"][0]["resources"]["limits"]["cpu"], "500m");
    assert_eq!((&pretty["items"][1], format!("{pretty:#}\n")), (&odd, folder.read("pretty.json")));
}

#[test]
fn what_cannot_be_fixed_faithfully_is_left_alone() {
    let folder = Folder::new();
    let head = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  restartPolicy: Never\n  containers:\n";
    let shared = "  - {name: a, image: 'a:1', resources: {requests: &tiny {cpu: 1m, memory: 1Gi}}}\n";
    let unshareable = format!("{BEFORE}---\n{head}{shared}  overhead: *tiny\n");
    folder.write("alias.yaml", &unshareable);
    folder
        .safeguards("dry-run alias.yaml --fix")
        .ok()
        .says("alias.yaml:19:1: not fixed: a value to change is shared through an alias");
    assert_eq!(folder.read("alias.yaml"), unshareable);

    let both = format!("{head}{shared}  - {{name: b, image: 'b:1', resources: {{requests: *tiny}}}}\n");
    folder.write("both.yaml", &both);
    folder.safeguards("dry-run both.yaml --fix").ok();
    assert_eq!(folder.read("both.yaml"), both.replace("1m", "100m"));

    let latin1 = [b"# caf\xe9\n", BEFORE.as_bytes()].concat();
    let path = folder.write("latin1.yaml", &latin1);
    folder.safeguards("dry-run latin1.yaml --fix").exits(2).says("is not valid UTF-8");
    assert_eq!(std::fs::read(path).unwrap(), latin1);
    folder.safeguards("dry-run - --fix < alias.yaml").says("not fixed");
}

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  - name: a\n    image: a:1\n";
const NODE: &str = "apiVersion: v1\nkind: Node\nmetadata: {name: a}\nspec:\n  taints:";

#[test]
fn comments_and_anchors_are_kept() {
    let amounts = "\n        cpu: 500m\n        memory: 2048Mi";
    let added = format!("\n      requests:{amounts}\n      limits:{amounts}\n");
    let resources = &format!("{POD}    resources:");
    let cpu = &format!("{resources}\n      limits: {{cpu: 1}}\n      requests:\n        memory: 1Gi\n        cpu:");
    for (head, before, after) in [
        (cpu.as_str(), " # ticket\n          5m\n", " # ticket\n          100m\n"),
        (
            cpu,
            " &c # one\n          # two\n          '5m' # three\n",
            " &c # one\n          # two\n          '100m' # three\n",
        ),
        (cpu, " |- # ticket\n          5m\n", " |- # ticket\n          100m\n"),
        (resources, " # ticket\n", &format!(" # ticket{added}")),
        (resources, " &r {}\n", &format!(" &r{added}")),
        (resources, " &r {} # none\n", &format!(" &r # none{added}")),
        (resources, "\n      # above\n      {}\n", &format!("\n      # above{added}")),
        (NODE, " &t # why\n  - key: CriticalAddonsOnly\n", " &t [] # why\n"),
        (NODE, " [\n    {key: own}, # mine\n    {key: CriticalAddonsOnly}\n  ]\n", " [\n    {key: own}, # mine\n  ]\n"),
        (
            NODE,
            " [\n    {key: CriticalAddonsOnly},\n    # mine\n    {key: own}]\n",
            " [\n    # mine\n    {key: own}]\n",
        ),
        (NODE, "\n  - {key: CriticalAddonsOnly, value: 'a #b &c'}\n  - key: own # mine\n", "\n  - key: own # mine\n"),
    ] {
        for newline in ["\n", "\r\n"] {
            let folder = Folder::new();
            folder.write("a.yaml", format!("{head}{before}").replace('\n', newline));
            folder.safeguards("dry-run a.yaml --fix").says("Fixed");
            assert_eq!(folder.read("a.yaml"), format!("{head}{after}").replace('\n', newline));
        }
    }
}

#[test]
fn a_file_that_would_lose_a_comment_or_an_anchor_is_left_alone() {
    for (head, rest, cause) in [
        (POD, "    resources: { # inside\n    }\n", "the comment on line 9"),
        (NODE, "\n  - key: CriticalAddonsOnly # why\n  - key: own\n", "the comment on line 7"),
        (NODE, " [{key: own}, # mine\n    {key: CriticalAddonsOnly}]\n", "the comment on line 6"),
        (NODE, "\n  - key: &k CriticalAddonsOnly\n  - key: own\n", "the anchor on line 7"),
        (NODE, " [{key: CriticalAddonsOnly}, &mine {key: own}]\n", "the anchor on line 6"),
    ] {
        let (folder, text) = (Folder::new(), format!("---\n{head}{rest}"));
        folder.write("a.yaml", &text);
        folder.safeguards("dry-run a.yaml --fix").says(&format!("not fixed: {cause} would be lost"));
        assert_eq!(folder.read("a.yaml"), text);
    }
}

/// An ACL as Linux stores it. The owner and user 1234 may read and write, and the group and others may do nothing.
#[cfg(target_os = "linux")]
fn acl() -> Vec<u8> {
    let mut bytes = 2u32.to_le_bytes().to_vec();
    for (tag, rights, id) in [(1u16, 6u16, !0u32), (2, 6, 1234), (4, 0, !0), (16, 6, !0), (32, 0, !0)] {
        bytes.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    bytes
}

#[test]
#[ignore = "needs a file system with ACLs"]
#[cfg(target_os = "linux")]
fn a_fix_keeps_acls_and_extended_attributes_and_inherits_none() {
    const ACL: &str = "system.posix_acl_access";
    let folder = Folder::new();
    let [marked, plain] = ["marked.yaml", "plain.yaml"].map(|name| folder.write(name, BEFORE));
    let is_set = xattr::set(&marked, ACL, &acl()).and(xattr::set(&marked, "user.team", b"shop"));
    is_set.expect("this test needs a file system with ACLs and extended attributes");
    xattr::set(folder.path(), "system.posix_acl_default", &acl()).unwrap();
    let modes = folder.sh("stat -c '%n %a' *").ok().out;
    folder.safeguards("dry-run . --fix").ok();
    assert_eq!([folder.read("marked.yaml"), folder.read("plain.yaml")], [after(), after()]);
    assert_eq!(xattr::get(&marked, ACL).unwrap(), Some(acl()));
    assert_eq!(xattr::get(&marked, "user.team").unwrap().unwrap(), b"shop");
    assert_eq!(xattr::get(&plain, ACL).unwrap(), None);
    assert_eq!(folder.sh("stat -c '%n %a' *").ok().out, modes);
}

#[test]
#[ignore = "needs root"]
#[cfg(target_os = "linux")]
fn a_fix_keeps_the_owner() {
    crate::support::program("setpriv");
    let folder = Folder::new();
    for name in ["root.yaml", "shared.yaml", "theirs.yaml"] {
        folder.write(name, BEFORE);
    }
    assert_eq!(folder.sh("id -u").ok().out, "0\n", "this test needs root, to make files that belong to someone else");
    folder.sh("chown 1234:5678 * && chmod 640 root.yaml && chmod 660 shared.yaml && chmod 644 theirs.yaml").ok();
    let owners = folder.sh("stat -c '%n %u:%g %a' *").ok().out;
    folder.safeguards("dry-run root.yaml --fix").ok();
    // Without its capabilities, root is just another member of the group.
    let as_member =
        "TMPDIR=. setpriv --groups 5678 --bounding-set -all --inh-caps -all kubectl-safeguards dry-run --fix";
    folder.sh(&format!("{as_member} shared.yaml")).ok();
    folder.sh(&format!("{as_member} theirs.yaml")).exits(2).says("not fixed: cannot write it");
    assert_eq!([folder.read("root.yaml"), folder.read("shared.yaml")], [after(), after()]);
    assert_eq!(folder.read("theirs.yaml"), BEFORE);
    assert_eq!(folder.sh("stat -c '%n %u:%g %a' $(ls -A)").ok().out, owners);
}

#[test]
fn a_file_with_another_hard_link_is_left_alone() {
    let folder = Folder::new();
    folder.write("a.yaml", BEFORE);
    folder.sh("ln a.yaml b.yaml").ok();
    folder.safeguards("dry-run a.yaml --fix").ok().says("not fixed: it has another hard link");
    assert_eq!(folder.sh("test a.yaml -ef b.yaml && cat a.yaml").ok().out, BEFORE);
}

#[test]
fn a_failed_write_loses_nothing() {
    let (folder, text) = (Folder::new(), format!("{BEFORE}#{}\n", "-".repeat(1000 - BEFORE.len())));
    folder.write("a.yaml", &text);
    // The old text fits in 1 KiB, and the new one does not.
    folder
        .sh("trap '' XFSZ && ulimit -f 1 && kubectl-safeguards dry-run a.yaml --fix")
        .exits(2)
        .says("cannot write it");
    assert_eq!((folder.read("a.yaml"), folder.sh("ls -A").ok().out), (text, "a.yaml\n".into()));
}

#[test]
fn a_patched_base_and_its_patch_are_left_alone_however_they_are_named() {
    for has_git in [true, false] {
        let folder = Folder::new();
        folder.write("app/base/pod.yaml", BEFORE);
        folder.write("app/base/kustomization.yaml", "resources: [pod.yaml]");
        folder.write("app/prod/patch.yaml", BEFORE);
        folder.write("app/prod/kustomization.yaml", "resources: [../base]\npatches: [{path: patch.yaml}]");
        if has_git {
            folder.write("app/.git/HEAD", "");
        }
        let elsewhere = Folder::new();
        elsewhere.sh(&format!("ln -s '{}/app/base' linked && ln -s linked/pod.yaml .", folder.path().display())).ok();
        for run in [
            folder.safeguards("dry-run app --fix"),
            folder.safeguards("dry-run app/base --fix"),
            folder.safeguards("dry-run app/base app/prod --fix"),
            folder.safeguards("dry-run app/base/pod.yaml --fix"),
            folder.sh("cd app/base && kubectl-safeguards dry-run . --fix"),
            folder.sh("cd app/base && kubectl-safeguards dry-run pod.yaml --fix"),
            folder.sh("cd app/base && HOME=$(dirname \"$PWD\") kubectl-safeguards dry-run . --fix"),
            elsewhere.safeguards("dry-run linked --fix"),
            elsewhere.safeguards("dry-run pod.yaml --fix"),
        ] {
            run.ok().says("not fixed: a kustomization may patch it").says("prod/kustomization.yaml");
        }
        folder.safeguards("dry-run app/prod/patch.yaml --fix").says("it is a patch of app/prod/kustomization.yaml");
        assert_eq!([folder.read("app/base/pod.yaml"), folder.read("app/prod/patch.yaml")], [BEFORE, BEFORE]);

        folder.write("app/base/unlisted.yaml", BEFORE);
        folder.safeguards("dry-run app --fix").says("Fixed app/base/unlisted.yaml");
    }
}

#[test]
fn only_what_a_kustomization_in_the_repository_may_patch_is_left_alone() {
    let flux = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nspec:\n  path: ./a/b";
    let argo = "apiVersion: argoproj.io/v1alpha1\nkind: Application\nspec:\n  source:\n    path: middle";
    let overlay = "prod/kustomization.yaml";
    for (name, text, is_fixed) in [
        (overlay, "resources: [../middle]\nnamespace: prod\npatches: []", true),
        (overlay, "resources: [../middle]\ncomponents: [../adds]", true),
        (overlay, "resources: [../adds]\npatches: [{patch: inline}]", true),
        (overlay, "resources: [../middle, .]\npatches: [{patch: inline}]", false),
        (overlay, "bases: [../middle]\nPatchesStrategicMerge: [inline]", false),
        (overlay, "resources: [../a/b/c/d/base/pod.yaml]\nreplacements: [{source: {}}]", false),
        (overlay, "resources: [../middle]\ncomponents: [../patches]", false),
        (overlay, "resources: [../middle]\ncomponents: [missing]", false),
        (overlay, "resources: [../middle]\npatches: [{unfinished", false),
        (overlay, "transformers: ['{kind: PatchTransformer, path: ../a/b/c/d/base/pod.yaml}']", false),
        (overlay, "transformers: [../transformers]", false),
        ("prod/flux.yaml", flux, true),
        ("prod/flux.yaml", &format!("{flux}\n  patches: [{{patch: inline}}]"), false),
        ("prod/argo.yaml", &format!("{argo}\n    kustomize: {{patches: [{{patch: inline}}]}}"), false),
    ] {
        let folder = Folder::new();
        folder.write(".git/HEAD", "");
        folder.write("a/b/c/d/base/.git", "gitdir: a submodule");
        folder.write("a/b/c/d/base/pod.yaml", BEFORE);
        folder.write("a/b/c/d/base/kustomization.yaml", "resources: [pod.yaml]");
        folder.write("middle/Kustomization", "resources: [../a/b/c/d/base]");
        folder.write("adds/kustomization.yml", "kind: Component");
        folder.write("patches/kustomization.yml", "kind: Component\npatches: [{patch: inline}]");
        folder.write("transformers/kustomization.yaml", "resources: [merge.yaml]");
        folder.write("transformers/merge.yaml", "paths: [../a/b/c/d/base/pod.yaml]");
        folder.write(name, text);
        folder.sh("cd a/b/c/d/base && kubectl-safeguards dry-run pod.yaml --fix").ok();
        assert_eq!(folder.read("a/b/c/d/base/pod.yaml") != BEFORE, is_fixed, "{text}");
    }
}

#[test]
#[ignore = "needs the test data"]
fn fixing_real_manifests_changes_only_the_lines_that_it_must() {
    let root = data("manifests");
    let copy = Folder::new();
    copy.sh(&format!("cp -r --no-preserve=mode {}/. .", root.display())).ok();
    let mut expected = we_read(copy.safeguards("dry-run . -o manifests").out.as_bytes()).unwrap();
    copy.safeguards("dry-run . --fix").exits(1).never_says("not fixed");
    let changes = copy.sh(&format!("diff -r {} .", root.display())).out;
    let removed: Vec<&str> = changes.lines().filter_map(|line| line.strip_prefix('<')).map(str::trim).collect();
    let is_amount = |line: &&str| line.starts_with("cpu: ") || line.starts_with("memory: ") || *line == "resources: {}";
    assert!(removed.len() > 20 && removed.iter().all(is_amount), "{removed:?}");

    let fixed = we_read(copy.safeguards("dry-run . -o manifests").out.as_bytes()).unwrap();
    for (expected, fixed) in expected.iter_mut().zip(&fixed) {
        assert!(!fixed.to_string().contains("injected-limits"));
        expected["metadata"] = fixed["metadata"].clone();
        assert_eq!(expected, fixed);
    }
    assert_eq!(copy.safeguards("dry-run . --fix -o json").never_says("Fixed").json()["summary"]["mutated"], 0);
}
