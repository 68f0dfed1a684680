//! One file for each check. A new check is its file and a line in this list, whose order is that of the findings.

use crate::Check;

macro_rules! checks {
    ($($file:ident,)*) => {
        $(pub(crate) mod $file;)*
        pub static CHECKS: &[&Check] = &[$(&$file::CHECK),*];
    };
}

checks! {
    apparmor,
    capabilities,
    host_namespaces,
    host_path,
    host_ports,
    host_probes,
    privileged,
    proc_mount,
    selinux,
    seccomp,
    sysctls,
    host_process,
    privilege_escalation,
    volume_types,
    run_as_non_root,
    run_as_user,
}
