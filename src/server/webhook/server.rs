//! Accepts connections, and stops without dropping a request.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::service::service_fn;
use hyper::{Request, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::connections::{Activity, Connections};
use super::{State, routes};

/// With the limit on connections, these keep every client's unfinished requests within the Pod's memory.
const MAX_STREAMS: u32 = 8;
const MAX_READ_BUFFER: usize = 64 << 10;
const MAX_DRAIN: Duration = Duration::from_secs(3);

pub struct Listeners {
    pub webhook: TcpListener,
    /// Plain HTTP, for probes and Prometheus.
    pub metrics: Option<TcpListener>,
}

/// Serves until `linger` after a signal to stop: the API server goes on calling a terminating Pod for a while.
pub async fn serve(state: Arc<State>, listeners: Listeners, linger: Duration) -> std::io::Result<()> {
    let mut tls = rustls::ServerConfig::builder_with_provider(cluster::crypto_provider())
        .with_safe_default_protocol_versions()
        .map_err(std::io::Error::other)?
        .with_no_client_auth()
        .with_cert_resolver(state.clone());
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let graceful = GracefulShutdown::new();
    let plain = async {
        match &listeners.metrics {
            Some(listener) => accept(listener, None, &state, &graceful).await,
            None => std::future::pending().await,
        }
    };
    let stop = async {
        signal().await?;
        tracing::info!("stopping");
        state.stopping.send_replace(true);
        tokio::time::sleep(linger).await;
        std::io::Result::Ok(())
    };
    tokio::select! {
        never = accept(&listeners.webhook, Some(TlsAcceptor::from(Arc::new(tls))), &state, &graceful) => match never {},
        never = plain => match never {},
        stopped = stop => stopped?,
    }
    drop(listeners);
    _ = tokio::time::timeout(MAX_DRAIN, graceful.shutdown()).await;
    Ok(())
}

#[cfg(unix)]
async fn signal() -> std::io::Result<()> {
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        interrupted = tokio::signal::ctrl_c() => interrupted,
    }
}

#[cfg(not(unix))]
async fn signal() -> std::io::Result<()> {
    tokio::signal::ctrl_c().await
}

async fn accept(
    listener: &TcpListener,
    tls: Option<TlsAcceptor>,
    state: &Arc<State>,
    graceful: &GracefulShutdown,
) -> Infallible {
    let mut connections = Connections::default();
    let mut sweeps = tokio::time::interval(Duration::from_secs(1));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = sweeps.tick() => {
                connections.sweep();
                continue;
            }
        };
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        _ = stream.set_nodelay(true);
        let tls = tls.clone();
        let activity = Activity::default();
        let client = Client { state: state.clone(), activity: activity.clone(), serves_reviews: tls.is_some() };
        let watcher = graceful.watcher();
        let task = tokio::spawn(async move {
            let Some(tls) = tls else { return client.serve_connection(stream, watcher).await };
            match tls.accept(stream).await {
                Ok(stream) => client.serve_connection(stream, watcher).await,
                Err(error) => tracing::debug!(%error, "TLS handshake failed"),
            }
        });
        connections.add(task.abort_handle(), activity);
    }
}

struct Client {
    state: Arc<State>,
    activity: Activity,
    serves_reviews: bool,
}

impl Client {
    async fn serve_connection(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, watcher: Watcher) {
        let service = service_fn(|request: Request<Incoming>| {
            let activity = self.activity.clone();
            let state = self.state.clone();
            let serves_reviews = self.serves_reviews;
            async move {
                let is_http1 = request.version() < Version::HTTP_2;
                let mut reply = routes::handle(&state, request, serves_reviews, &activity).await;
                // Moves the client to another replica while this one can still answer.
                if is_http1 && *state.stopping.borrow() {
                    reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<routes::Reply, Infallible>(reply)
            }
        });
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(MAX_READ_BUFFER).auto_date_header(false);
        http.http2()
            .max_concurrent_streams(MAX_STREAMS)
            .initial_connection_window_size(2 * MAX_READ_BUFFER as u32)
            .auto_date_header(false);
        if let Err(error) = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await {
            tracing::debug!(%error, "connection failed");
        }
    }
}
