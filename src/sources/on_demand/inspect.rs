//! Explains a workspace for the status API, with no catalog and no rights of specgate's own.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::api_reader::{ApiReader, ApiRequest, ApiResult};
use crate::catalog::object::Kind;
use crate::catalog::read::Reader;
use crate::catalog::{Explanation, Problem, SourceKind};
use crate::model::digest::Digest;
use crate::model::status::Status;
use crate::net::fetch::{self, Failure, Fetch};
use crate::sources::source::Inspection;

const LISTS: [(Kind, &str); 2] = [
    (Kind::Binding, "/apis/apis.kcp.io/v1alpha1/apibindings"),
    (Kind::Crd, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"),
];
const ADVICE: &str = "send this request with a bearer token that may list the workspace's APIBindings and CRDs";

fn problem(message: String) -> Problem {
    Problem { location: "upstream".into(), message }
}

fn explanation(problems: Vec<Problem>) -> Explanation {
    Explanation { problems, only_source: Some("the upstream"), ..Explanation::default() }
}

pub async fn as_last_read(reader: &ApiReader, name: &str) -> Result<Inspection, Status> {
    let workspace = reader.last_good(name).await;
    let read_failure = reader.last_failure(name).await;
    if workspace.is_none() && read_failure.is_none() {
        return Err(Status::not_found(format!(
            "on demand, specgate knows only what callers have lately read, and nobody has read {name:?}. To have it read now, {ADVICE}"
        )));
    }
    let note = problem(format!("on demand, this is what a caller last read. To learn why a kind is missing, {ADVICE}"));
    let problems =
        read_failure.map(|read_failure| problem(read_failure.cause.to_string())).into_iter().chain([note]).collect();
    Ok(Inspection { workspace, explanation: explanation(problems) })
}

/// `server` and `upstream` are as for [`ApiReader::read`].
pub async fn now(
    reader: &ApiReader,
    name: &str,
    server: &impl Fetch,
    upstream: &impl Fetch,
) -> Result<Inspection, Status> {
    // A random caller has no cached access, so the upstream decides.
    let caller = Digest::of(&fastrand::u128(..).to_string());
    let request = ApiRequest { name, caller, is_for_discovery: false };
    let mut problems = Vec::new();
    let workspace = match reader.read(&request, server, upstream).await {
        Ok(ApiResult::Current(workspace)) => Some(workspace),
        Ok(ApiResult::Failed(read_failure, last_good)) => {
            problems.push(problem(read_failure.cause.to_string()));
            last_good
        }
        Err(Failure::Refused(answer)) => return Err(Status::relay(&answer)),
        Err(Failure::Other(cause)) => return Err(Status::unavailable(cause)),
    };
    for (kind, path) in LISTS {
        match object_problems(server, kind, path, name).await {
            Ok(found) => problems.extend(found),
            Err(failure) => problems.push(problem(format!("its {}s cannot be listed: {failure}", kind.name()))),
        }
    }
    Ok(Inspection { workspace, explanation: explanation(problems) })
}

async fn object_problems(server: &impl Fetch, kind: Kind, path: &str, name: &str) -> Result<Vec<Problem>, Failure> {
    #[derive(Deserialize)]
    struct List {
        items: Option<Vec<Box<RawValue>>>,
    }
    let list: List = fetch::json(server, path).await?;
    let name = name.to_owned();
    let describe = move |item: Box<RawValue>| {
        let parsed = Reader::new(SourceKind::Kcp).read(kind, item.get()).ok()?;
        let cause = match parsed.object {
            Ok(object) => object?.body.exclusion_reason()?.to_owned(),
            Err(cause) => cause.to_string(),
        };
        Some(problem(format!("{} {:?} in {name}: {cause}", kind.name(), parsed.key.name)))
    };
    let describe_all = move || list.items.into_iter().flatten().filter_map(describe).collect();
    tokio::task::spawn_blocking(describe_all).await.map_err(Failure::other)
}
