//! Reads a server's discovery.

use std::collections::HashSet;

use http::StatusCode;
use serde::Deserialize;

use crate::model::discovery::{ApiResource, null_as_default};
use crate::net::fetch::{Failure, Fetch, json};

/// Every group and version, the core group first, in the server's order.
pub async fn group_versions(server: &impl Fetch) -> Result<Vec<(String, String)>, Failure> {
    #[derive(Deserialize)]
    struct GroupList {
        #[serde(deserialize_with = "null_as_default")]
        groups: Vec<Group>,
    }
    #[derive(Deserialize)]
    struct Group {
        name: String,
        #[serde(default, deserialize_with = "null_as_default")]
        versions: Vec<Version>,
    }
    #[derive(Deserialize)]
    struct Version {
        version: String,
    }

    let mut all = vec![(String::new(), "v1".to_owned())];
    let mut seen = HashSet::new();
    for Group { name, versions } in json::<GroupList>(server, "/apis").await?.groups {
        for Version { version } in versions {
            let entry = (name.clone(), version);
            if !name.is_empty() && seen.insert(entry.clone()) {
                all.push(entry);
            }
        }
    }
    Ok(all)
}

/// `None` if the group version has gone since it was listed.
pub async fn resources(server: &impl Fetch, key: &str) -> Result<Option<Vec<ApiResource>>, Failure> {
    #[derive(Deserialize)]
    struct ResourceList {
        #[serde(default, deserialize_with = "null_as_default")]
        resources: Vec<ApiResource>,
    }
    match json::<ResourceList>(server, &format!("/{key}")).await {
        Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => Ok(None),
        list => Ok(Some(list?.resources)),
    }
}
