//! Cosign signatures: what they claim, and who made them. The cryptography is Sigstore's.

mod formats;
mod requirement;
mod signer;
mod trust_root;
mod verify;

pub use formats::{SIGNATURE_PREDICATE, Signature, SignedImage};
pub use requirement::{RequirementSpec, SignatureRequirement};
pub use trust_root::{InvalidTrustRoot, TrustRoot};
pub use verify::{ImageToVerify, VerifyError, verify_images};
