//! The APIs that a server shows one user, read once.

use anyhow::Context;

use super::client::KubeClient;
use super::credentials::Credentials;
use crate::model::api_set::ApiSet;
use crate::net::fetch::Failure;
use crate::sources::discovery::{Extent, Index, Subject, Survey, Surveyor};
use crate::util::build_pool::BuildPool;

const DOCUMENT_BYTES: u64 = 256 << 20;

/// With the group versions that did not answer.
pub async fn snapshot(credentials: Credentials) -> anyhow::Result<(ApiSet, Vec<String>)> {
    let server = KubeClient::open(credentials.short_lived(), None).await?.relayed();
    let survey = survey_once(&server, Extent::Available, DOCUMENT_BYTES).await;
    let survey = survey.with_context(|| format!("cannot read the discovery and OpenAPI of {}", server.url()))?;
    Ok((ApiSet::of(survey.builtins, &survey.apis), survey.left_out))
}

/// Keeps nothing for a later survey.
pub async fn survey_once(server: &KubeClient, extent: Extent, document_bytes: u64) -> Result<Survey, Failure> {
    let index = Index::fetch(server, None).await?.unwrap_or_default();
    let subject = Subject { name: "", server, index: &index, extent, previous: &[] };
    Surveyor::new(document_bytes, BuildPool::new()).survey(&subject).await
}
