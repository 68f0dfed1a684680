//! Real kubectl, a real API server, and the webhook in real Pods.

mod admission;
mod audit;
mod az;
mod background_audit;
mod differential;
mod faults;
mod front_ends;
mod gitops;
mod group_faults;
mod group_safety;
mod groups;
mod hostile;
mod hosting;
mod installing;
mod legacy;
mod lifecycle;
mod live;
mod mutation;
mod parity;
mod preview;
mod rules;
mod stand_in;
mod stranding;
