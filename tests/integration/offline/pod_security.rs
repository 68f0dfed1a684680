use crate::need;
use crate::support::run::rules_of;
use crate::support::{data, sh};

#[test]
fn kubernetes_own_cases_get_their_verdicts_at_every_version() {
    let root = need!(data("pss"));
    let mut judged = 0;
    for level in ["baseline", "restricted"] {
        for minor in 0..=37 {
            let version = if minor == 37 { String::new() } else { format!("--pss-version v1.{minor}") };
            let folder = root.join(format!("{level}/v1.{minor}"));
            for result in
                sh(&format!("kubectl-safeguards dry-run {} -o json --pss-level {level} {version}", folder.display()))
                    .results()
            {
                let is_refused = rules_of(&result).iter().any(|rule| rule.starts_with("pss-"));
                assert_eq!(is_refused, result["file"].as_str().unwrap().contains("/fail/"), "{result}");
                judged += 1;
            }
        }
    }
    assert_eq!(judged, 4537);
}
