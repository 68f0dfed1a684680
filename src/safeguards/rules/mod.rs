//! One file for each safeguard. A new one is its file and a line in this list, whose order is that of the findings
//! and of the mutations.

use crate::Safeguard;

macro_rules! safeguards {
    ($($file:ident,)*) => {
        $(pub(crate) mod $file;)*
        pub static SAFEGUARDS: &[&Safeguard] = &[$(&$file::SAFEGUARD),*];
    };
}

safeguards! {
    probes,
    resource_requests,
    anti_affinity,
    latest_tag,
    allowed_images,
    reserved_labels,
    unique_selectors,
    csi_storage_class,
    node_edits,
    reserved_taints,
}
