//! Rewrites v3 paths and schemas as OpenAPI v2.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use serde_json::{Value, json};

use super::json::{Object, ObjectExt, elements, into_object, object, text};
use super::merge::{METHODS, Spec};
use super::names::{
    APPLY_PATCH, JSON, JSON_PATCH, JSON_STREAM, MERGE_PATCH, PROTOBUF, PROTOBUF_STREAM, STRATEGIC_PATCH, YAML,
};
use super::operations::ACTION;
use super::schema;

#[derive(Default)]
pub struct Swagger {
    pub paths: Object,
    pub definitions: Object,
    /// The parameters that the paths refer to.
    pub parameters: Object,
}

impl From<Spec> for Swagger {
    fn from(spec: Spec) -> Self {
        let mut swagger = Swagger { definitions: spec.schemas, ..Swagger::default() };
        schema::objects(swagger.definitions.values_mut()).for_each(convert_schema);
        for (path, item) in spec.paths {
            let mut item = into_object(item);
            swagger.convert_parameters(&mut item, None);
            for method in METHODS {
                if let Some(operation) = item.child(method) {
                    swagger.convert_operation(&path, operation);
                }
            }
            swagger.paths.set(&path, item);
        }
        swagger
    }
}

impl Swagger {
    fn convert_operation(&mut self, path: &str, operation: &mut Object) {
        let mut produces = Vec::new();
        for response in operation.child("responses").into_iter().flat_map(|all| schema::objects(all.values_mut())) {
            if let Some((media_types, schema)) = take_content(response) {
                produces = media_types;
                response.set("schema", schema);
            }
        }
        let mut request = into_object(operation.take("requestBody"));
        let (consumes, body) = match take_content(&mut request) {
            Some((media_types, schema)) => {
                request.extend(object! {"name": "body", "in": "body", "schema": schema});
                (media_types, Some(request))
            }
            None => (consumed_without_body(path, operation, &produces), None),
        };
        self.convert_parameters(operation, body);
        operation.set_nonempty("consumes", consumes);
        operation.set_nonempty("produces", produces);
        operation.set("schemes", ["https"]);
    }

    fn convert_parameters(&mut self, holder: &mut Object, body: Option<Object>) {
        let mut converted = Vec::from_iter(body.map(|body| self.share(body)));
        for mut parameter in holder.take_array("parameters").into_iter().map(into_object) {
            let schema = into_object(parameter.take("schema"));
            parameter.extend(schema.into_iter().filter(|(key, _)| ["type", "format", "uniqueItems"].contains(&&**key)));
            converted.push(self.share(parameter));
        }
        holder.set_nonempty("parameters", converted);
    }

    /// Moves a parameter to the document's shared table. `dryRun` and `fieldValidation` stay inline because kubectl
    /// looks for them there. `name` and an object's body stay because they differ for each kind.
    fn share(&mut self, parameter: Object) -> Value {
        let name = text(parameter.at("name"));
        let body = text(&parameter.at("schema")["$ref"]).strip_prefix("#/definitions/");
        let has_own_body =
            name == "body" && !["Patch", "DeleteOptions"].iter().any(|common| body == Some(&schema::meta(common)));
        if has_own_body || ["name", "dryRun", "fieldValidation"].contains(&name) {
            return parameter.into();
        }
        let key = format!("{name}-{}", parameter_hash(&parameter));
        let reference = json!({"$ref": format!("#/parameters/{key}")});
        self.parameters.insert(key, parameter.into());
        reference
    }
}

/// v3 does not record what an operation without a body consumes, so this returns what Kubernetes declares.
fn consumed_without_body(path: &str, operation: &Object, produces: &[String]) -> Vec<String> {
    let is_discovery = !operation.contains_key(ACTION);
    if is_discovery && !path.starts_with("/api") && !path.starts_with("/version") {
        Vec::new()
    } else if is_discovery || produces == [JSON, YAML] {
        produces.to_vec()
    } else {
        vec!["*/*".to_owned()]
    }
}

/// Removes the content of a request or response, and returns its media types in Kubernetes' order and its schema.
fn take_content(holder: &mut Object) -> Option<(Vec<String>, Object)> {
    const ORDER: [&str; 10] = [
        "text/plain",
        JSON,
        YAML,
        PROTOBUF,
        JSON_STREAM,
        PROTOBUF_STREAM,
        JSON_PATCH,
        MERGE_PATCH,
        STRATEGIC_PATCH,
        APPLY_PATCH,
    ];
    let content = into_object(holder.take("content"));
    let mut media_types: Vec<String> = content.keys().cloned().collect();
    media_types.sort_by_key(|name| ORDER.iter().position(|known| known == name).unwrap_or(ORDER.len()));
    let mut schema = into_object(into_object(content.into_values().next()?).take("schema"));
    convert_schema(&mut schema);
    Some((media_types, schema))
}

fn convert_schema(root: &mut Object) {
    schema::walk(root, &mut |node| {
        if let Some(name) = schema::referent(node) {
            node.set("$ref", format!("#/definitions/{name}"));
            node.remove("type");
            node.remove("properties");
        }
        // v2 describes Quantity and IntOrString as strings.
        if !node.contains_key("type") && elements(node.at("oneOf")).contains(&json!({"type": "string"})) {
            node.set("type", "string");
        }
        if node.at("type") == "array" && !node.at("items").is_object() {
            node.remove("type");
        }
        node.retain(|keyword, _| {
            !schema::JUNCTORS.contains(&keyword.as_str()) && keyword != "default" && keyword != "nullable"
        });
    });
}

/// FNV-1 of the parameter as Go serialises it, so that shared parameters have Kubernetes' names.
fn parameter_hash(parameter: &Object) -> String {
    const GO_ORDER: [&str; 8] = ["uniqueItems", "type", "format", "description", "name", "in", "required", "schema"];
    let fields = GO_ORDER.iter().filter_map(|key| Some(format!("\"{key}\":{}", parameter.get(*key)?)));
    let json = format!("{{{}}}", fields.collect::<Vec<_>>().join(","));
    let json = json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
    let hash = json
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| hash.wrapping_mul(0x0100_0000_01b3) ^ u64::from(byte));
    URL_SAFE.encode(&hash.to_be_bytes()[..6])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_parameter_has_the_name_that_kubernetes_gives_it() {
        let reference = "#/definitions/io.k8s.apimachinery.pkg.apis.meta.v1.Patch";
        let body = object! {"name": "body", "in": "body", "required": true, "schema": {"$ref": reference}};
        assert_eq!(Swagger::default().share(body), json!({"$ref": "#/parameters/body-78PwaGsr"}));
    }
}
