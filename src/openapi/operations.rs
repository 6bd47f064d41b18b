//! The v3 paths and operations of one version of a resource.

use serde_json::{Value, json};

use super::common::{Parameters, in_path};
use super::json::{Object, ObjectExt, elements, object, text};
use super::names::{
    APPLY_PATCH, JSON, JSON_PATCH, JSON_STREAM, MERGE_PATCH, PROTOBUF, PROTOBUF_STREAM, STRATEGIC_PATCH, YAML,
    group_identifier, group_version_path, identifier,
};
use super::schema::{self, GVK, meta};

pub const ACTION: &str = "x-kubernetes-action";

/// Kubernetes describes its own resources and custom ones slightly differently.
#[derive(Clone, Copy, PartialEq)]
pub enum OperationStyle {
    Custom,
    /// Like `Custom`, but operation IDs keep the kind's exact spelling, because existing SDKs depend on it.
    CustomInBundle,
    /// With `delete_returns_object`, a delete returns the object instead of a Status.
    BuiltIn {
        delete_returns_object: bool,
    },
}

/// The inputs for the operations of one version of a resource.
pub struct ResourceOperations<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub plural: &'a str,
    pub kind: &'a str,
    pub namespaced: bool,
    pub verbs: &'a [&'a str],
    pub definition: &'a str,
    pub list_definition: &'a str,
    pub subresources: Vec<Subresource<'a>>,
    pub style: OperationStyle,
}

pub struct Subresource<'a> {
    pub name: &'a str,
    pub verbs: &'a [&'a str],
    pub definition: &'a str,
    /// The group, version and kind of its operations, if they differ from the resource's.
    pub kind: Option<Value>,
}

pub fn content(media_types: &[&str], definition: &str) -> Object {
    media_types.iter().map(|name| ((*name).to_owned(), json!({"schema": schema::reference(definition)}))).collect()
}

pub fn responses(codes: &[u16], content: &Object) -> Object {
    let mut responses = object! {"401": {"description": "Unauthorized"}};
    for code in codes {
        let description = match code {
            201 => "Created",
            202 => "Accepted",
            _ => "OK",
        };
        responses.set(&code.to_string(), json!({"description": description, "content": content}));
    }
    responses
}

/// The parts that differ between the operations of a resource.
struct Operation<'a> {
    method: &'static str,
    action: &'static str,
    /// The verb that starts the operation ID, and the suffix that ends it.
    id: (&'static str, &'a str),
    description: String,
    query: Vec<Value>,
    body: Option<Value>,
    codes: &'static [u16],
    response: &'a str,
}

struct Builder<'a> {
    resource: &'a ResourceOperations<'a>,
    parameters: &'a Parameters,
    paths: Object,
}

pub fn paths(resource: &ResourceOperations, parameters: &Parameters) -> Object {
    let mut builder = Builder { resource, parameters, paths: Object::new() };
    let root = format!("/{}", group_version_path(resource.group, resource.version));
    let scope = if resource.namespaced { "/namespaces/{namespace}" } else { "" };
    let collection = format!("{root}{scope}/{}", resource.plural);
    builder.add_collection(&collection);
    builder.add_item(&format!("{collection}/{{name}}"), None);
    for subresource in &resource.subresources {
        builder.add_item(&format!("{collection}/{{name}}/{}", subresource.name), Some(subresource));
    }
    if resource.namespaced && resource.verbs.contains(&"list") {
        builder.add(&format!("{root}/{}", resource.plural), vec![builder.list("ForAllNamespaces")], None);
    }
    if builder.is_built_in() && resource.verbs.contains(&"watch") {
        builder.add_watch_paths(&root, scope);
    }
    builder.paths
}

impl<'a> Builder<'a> {
    fn is_built_in(&self) -> bool {
        matches!(self.resource.style, OperationStyle::BuiltIn { .. })
    }

    fn kind_with_article(&self) -> String {
        let kind = self.resource.kind;
        let is_plural = kind.ends_with('s') && !kind.ends_with("ss");
        let starts_with_vowel = kind.starts_with(|letter| "AEIOUaeiou".contains(letter));
        match (is_plural, starts_with_vowel) {
            (true, _) => kind.to_owned(),
            (_, true) => format!("an {kind}"),
            _ => format!("a {kind}"),
        }
    }

    fn body(&self, definition: &str, required: bool) -> Option<Value> {
        let media_types: &[&str] = if self.is_built_in() { &["*/*"] } else { &[JSON, YAML] };
        let mut body = object! {"content": content(media_types, definition)};
        if required {
            body.set("required", true);
        }
        Some(body.into())
    }

    fn list(&self, suffix: &'a str) -> Operation<'a> {
        let verb = if self.is_built_in() { "list or watch" } else { "list" };
        Operation {
            method: "get",
            action: "list",
            id: ("list", suffix),
            description: format!("{verb} objects of kind {}", self.resource.kind),
            query: self.parameters.list.clone(),
            body: None,
            codes: &[200],
            response: self.resource.list_definition,
        }
    }

    fn create<'b>(&self, definition: &'b str, suffix: &'b str, part: &str) -> Operation<'b> {
        Operation {
            method: "post",
            action: "post",
            id: ("create", suffix),
            description: format!("create {part}{}", self.kind_with_article()),
            query: self.parameters.write.clone(),
            body: self.body(definition, true),
            codes: &[200, 201, 202],
            response: definition,
        }
    }

    fn add_collection(&mut self, path: &str) {
        let resource = self.resource;
        let status = meta("Status");
        let mut operations = Vec::new();
        for verb in resource.verbs {
            operations.push(match *verb {
                "list" => self.list(""),
                "create" => self.create(resource.definition, "", ""),
                "deletecollection" => {
                    let mut query = self.parameters.list.clone();
                    let mut body = None;
                    if self.is_built_in() {
                        query.retain(|parameter| !["watch", "allowWatchBookmarks"].contains(&text(&parameter["name"])));
                        query.extend_from_slice(&self.parameters.delete);
                        body = self.body(&meta("DeleteOptions"), false);
                    }
                    Operation {
                        method: "delete",
                        action: "deletecollection",
                        id: ("delete", ""),
                        description: format!("delete collection of {}", resource.kind),
                        query,
                        body,
                        codes: &[200],
                        response: &status,
                    }
                }
                _ => continue,
            });
        }
        self.add(path, operations, None);
    }

    fn add_item(&mut self, path: &str, subresource: Option<&Subresource>) {
        let resource = self.resource;
        let parameters = self.parameters;
        let status = meta("Status");
        let verbs = subresource.map_or(resource.verbs, |subresource| subresource.verbs);
        let definition = subresource.map_or(resource.definition, |subresource| subresource.definition);
        let suffix = subresource.map_or(String::new(), |subresource| identifier(subresource.name, true));
        let part = subresource.map_or(String::new(), |subresource| format!("{} of ", subresource.name));
        let operation = |method, verb, phrase: &str, query: &[Value], body, codes| Operation {
            method,
            action: method,
            id: (verb, &suffix),
            description: format!("{phrase} {part}the specified {}", resource.kind),
            query: query.to_vec(),
            body,
            codes,
            response: definition,
        };
        let mut operations = Vec::new();
        for verb in verbs {
            operations.push(match *verb {
                "get" => {
                    let mut query = parameters.list.clone();
                    query.retain(|parameter| !self.is_built_in() && parameter["name"] == "resourceVersion");
                    operation("get", "read", "read", &query, None, &[200])
                }
                "update" => {
                    operation("put", "replace", "replace", &parameters.write, self.body(definition, true), &[200, 201])
                }
                "patch" => {
                    let (media_types, codes): (&[&str], &[u16]) = if self.is_built_in() {
                        (&[JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, APPLY_PATCH], &[200, 201])
                    } else {
                        (&[JSON_PATCH, MERGE_PATCH, APPLY_PATCH], &[200])
                    };
                    let body = json!({"content": content(media_types, &meta("Patch")), "required": true});
                    operation("patch", "patch", "partially update", &parameters.patch, Some(body), codes)
                }
                "delete" => {
                    let body = self.body(&meta("DeleteOptions"), false);
                    let returns_object = resource.style == OperationStyle::BuiltIn { delete_returns_object: true };
                    Operation {
                        description: format!("delete {}", self.kind_with_article()),
                        response: if returns_object { definition } else { &status },
                        ..operation("delete", "delete", "delete", &parameters.delete, body, &[200, 202])
                    }
                }
                "create" if subresource.is_some() => self.create(definition, &suffix, &part),
                _ => continue,
            });
        }
        self.add(path, operations, subresource.and_then(|subresource| subresource.kind.as_ref()));
    }

    fn add_watch_paths(&mut self, root: &str, scope: &str) {
        let plural = self.resource.plural;
        let kind = self.resource.kind;
        let event = meta("WatchEvent");
        let mut watches = vec![
            (format!("{root}/watch{scope}/{plural}"), "watchlist", "List"),
            (format!("{root}/watch{scope}/{plural}/{{name}}"), "watch", ""),
        ];
        if self.resource.namespaced {
            watches.push((format!("{root}/watch/{plural}"), "watchlist", "ListForAllNamespaces"));
        }
        for (path, action, suffix) in watches {
            let description = format!("watch changes to {kind}. Deprecated: list with `watch=true` instead.");
            let operation = Operation { action, id: ("watch", suffix), description, response: &event, ..self.list("") };
            self.add(&path, vec![operation], None);
        }
    }

    fn add(&mut self, path: &str, mut operations: Vec<Operation>, kind: Option<&Value>) {
        let mut shared = vec![self.parameters.pretty.clone()];
        match operations.as_mut_slice() {
            [] => return,
            // Kubernetes puts parameters on the path if all of its operations share them.
            [only] => shared.append(&mut only.query),
            _ => {}
        }
        let namespaced = path.contains("{namespace}");
        if namespaced {
            shared.push(self.parameters.namespace.clone());
        }
        if path.contains("{name}") {
            shared.push(in_path("name", &format!("name of the {}", self.resource.kind)));
        }
        let mut item = object! {"parameters": sorted(shared)};
        for operation in operations {
            item.set(operation.method, self.render(operation, namespaced, kind));
        }
        self.paths.set(path, item);
    }

    fn render(&self, operation: Operation, namespaced: bool, kind: Option<&Value>) -> Object {
        let ResourceOperations { group, version, .. } = *self.resource;
        let media_types: &[&str] = match (self.is_built_in(), operation.action) {
            (false, _) => &[JSON, YAML],
            (true, "list" | "watch" | "watchlist") => &[JSON, YAML, PROTOBUF, JSON_STREAM, PROTOBUF_STREAM],
            (true, _) => &[JSON, YAML, PROTOBUF],
        };
        let subject = [
            if operation.action == "deletecollection" { "Collection" } else { "" },
            if namespaced { "Namespaced" } else { "" },
            self.resource.kind,
            operation.id.1,
        ];
        let subject = match self.resource.style {
            OperationStyle::CustomInBundle => subject.concat(),
            _ => identifier(&subject.concat(), true),
        };
        let id = [operation.id.0, &group_identifier(group, true), &identifier(version, true), &subject];
        let mut rendered = object! {
            "tags": [format!("{}_{}", group_identifier(group, false), identifier(version, false))],
            "description": operation.description,
            "operationId": id.concat(),
            ACTION: operation.action,
        };
        rendered.set(GVK, kind.cloned().unwrap_or_else(|| schema::gvk(group, version, self.resource.kind)));
        rendered.set("responses", responses(operation.codes, &content(media_types, operation.response)));
        rendered.set_nonempty("parameters", sorted(operation.query));
        if let Some(body) = operation.body {
            rendered.set("requestBody", body);
        }
        rendered
    }
}

fn sorted(mut parameters: Vec<Value>) -> Vec<Value> {
    parameters.sort_by(|a, b| text(&a["name"]).cmp(text(&b["name"])));
    parameters
}

/// Returns the name of the definition that an operation responds with.
pub fn response_of(operation: &Value) -> Option<&str> {
    schema::referent(operation["responses"]["200"]["content"][JSON]["schema"].as_object()?)
}

/// Returns a definition's group, version and kind, if it declares exactly one.
pub fn kind_of(definition: &Value) -> Option<&Value> {
    match elements(&definition[GVK]) {
        [only] => Some(only),
        _ => None,
    }
}

/// The path at which discovery has `key`.
pub fn discovery_path(key: &str, tag: &str, id: &str, definition: &str) -> Object {
    let media_types: &[&str] = if key == "version" { &[JSON] } else { &[JSON, YAML, PROTOBUF] };
    let responses = responses(&[200], &content(media_types, definition));
    let description = format!("read what the server offers at /{key}");
    object! {format!("/{key}/"): {"get": {"tags": [tag], "description": description, "operationId": id, "responses": responses}}}
}

pub fn group_path(group: &str) -> Object {
    let id = format!("get{}APIGroup", group_identifier(group, true));
    discovery_path(&format!("apis/{group}"), &group_identifier(group, false), &id, &meta("APIGroup"))
}
