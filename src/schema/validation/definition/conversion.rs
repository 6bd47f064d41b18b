//! Validates `spec.conversion`.

use std::collections::HashSet;

use serde_json::Value;

use crate::gocompat::names::NameRule;
use crate::openapi::json::{elements, text};
use crate::schema::structural::FieldCursor;
use crate::schema::validation::built_in::admission::{WEBHOOK_PATH, WEBHOOK_URL, is_webhook_path, is_webhook_url};
use crate::schema::validation::{Findings, metadata};

pub fn check(conversion: &Value, path: &FieldCursor, findings: &mut Findings) {
    let client = &conversion["webhook"]["clientConfig"];
    let reviews = elements(&conversion["webhook"]["conversionReviewVersions"]);
    let in_webhook = &path.field("webhook");
    match text(&conversion["strategy"]) {
        "None" => findings.require(client.is_null() && reviews.is_empty(), in_webhook, "needs the strategy Webhook"),
        "Webhook" => {
            check_client(client, &in_webhook.field("clientConfig"), findings);
            check_reviews(reviews, &in_webhook.field("conversionReviewVersions"), findings);
        }
        _ => findings.not_one_of(&path.field("strategy"), &["None".into(), "Webhook".into()], &conversion["strategy"]),
    }
}

/// kcp checks less of a webhook, but requires a strategy whenever there are several versions.
pub fn check_for_kcp(conversion: &Value, versions: usize, path: &FieldCursor, findings: &mut Findings) {
    if conversion.is_null() {
        return findings.require(versions < 2, path, "is required with several versions, if only as `strategy: None`");
    }
    let is_consistent = (conversion["strategy"] == "Webhook") != conversion["webhook"].is_null();
    findings.require(is_consistent, &path.field("webhook"), "must be there with the strategy Webhook, and only then");
    // The schema check accepts a list for a string with a format, but kcp's Go decoder refuses it.
    for field in ["url", "caBundle"] {
        if let list @ Value::Array(_) = &conversion["webhook"]["clientConfig"][field] {
            findings.wrong_type(&path.field("webhook").field("clientConfig").field(field), "string", list);
        }
    }
}

fn check_client(client: &Value, path: &FieldCursor, findings: &mut Findings) {
    match (client["url"].as_str(), &client["service"]) {
        (Some(url), Value::Null) => {
            findings.require(is_webhook_url(url), &path.field("url"), &format!("must be {WEBHOOK_URL}"))
        }
        (None, service @ Value::Object(_)) => check_service(service, &path.field("service"), findings),
        _ => findings.error(path, "must have either `url` or `service`"),
    }
}

fn check_service(service: &Value, path: &FieldCursor, findings: &mut Findings) {
    for field in ["name", "namespace"] {
        findings.require(!text(&service[field]).is_empty(), &path.field(field), "is required");
    }
    let is_port = service["port"].as_i64().is_none_or(|port| (1..=65535).contains(&port));
    findings.require(is_port, &path.field("port"), "must be from 1 to 65535");
    findings.require(is_webhook_path(text(&service["path"])), &path.field("path"), &format!("must be {WEBHOOK_PATH}"));
}

fn check_reviews(versions: &[Value], path: &FieldCursor, findings: &mut Findings) {
    let mut seen = HashSet::new();
    for (index, version) in versions.iter().map(text).enumerate() {
        metadata::check_name(version, NameRule::Identifier, &path.index(index), findings);
        findings.require(seen.insert(version), &path.index(index), "is listed twice");
    }
    findings.require(seen.contains("v1") || seen.contains("v1beta1"), path, "must have v1 or v1beta1");
}
