use crate::support::{Folder, program, sh};

#[test]
#[ignore = "needs kubectl"]
fn kubectl_completes_levels_rules_and_flags_through_the_shim() {
    program("kubectl");
    let folder = Folder::new();
    folder.sh("kubectl safeguards completion kubectl | install /dev/stdin kubectl_complete-safeguards").ok();
    let offers = |line: &str| {
        let offered = folder.sh(&format!("PATH=$PWD:$PATH kubectl __complete safeguards {line}")).ok().out;
        offered.lines().map(|line| line.split('\t').next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(offers("create --level ''"), "Warn Enforce :4");
    assert_eq!(offers("create --level=E"), "Enforce :4");
    assert_eq!(offers("d"), "dry-run delete :4");
    assert_eq!(offers("explain pss-run"), "pss-run-as-non-root pss-run-as-user :4");
    assert_eq!(offers("update --rule lat"), "latest-tag= :6");
    assert_eq!(offers("update --rule probes=D"), "probes=Disabled probes=Default :4");
    assert_eq!(offers("dry-run kubectl_"), "kubectl_complete-safeguards :4");
}

#[test]
#[ignore = "needs zsh, fish"]
fn each_shell_gets_a_script_that_it_accepts() {
    program("zsh");
    program("fish");
    let words = "COMP_WORDS=(kubectl-safeguards create --pss-level R) COMP_CWORD=3 COMP_TYPE=9";
    let in_bash = format!(
        "source <(kubectl-safeguards completion bash); {words}; _clap_complete_kubectl_safeguards x R; echo $COMPREPLY"
    );
    assert_eq!(sh(&in_bash).ok().out, "Restricted\n");
    let in_fish =
        "kubectl-safeguards completion fish | source; complete -C \"kubectl-safeguards create --pss-level R\"";
    assert_eq!(sh(&format!("fish --no-config -c '{in_fish}'")).ok().out, "Restricted\n");
    sh("kubectl-safeguards completion zsh | zsh -n").ok();
    sh("kubectl-safeguards completion PowerShell").ok().says("Register-ArgumentCompleter");
}
