//! The ways in which installing, updating and removing fail. Each message says what to do next.

use std::time::Duration;

use cluster::{Address, ApiError};
use registry::{ExecutableError, PushError};

use crate::preflight::OLDEST_MINOR;
use crate::wait_in_force::UNREACHABLE_HINT;

const USE_A_REGISTRY: &str = "Or push the image to a registry with --registry";

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("this cluster runs Kubernetes 1.{minor}, and the webhook needs 1.{OLDEST_MINOR} or later")]
    ClusterTooOld { minor: u32 },
    /// Each item names some verbs and an object.
    #[error(
        "you lack permission to:\n  {}\nNothing was changed. Use a cluster administrator's context",
        .0.join("\n  ")
    )]
    MissingPermissions(Vec<String>),
    #[error(
        "{address} did not {goal} in time. See `kubectl describe {} {}`, then run this again",
        address.resource.plural,
        address.name
    )]
    ObjectTimedOut { address: Box<Address>, goal: &'static str },
    #[error("the webhook cannot start: {problem}\n{hint}")]
    RolloutFailed { problem: String, hint: &'static str },
    #[error("the webhook did not start within {timeout:?}: {problem}\n{hint}")]
    RolloutTimedOut { timeout: Duration, problem: String, hint: &'static str },
    #[error("{0}\nThis run registered nothing. Run `create` again to finish, or `delete` to remove what it made")]
    CreateUnfinished(Box<Self>),
    #[error("{0}\nThe webhook is back on its previous image, and the configuration is unchanged")]
    RolledBack(Box<Self>),
    #[error("{rollout}\nGoing back failed too")]
    RollbackFailed { rollout: Box<Self>, source: Box<Self> },
    #[error(
        "failing closed needs a webhook that answers, and this one does not. Nothing was changed.\n`kubectl \
         safeguards show` says why"
    )]
    CannotFailClosed,
    #[error(
        "the change is stored, but no webhook Pod is ready to put it in force.\n`kubectl safeguards show` says why. \
         To reopen the cluster, run `kubectl safeguards update --suspend`"
    )]
    NoReadyPod,
    #[error(
        "the change is stored, but the API server gets no answer from the webhook.\n{UNREACHABLE_HINT}.\nIf requests \
         are being refused, run `kubectl safeguards update --suspend`"
    )]
    WebhookUnreachable,
    #[error("the change is stored, but somebody else has {by} the safeguards since")]
    Overtaken { by: &'static str },
}

/// Why the nodes could not be given the webhook's image.
#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Executable(#[from] ExecutableError),
    #[error(transparent)]
    Push(#[from] PushError),
    #[error(
        "the binary is for linux/{architecture}, and the nodes are {}. Pass a build for them with --binary, or an \
         image with --image",
        platforms.join(", ")
    )]
    WrongArchitecture { architecture: String, platforms: Vec<String> },
    #[error("cannot run {program} to load the image. Add it to PATH. {USE_A_REGISTRY}")]
    LoaderMissing { program: String, source: std::io::Error },
    #[error("{program} could not load the image: {stderr}\n{USE_A_REGISTRY}")]
    LoaderFailed { program: String, stderr: String },
}
