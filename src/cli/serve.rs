//! `serve`

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use admission::config::Fields;
use anyhow::Context;
use cluster::{ConnectionOptions, certificate};
use server::controller;
use server::webhook::groups::traces;
use server::webhook::{self, Listeners, State, log};
use source::read_policies;
use tokio::net::TcpListener;

use super::config_flags::ConfigFlags;
use super::{Exit, modules};

/// How long a terminating Pod goes on serving.
const LINGER: Duration = Duration::from_secs(5);
/// Each answers tens of thousands of reviews a second, so more would only take memory.
const MAX_THREADS: usize = 4;

/// Run the webhook: POST an AdmissionReview to /validate or /mutate
///
/// With --tls-cert and --tls-key it needs no cluster, and takes its configuration from the flags. Without them it runs
/// as `create` installs it, and follows the cluster's configuration.
#[derive(clap::Args)]
#[command(
    mut_group("ConfigFlags", |group| group.requires("tls_cert")),
    after_help = "Examples:
  kubectl safeguards serve --level Warn --listen :8443 --tls-cert tls.crt --tls-key tls.key"
)]
pub struct Serve {
    /// The address for HTTPS; :PORT is every interface
    #[arg(long, value_name = "ADDR", default_value = ":10250")]
    listen: String,
    /// An address for /healthz, /readyz and /metrics over plain HTTP as well
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<String>,
    /// The certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Kubewarden's policies.yml, or policy group resources. Each is served at /validate/NAME
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    policies: Option<PathBuf>,
    /// In a cluster: how long each certificate lasts. It is renewed with a third of that left
    #[arg(long, value_name = "SECONDS", default_value_t = 365 * 24 * 3600)]
    #[arg(value_parser = clap::value_parser!(u32).range(15..))]
    certificate_lifetime: u32,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "SAFEGUARDS_LOG_LEVEL")]
    log_level: tracing::Level,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    connection: ConnectionOptions,
}

impl Serve {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        cluster::install_crypto();
        log::start(self.log_level);
        traces::start().context("cannot export traces as the OTEL_ variables say")?;
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let mut runtime = if threads == 1 {
            tokio::runtime::Builder::new_current_thread()
        } else {
            tokio::runtime::Builder::new_multi_thread()
        };
        let outcome = runtime.worker_threads(threads).enable_all().build()?.block_on(self.serve());
        traces::stop();
        log::flush();
        outcome.map(|()| Exit::Success)
    }

    async fn serve(self) -> anyhow::Result<()> {
        let state = Arc::new(State::default());
        let cluster = match self.tls_cert.as_deref().zip(self.tls_key.as_deref()) {
            Some((certificate, key)) => {
                let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
                state.certificate.store(Some(certificate::load(&read(certificate)?, &read(key)?)?));
                let config = safeguards::configuration(&self.config.clone().load()?.apply(&Fields::new())?)?;
                if let Some(path) = &self.policies {
                    let groups = read_policies(path, &config)?;
                    let reads_objects = groups.iter().flat_map(|group| &group.members).any(|it| !it.grants.is_empty());
                    let advice = "a policy has contextAwareResources, which takes a cluster to read from";
                    let cluster =
                        if reads_objects { Some(self.connection.connect().await.context(advice)?) } else { None };
                    controller::load_once(groups, &config, cluster, &state, modules::limits()?).await?;
                }
                state.load(Some(config), 0);
                _ = state.ready.set(());
                None
            }
            None => Some(
                self.connection.connect().await.context("pass --tls-cert and --tls-key to serve without a cluster")?,
            ),
        };
        let metrics = match &self.metrics_listen {
            Some(address) => Some(listen(address).await?),
            None => None,
        };
        let listeners = Listeners { webhook: listen(&self.listen).await?, metrics };
        tracing::info!(address = %listeners.webhook.local_addr()?, version = model::VERSION, "listening");
        let Some(cluster) = cluster else { return Ok(webhook::serve(state, listeners, Duration::ZERO).await?) };
        let lifetime = Duration::from_secs(self.certificate_lifetime.into());
        tokio::select! {
            stopped = webhook::serve(state.clone(), listeners, LINGER) => Ok(stopped?),
            () = controller::run(cluster, &self.connection, state, lifetime, modules::limits()?) => anyhow::bail!("the controller ended"),
        }
    }
}

async fn listen(address: &str) -> anyhow::Result<TcpListener> {
    // `[::]` takes IPv4 too, but only exists where the node has IPv6.
    let bound = match address.strip_prefix(':') {
        Some(port) => match TcpListener::bind(format!("[::]:{port}")).await {
            Err(_) => TcpListener::bind(format!("0.0.0.0:{port}")).await,
            bound => bound,
        },
        None => TcpListener::bind(address).await,
    };
    bound.with_context(|| format!("cannot listen on {address}"))
}
