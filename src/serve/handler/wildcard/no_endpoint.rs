//! An export has no endpoint until it has a consumer. Then the access check and the answer's types are specgate's.

use bytes::Bytes;
use http::{HeaderValue, Response};
use serde_json::json;

use super::endpoint;
use crate::documents::kinds;
use crate::model::discovery::api_version;
use crate::model::status::Status;
use crate::net::merge::{ObjectType, Versions};
use crate::openapi::json;
use crate::serve::handler::access;
use crate::serve::handler::body::ResponseBody;
use crate::serve::handler::exchange::RequestContext;
use crate::serve::handler::request_info::RequestInfo;
use crate::sources::{ApiResult, Scope};

const TABLE: &str = "Table";
const METADATA: &str = "PartialObjectMetadata";
const METADATA_LIST: &str = "PartialObjectMetadataList";

pub struct Types {
    pub object: ObjectType,
    pub list: ObjectType,
}

pub async fn types(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    info: RequestInfo<'_>,
    accept: &HeaderValue,
) -> Result<Types, Status> {
    let ApiResult::Current(workspace) = access::admit(context, scope, false).await? else {
        return Err(scope.forbidden());
    };
    let all = kinds(&workspace.apis.set);
    let wanted = (info.resource.group, info.version, info.resource.plural);
    let Some(kind) = all.iter().find(|kind| (kind.group, kind.version, kind.plural) == wanted) else {
        let message = format!("the export neither offers nor claims {} in {}", info.resource.describe(), info.version);
        return Err(Status::not_found(message));
    };
    let preferred = accept.to_str().unwrap_or_default().split(',').next().unwrap_or_default();
    let parameter = |name: &str| preferred.split(';').find_map(|part| part.trim().strip_prefix(name));
    let of_meta = || format!("meta.k8s.io/{}", parameter("v=").unwrap_or("v1"));
    let (api_version, object, list) = match parameter("as=") {
        Some(TABLE) => (of_meta(), TABLE, TABLE.to_owned()),
        Some(METADATA | METADATA_LIST) => (of_meta(), METADATA, METADATA_LIST.to_owned()),
        _ => {
            let list = kind.custom.map_or(format!("{}List", kind.name), |(api, _)| api.names.list_kind.clone());
            (api_version(kind.group, kind.version), kind.name, list)
        }
    };
    let object = ObjectType { api_version: api_version.clone(), kind: object.to_owned() };
    Ok(Types { object, list: ObjectType { api_version, kind: list } })
}

pub fn empty_list(ObjectType { api_version, kind }: &ObjectType) -> Response<ResponseBody> {
    let metadata = json!({"resourceVersion": Versions::default().encode()});
    let mut list = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    let is_table = kind == TABLE && api_version.starts_with("meta.k8s.io/");
    let arrays: &[&str] = if is_table { &["columnDefinitions", "rows"] } else { &["items"] };
    for array in arrays {
        list[array] = json!([]);
    }
    endpoint::response(&[], Bytes::from(json::to_vec(&list)).into())
}
