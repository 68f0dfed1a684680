//! Each member's result, as a debug log line and as an OpenTelemetry span.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use admission::Request;
use kubewarden::{Evaluation, MemberOutcome, Observer};
use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanKind, Status, TraceContextExt, Tracer as _, TracerProvider};
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use registry::http::public_authorities;

use crate::webhook::review::Review;

const SERVICE: &str = "kubectl-safeguards";
const EXPORT_TIME: Duration = Duration::from_secs(10);
const LAST_EXPORT_TIME: Duration = Duration::from_secs(2);

static TRACING: OnceLock<(SdkTracerProvider, SdkTracer)> = OnceLock::new();

#[derive(Debug, thiserror::Error)]
pub enum ExporterError {
    #[error(transparent)]
    Build(#[from] opentelemetry_otlp::ExporterBuildError),
    #[error(transparent)]
    Client(#[from] reqwest::Error),
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Does nothing unless the standard variables name an endpoint. It must be called outside any runtime.
pub fn start() -> Result<(), ExporterError> {
    let setting = |name: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || variable("OTEL_TRACES_EXPORTER").is_some_and(|exporter| exporter == "none");
    let Some(endpoint) = setting("ENDPOINT") else { return Ok(()) };
    if is_off {
        return Ok(());
    }
    let exporter = if setting("PROTOCOL").is_some_and(|protocol| protocol == "grpc") {
        let _runtime = kubewarden_host::BACKGROUND.enter();
        let exporter = SpanExporter::builder().with_tonic();
        if endpoint.starts_with("https:") {
            exporter.with_tls_config(ClientTlsConfig::new().with_enabled_roots()).build()?
        } else {
            exporter.build()?
        }
    } else {
        let client = reqwest::blocking::Client::builder().timeout(EXPORT_TIME).tls_certs_merge(public_authorities());
        let is_json = setting("PROTOCOL").is_some_and(|protocol| protocol == "http/json");
        let protocol = if is_json { Protocol::HttpJson } else { Protocol::HttpBinary };
        SpanExporter::builder().with_http().with_protocol(protocol).with_http_client(client.build()?).build()?
    };
    let service =
        Resource::builder().with_service_name(variable("OTEL_SERVICE_NAME").unwrap_or_else(|| SERVICE.into()));
    let provider = SdkTracerProvider::builder().with_resource(service.build()).with_batch_exporter(exporter).build();
    _ = TRACING.set((provider.clone(), provider.tracer(SERVICE)));
    Ok(())
}

pub fn stop() {
    if let Some((provider, _)) = TRACING.get() {
        _ = provider.shutdown_with_timeout(LAST_EXPORT_TIME);
    }
}

pub(super) struct Tracer<'t> {
    pub review: &'t Review<'t>,
    pub traceparent: Option<&'t str>,
}

impl Observer for Tracer<'_> {
    fn evaluated(&self, evaluation: &Evaluation, _request: &Request) {
        for result in &evaluation.results {
            tracing::debug!(
                group = evaluation.group.key(),
                member = result.member.name,
                result = result.outcome.name(),
                reason = result.message(),
                uid = self.review.uid,
                "a member ran"
            );
        }
        if let Some((_, tracer)) = TRACING.get() {
            self.export_spans(evaluation, tracer);
        }
    }
}

impl Tracer<'_> {
    fn export_spans(&self, evaluation: &Evaluation, tracer: &SdkTracer) {
        let Evaluation { group, decision, results } = evaluation;
        let Some((first, last)) = results.first().zip(results.last()) else { return };
        let attribute = |key: &'static str, value: &str| KeyValue::new(key, value.to_owned());
        let about_request = [
            attribute("policy.group", &group.key()),
            attribute("policy.result", decision.name()),
            attribute("request.uid", self.review.uid),
            attribute("request.operation", self.review.operation),
            attribute("request.kind", self.review.kind),
            attribute("request.namespace", self.review.namespace),
            attribute("request.name", self.review.name),
        ];
        let headers: HashMap<String, String> =
            self.traceparent.into_iter().map(|value| ("traceparent".into(), value.into())).collect();
        let parent = TraceContextPropagator::new().extract(&headers);
        let outer =
            tracer.span_builder(group.rule.name.clone()).with_kind(SpanKind::Server).with_start_time(first.started);
        let context = parent.with_span(outer.with_attributes(about_request).start_with_context(tracer, &parent));
        for result in results {
            let about_member = [
                attribute("policy.group", &group.key()),
                attribute("policy.member", &result.member.name),
                attribute("policy.module", &result.member.reference),
                attribute("policy.result", result.outcome.name()),
                attribute("policy.message", result.message()),
            ];
            let builder = tracer.span_builder(result.member.name.clone()).with_start_time(result.started);
            let mut span = builder.with_attributes(about_member).start_with_context(tracer, &context);
            if let MemberOutcome::Failed(_) = result.outcome {
                span.set_status(Status::error(result.message().to_owned()));
            }
            span.end_with_timestamp(result.ended);
        }
        context.span().end_with_timestamp(last.ended);
    }
}
