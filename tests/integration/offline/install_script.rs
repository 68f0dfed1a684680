use crate::support::release::Release;
use crate::support::{Folder, repository};

#[test]
#[ignore = "needs Debian"]
fn archives_are_reproducible_and_the_manifest_is_filled_in() {
    let release = Release::serve_small();
    let sums = release.folder.read("dist/checksums.txt");
    release.folder.sh("touch dist/bin/*/* && cd dist && sha256sum --check checksums.txt").ok();
    release.package();
    assert_eq!(release.folder.read("dist/checksums.txt"), sums);
    assert_eq!(release.folder.sh("tar -tzf dist/*.tar.gz").ok().out, "LICENSE\nkubectl-safeguards\n");
    let manifest = release.folder.read("dist/safeguards.yaml");
    assert!(
        !manifest.contains('@') && manifest.contains(&sums[..64]) && manifest.matches("uri:").count() == 1,
        "{manifest}"
    );
}

#[test]
#[ignore = "needs Debian"]
fn a_failed_installation_leaves_the_old_version_working() {
    let release = Release::serve_small();
    let (folder, url) = (&release.folder, &release.url);
    let install = |flags: &str| release.at_home(&format!("sh ../dist/install.sh {flags}"));
    install(&format!("--version v{}", model::VERSION)).ok().says("Installed").never_says("not on your PATH");
    install("--prefix=elsewhere").ok().says("elsewhere/bin is not on your PATH");
    let installed = || release.at_home("kubectl-safeguards --version; ls -Ai .local/bin").ok().out;
    let before = installed();

    folder.sh("mkdir corrupt empty && cp dist/*.tar.gz dist/checksums.txt corrupt && cp dist/checksums.txt empty && echo >> corrupt/*.tar.gz").ok();
    install(&format!("--base-url {url}/corrupt/")).exits(1).says("does not match its checksum");
    install(&format!("--base-url {url}/empty")).exits(1).says("cannot download").says(".tar.gz");
    install("--version 99.0.0").exits(1).says("/releases/download/v99.0.0/");
    install(&format!("--base-url {url}/dist --version 99.0.0")).exits(1).says("not 99.0.0");
    install("--prefix /proc/nowhere").exits(1).says("cannot write to /proc/nowhere/bin");
    folder.write("other-os/uname", "#!/bin/sh\necho Plan9");
    release
        .at_home("chmod +x ../other-os/uname; PATH=../other-os:$PATH sh ../dist/install.sh")
        .exits(1)
        .says("no release for Plan9");
    assert_eq!(installed(), before);

    install("").ok();
    assert_ne!(installed(), before);
    install("--uninstall").ok();
    assert_eq!(release.at_home("ls -A .local/bin").out, "");
}

#[test]
fn a_truncated_script_runs_nothing() {
    let folder = Folder::new();
    let each_length = format!(
        "for n in $(seq 130 37 $(($(wc -c <{0}) - 2))); do head -c $n {0} | HOME=$PWD sh 2>/dev/null && echo ran; done",
        repository().join("install.sh").display()
    );
    assert_eq!(folder.sh(&format!("{each_length}; ls -A")).out, "");
}
