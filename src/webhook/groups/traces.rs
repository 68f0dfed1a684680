//! Each member's result, as a debug log line and as an OpenTelemetry span.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};

use crate::groups::{Decision, Group, Outcome, Run};
use crate::registry::http::public_authorities;
use crate::webhook::review::Review;

const SERVICE: &str = "kubectl-safeguards";
const EXPORT_TIME: Duration = Duration::from_secs(10);
const LAST_EXPORT_TIME: Duration = Duration::from_secs(2);

static TRACING: OnceLock<(SdkTracerProvider, SdkTracer)> = OnceLock::new();

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Does nothing unless the standard variables name an endpoint. It must be called outside any runtime.
pub fn start() -> anyhow::Result<()> {
    let setting = |name: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || variable("OTEL_TRACES_EXPORTER").is_some_and(|exporter| exporter == "none");
    let Some(endpoint) = setting("ENDPOINT").filter(|_| !is_off) else { return Ok(()) };
    let exporter = if setting("PROTOCOL").is_some_and(|protocol| protocol == "grpc") {
        let (_runtime, exporter) = (crate::host::BACKGROUND.enter(), SpanExporter::builder().with_tonic());
        match endpoint.starts_with("https:") {
            true => exporter.with_tls_config(ClientTlsConfig::new().with_enabled_roots()).build()?,
            false => exporter.build()?,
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
    TRACING.get().into_iter().for_each(|(provider, _)| _ = provider.shutdown_with_timeout(LAST_EXPORT_TIME));
}

pub(super) fn record(group: &Group, run: &Run, decision: Decision, review: &Review, trace: Option<&str>) {
    for step in &run.0 {
        let (member, result) = (&group.members[step.member].name, step.outcome.name());
        tracing::debug!(group = group.key(), member, result, reason = step.message(), uid = review.uid, "a member ran");
    }
    let Some((((_, tracer), first), last)) = TRACING.get().zip(run.0.first()).zip(run.0.last()) else { return };
    let headers: HashMap<String, String> = trace.into_iter().map(|it| ("traceparent".into(), it.into())).collect();
    let attribute = |key: &'static str, value: &str| KeyValue::new(key, value.to_owned());
    let about_request = [
        attribute("policy.group", &group.key()),
        attribute("policy.result", ["accepted", "rejected", "error"][decision as usize]),
        attribute("request.uid", review.uid),
        attribute("request.operation", review.operation),
        attribute("request.kind", review.kind),
        attribute("request.namespace", review.namespace),
        attribute("request.name", review.name),
    ];
    let outer = tracer.span_builder(group.rule_name()).with_kind(SpanKind::Server).with_start_time(first.started);
    let parent = TraceContextPropagator::new().extract(&headers);
    let context = parent.with_span(outer.with_attributes(about_request).start_with_context(tracer, &parent));
    for step in &run.0 {
        let member = &group.members[step.member];
        let about_member = [
            attribute("policy.group", &group.key()),
            attribute("policy.member", &member.name),
            attribute("policy.module", &member.reference),
            attribute("policy.result", step.outcome.name()),
            attribute("policy.message", step.message()),
        ];
        let builder = tracer.span_builder(member.name.clone()).with_start_time(step.started);
        let mut span = builder.with_attributes(about_member).start_with_context(tracer, &context);
        if let Outcome::Failed(_) = step.outcome {
            span.set_status(Status::error(step.message().to_owned()));
        }
        span.end_with_timestamp(step.ended);
    }
    context.span().end_with_timestamp(last.ended);
}
