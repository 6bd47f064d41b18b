//! Creates, updates and deletes, which are judged as `validate` judges them.

use std::time::SystemTime;

use axum::body::Body;
use http::{Method, Response, StatusCode};
use serde_json::{Value, json};

use super::request::{self, Failure, MAX_OBJECT_BYTES, Request};
use super::store::{Key, MAX_BYTES, State};
use crate::model::embedded::Release;
use crate::net::headers::warn;
use crate::openapi::json::{elements, members, text};
use crate::schema::validation::custom::CustomKind;
use crate::schema::validation::{Finding, FindingKind, Findings};
use crate::util::text::{excerpt, from_yaml};

/// The fields of `metadata` that a client cannot change.
const SERVER_FIELDS: [&str; 4] = ["uid", "creationTimestamp", "deletionTimestamp", "generation"];
const MAX_REPORTED: usize = 20;

fn now() -> Value {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string().into()
}

fn parse(request: &Request) -> Result<Value, Failure> {
    let parsed = match request.content_type.as_str() {
        "application/yaml" => from_yaml(&String::from_utf8_lossy(&request.body)).map_err(|error| error.cause),
        _ => serde_json::from_slice(&request.body).map_err(|error| error.to_string()),
    };
    parsed.map_err(|error| Failure::bad_request(format!("the body cannot be read: {}", excerpt(&error))))
}

/// Checks that the object is the one that the path names, and says where it is.
fn place(request: &Request, object: &mut Value) -> Result<(), Failure> {
    let (api_version, kind) = (request.api_version(), &request.api.names.kind);
    if object["apiVersion"] != api_version || object["kind"] != *kind || !object["metadata"].is_object() {
        return Err(Failure::bad_request(format!("the body must be a {kind} of {api_version}, with metadata")));
    }
    let metadata = &mut object["metadata"];
    for (field, wanted) in
        [("namespace", &request.namespace), ("name", &request.name)].into_iter().filter(|(_, it)| !it.is_empty())
    {
        if !["", wanted].contains(&text(&metadata[field])) {
            return Err(Failure::bad_request(format!("metadata.{field} differs from the {field} in the URL")));
        }
        metadata[field] = wanted.as_str().into();
    }
    if metadata["annotations"].is_null() || metadata["annotations"].is_object() {
        metadata["annotations"]["kcp.io/cluster"] = request.cluster.as_str().into();
    }
    Ok(())
}

/// Applies the defaults, and returns the unknown fields that were dropped.
fn validate(request: &Request, object: &mut Value, old: Option<&Value>) -> Result<Vec<Finding>, Failure> {
    let mut kind = CustomKind::new(&request.api, &request.api.versions[request.version], Release::newest());
    kind.has_status &= !request.is_status;
    let mut findings = Findings::default();
    kind.validate(object, old.cloned(), &mut findings);
    let is_dropped =
        |error: &Finding| error.kind == FindingKind::UnknownField && request.parameter("fieldValidation") != "Strict";
    let (dropped, errors): (Vec<_>, Vec<_>) = findings.errors.into_iter().partition(is_dropped);
    if errors.is_empty() {
        return Ok(dropped);
    }
    let errors = &errors[..errors.len().min(MAX_REPORTED)];
    let (kind, name) = (&request.api.names.kind, excerpt(text(&object["metadata"]["name"])));
    let message =
        format!("{kind} {name:?} is not valid: {}", Vec::from_iter(errors.iter().map(Finding::to_string)).join("; "));
    let cause = |error: &Finding| json!({"reason": "FieldValueInvalid", "field": error.path.to_string(), "message": error.cause});
    let mut failure = Failure::new(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", message);
    failure.status["details"] = json!({"group": request.api.group, "kind": kind, "name": name, "causes": Value::from_iter(errors.iter().map(cause))});
    Err(failure)
}

fn save(request: &Request, state: &mut State, key: Key, object: &mut Value) -> Result<(), Failure> {
    let metadata = &object["metadata"];
    let is_gone = !metadata["deletionTimestamp"].is_null() && elements(&metadata["finalizers"]).is_empty();
    if !is_gone && (object.to_string().len() > MAX_OBJECT_BYTES || !state.has_room_for(&key, object)) {
        let message = format!("the demo holds at most 1 MiB in an object, and {} MiB at an endpoint", MAX_BYTES >> 20);
        return Err(Failure::new(StatusCode::INSUFFICIENT_STORAGE, "InsufficientStorage", message));
    }
    if request.parameter("dryRun").is_empty() && state.get(&key).as_deref() != Some(object) {
        state.put(key, Some(object).filter(|_| !is_gone));
    }
    Ok(())
}

fn respond(request: &Request, code: StatusCode, object: &Value, dropped: &[Finding]) -> Response<Body> {
    let mut response = request::json(code, object);
    for finding in dropped.iter().take(MAX_REPORTED).filter(|_| request.parameter("fieldValidation") != "Ignore") {
        warn(response.headers_mut(), &excerpt(&finding.to_string()));
    }
    response
}

pub fn create(request: &Request, state: &mut State) -> Result<Response<Body>, Failure> {
    let mut object = parse(request)?;
    place(request, &mut object)?;
    let metadata = &mut object["metadata"];
    if !text(&metadata["resourceVersion"]).is_empty() {
        return Err(Failure::bad_request("a new object cannot have a resourceVersion"));
    }
    if text(&metadata["name"]).is_empty() && !text(&metadata["generateName"]).is_empty() {
        metadata["name"] = format!("{}{:05x}", text(&metadata["generateName"]), fastrand::u32(..1 << 20)).into();
    }
    let hex = format!("{:032x}", fastrand::u128(..));
    let uid = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
    set_server_fields(metadata, &json!({"uid": uid, "creationTimestamp": now(), "generation": 1}));
    let dropped = validate(request, &mut object, None)?;
    let key = request.key(text(&object["metadata"]["name"]));
    if state.get(&key).is_some() {
        let message = format!("there is a {} {:?} already", request.api.names.kind, key[3]);
        return Err(Failure::new(StatusCode::CONFLICT, "AlreadyExists", message));
    }
    save(request, state, key, &mut object)?;
    Ok(respond(request, StatusCode::CREATED, &object, &dropped))
}

fn set_server_fields(metadata: &mut Value, from: &Value) {
    if let Some(fields) = metadata.as_object_mut() {
        fields.retain(|name, _| !SERVER_FIELDS.contains(&name.as_str()));
        fields.extend(SERVER_FIELDS.iter().filter_map(|name| Some(((*name).to_owned(), from.get(name)?.clone()))));
    }
}

pub fn update(request: &Request, state: &mut State) -> Result<Response<Body>, Failure> {
    if request.method == Method::PATCH && request.content_type != "application/merge-patch+json" {
        return Err(Failure::lacks("this type of patch. Send a merge patch, as with `kubectl patch --type merge`"));
    }
    let old = request.stored(state)?;
    let mut object = parse(request)?;
    if request.method == Method::PATCH {
        let patch = std::mem::replace(&mut object, (*old).clone());
        json_patch::merge(&mut object, &patch);
    }
    place(request, &mut object)?;
    if object["metadata"]["resourceVersion"] != old["metadata"]["resourceVersion"] {
        return Err(Failure::conflict("metadata.resourceVersion is not that of the stored object: get it again"));
    }
    if request.is_status {
        let status = object.get("status").cloned().unwrap_or_default();
        object = (*old).clone();
        object["status"] = status;
    }
    set_server_fields(&mut object["metadata"], &old["metadata"]);
    let is_new = |finalizer| !elements(&old["metadata"]["finalizers"]).contains(finalizer);
    if !old["metadata"]["deletionTimestamp"].is_null() && elements(&object["metadata"]["finalizers"]).iter().any(is_new)
    {
        let message = "metadata.finalizers: none can be added to an object that is being deleted";
        return Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", message));
    }
    let dropped = validate(request, &mut object, Some(&old))?;
    let is_changed =
        |(name, _): (&String, _)| !["metadata", "status"].contains(&name.as_str()) && object[name] != old[name];
    if members(&object).chain(members(&old)).any(is_changed) {
        object["metadata"]["generation"] = (old["metadata"]["generation"].as_u64().unwrap_or_default() + 1).into();
    }
    save(request, state, request.key(&request.name), &mut object)?;
    Ok(respond(request, StatusCode::OK, &object, &dropped))
}

pub fn delete(request: &Request, state: &mut State) -> Result<Response<Body>, Failure> {
    let options = if request.body.is_empty() { json!({}) } else { parse(request)? };
    let is_unset_or = |name: &str, has_type: fn(&Value) -> bool| options[name].is_null() || has_type(&options[name]);
    if !options.is_object()
        || !is_unset_or("dryRun", Value::is_array)
        || !is_unset_or("preconditions", Value::is_object)
    {
        return Err(Failure::bad_request("the body is not valid DeleteOptions"));
    }
    let targets = match request.name.as_str() {
        "" => Vec::from_iter(
            state.objects_at(state.version()).into_iter().flatten().filter(|(key, it)| request.selects(key, it)),
        ),
        name => vec![(request.key(name), request.stored(state)?)],
    };
    if targets.iter().any(|(_, it)| {
        members(&options["preconditions"]).any(|(name, value)| !value.is_null() && it["metadata"][name] != *value)
    }) {
        return Err(Failure::conflict("a precondition of the deletion does not hold"));
    }
    let mut deleted = Vec::new();
    for (key, stored) in targets {
        let mut object = (*stored).clone();
        if object["metadata"]["deletionTimestamp"].is_null() {
            object["metadata"]["deletionTimestamp"] = now();
        }
        if elements(&options["dryRun"]).is_empty() {
            save(request, state, key, &mut object)?;
        }
        deleted.push(object);
    }
    let answer = match &deleted[..] {
        _ if request.name.is_empty() => {
            json!({"apiVersion": request.api_version(), "kind": request.api.names.list_kind, "metadata": {}, "items": deleted})
        }
        [waiting] if !elements(&waiting["metadata"]["finalizers"]).is_empty() => waiting.clone(),
        _ => {
            json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success", "details": {"name": request.name}})
        }
    };
    Ok(request::json(StatusCode::OK, &answer))
}
