//! Kubernetes' own protobuf encoding of discovery documents.

use serde_json::Value;

use super::Field::{Flag, Message, Messages, Text, Texts};
use super::{Encoder, Field, fields, message, strings};
use crate::openapi::json::text;

/// Encodes any discovery document, in the envelope that names its kind.
pub fn document(value: &Value, out: &mut Vec<u8>) {
    const ADDRESSES: Field =
        Messages(|address, out| fields(&[("clientCIDR", 1, Text), ("serverAddress", 2, Text)], address, out));
    out.extend_from_slice(b"k8s\0");
    message(1, out, |out| fields(&[("apiVersion", 1, Text), ("kind", 2, Text)], value, out));
    message(2, out, |out| match text(&value["kind"]) {
        "APIVersions" => fields(&[("versions", 1, Texts), ("serverAddressByClientCIDRs", 2, ADDRESSES)], value, out),
        "APIGroupList" => fields(&[("groups", 1, Messages(group))], value, out),
        "APIGroup" => group(value, out),
        "APIResourceList" => fields(&[("groupVersion", 1, Text), ("resources", 2, Messages(resource))], value, out),
        _ => fields(&[("items", 2, Messages(aggregated_group))], value, out),
    });
}

fn group(value: &Value, out: &mut Vec<u8>) {
    const VERSION: Encoder = |value, out| fields(&[("groupVersion", 1, Text), ("version", 2, Text)], value, out);
    let table = [("name", 1, Text), ("versions", 2, Messages(VERSION)), ("preferredVersion", 3, Message(VERSION))];
    fields(&table, value, out);
}

fn resource(value: &Value, out: &mut Vec<u8>) {
    const FIELDS: &[(&str, u32, Field)] = &[
        ("name", 1, Text),
        ("namespaced", 2, Flag),
        ("kind", 3, Text),
        ("verbs", 4, Message(|verbs, out| strings(1, verbs, out))),
        ("shortNames", 5, Texts),
        ("singularName", 6, Text),
        ("categories", 7, Texts),
        ("group", 8, Text),
        ("version", 9, Text),
        ("storageVersionHash", 10, Text),
    ];
    fields(FIELDS, value, out);
}

fn aggregated_group(value: &Value, out: &mut Vec<u8>) {
    const KIND: Field =
        Message(|kind, out| fields(&[("group", 1, Text), ("version", 2, Text), ("kind", 3, Text)], kind, out));
    const SUBRESOURCE: &[(&str, u32, Field)] =
        &[("subresource", 1, Text), ("responseKind", 2, KIND), ("verbs", 4, Texts)];
    const RESOURCE: &[(&str, u32, Field)] = &[
        ("resource", 1, Text),
        ("responseKind", 2, KIND),
        ("scope", 3, Text),
        ("singularResource", 4, Text),
        ("verbs", 5, Texts),
        ("shortNames", 6, Texts),
        ("categories", 7, Texts),
        ("subresources", 8, Messages(|value, out| fields(SUBRESOURCE, value, out))),
    ];
    const VERSION: &[(&str, u32, Field)] = &[
        ("version", 1, Text),
        ("resources", 2, Messages(|value, out| fields(RESOURCE, value, out))),
        ("freshness", 3, Text),
    ];
    const GROUP: &[(&str, u32, Field)] = &[
        ("metadata", 1, Message(|metadata, out| fields(&[("name", 1, Text)], metadata, out))),
        ("versions", 2, Messages(|value, out| fields(VERSION, value, out))),
    ];
    fields(GROUP, value, out);
}
