//! The APIs that a server shows one user, read once.

use anyhow::Context;

use super::client::{Credentials, KubeClient};
use crate::builders::Builders;
use crate::model::api_set::ApiSet;
use crate::sources::survey::{Extent, Index, Subject, Surveyor};

const DOCUMENT_BYTES: u64 = 256 << 20;

/// With the group versions that did not answer.
pub async fn snapshot(credentials: Credentials) -> anyhow::Result<(ApiSet, Vec<String>)> {
    let server = KubeClient::open(credentials, None).await?.relayed();
    let survey = async {
        let index = Index::fetch(&server, None).await?.unwrap_or_default();
        let subject = Subject { name: "", server: &server, index: &index, extent: Extent::Available, previous: &[] };
        Surveyor::new(DOCUMENT_BYTES, Builders::new()).survey(&subject).await
    };
    let survey = survey.await.with_context(|| format!("cannot read the discovery and OpenAPI of {}", server.url()))?;
    Ok((ApiSet::of(survey.builtins, &survey.apis), survey.left_out))
}
