//! Drives a client that openapi-generator has generated with short names: client URL TOKEN

use std::collections::HashMap;

use openapi::apis::configuration::Configuration;
use openapi::apis::count_api::*;
use openapi::apis::gadget_api::*;
use openapi::models::{Gadget, GadgetSpec, IntOrString, ObjectMeta};
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, Response};
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use serde_json::json;

const NAMESPACE: &str = "default";
const NAME: &str = "short-rust";

/// The generated code sends every body as `application/json`.
struct MergePatch;

#[async_trait::async_trait]
impl Middleware for MergePatch {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        if request.method() == Method::PATCH {
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/merge-patch+json"));
        }
        next.run(request, extensions).await
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let configuration = Configuration {
        base_path: arguments[1].clone(),
        bearer_access_token: Some(arguments[2].clone()),
        client: ClientBuilder::new(reqwest::Client::new()).with(MergePatch).build(),
        ..Configuration::default()
    };

    let port = Some(Box::new(IntOrString::Integer(80)));
    let gadget = Gadget {
        metadata: Some(ObjectMeta { name: Some(NAME.into()), ..ObjectMeta::default() }.into()),
        spec: GadgetSpec { port: port.clone(), ..GadgetSpec::default() }.into(),
        ..Gadget::default()
    };
    create_gadget(&configuration, NAMESPACE, gadget, None, None, None, None).await?;
    let patch = HashMap::from([("spec".to_owned(), json!({"replicas": 2}))]);
    patch_gadget(&configuration, NAME, NAMESPACE, patch, None, None, None, None).await?;
    let read = get_gadget(&configuration, NAME, NAMESPACE, None, None).await?;
    assert_eq!((read.spec.replicas, &read.spec.port), (Some(2), &port));
    let listed =
        list_gadgets(&configuration, NAMESPACE, None, None, None, None, None, None, None, None, None, None, None).await?;
    assert!(listed.items.contains(&read));
    delete_gadget(&configuration, NAME, NAMESPACE, None, None, None, None, None, None, None).await?;
    assert!(get_gadget(&configuration, NAME, NAMESPACE, None, None).await.is_err());

    // The models have no additional properties, so a replace would erase newer fields.
    let count = get_count(&configuration, "newer", NAMESPACE, None, None).await?;
    let patch = HashMap::from([("spec".to_owned(), json!({"total": count.spec.ok_or("no spec")?.total + 1}))]);
    patch_count(&configuration, "newer", NAMESPACE, patch, None, None, None, None).await?;
    Ok(())
}
