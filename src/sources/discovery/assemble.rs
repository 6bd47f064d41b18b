//! Makes built-ins of what a survey found, adding the documents that kcp leaves out.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::builtins::{Builtins, Published};
use crate::model::digest::Digest;
use crate::model::discovery::Group;
use crate::model::embedded::BUILTINS;
use crate::openapi::json;
use crate::openapi::names::group_version_path;

pub struct Parts {
    pub version: Value,
    pub groups: Vec<Group>,
    pub documents: BTreeMap<String, Published>,
}

impl Parts {
    pub fn digest(&self) -> Digest {
        let documents: Vec<_> = self.documents.iter().map(|(key, document)| (key, document.digest)).collect();
        Digest::of(&(&self.version, &self.groups, documents))
    }

    pub fn into_builtins(mut self) -> Builtins {
        let keys_of = |group: &Group| {
            let versions = group.versions.iter().map(|version| group_version_path(&group.name, &version.version));
            versions.chain([format!("apis/{}", group.name)]).collect::<Vec<_>>()
        };
        let lacking = self.groups.iter().flat_map(keys_of).filter(|key| !self.documents.contains_key(key));
        let borrowed: Vec<_> = lacking.filter_map(|key| BUILTINS.documents.get_key_value(&key)).collect();
        if !borrowed.is_empty() {
            // The server's own ObjectMeta and the like take the place of the embedded ones, so there is one of each.
            let own = Builtins::merged(&self.documents).schemas;
            for (key, document) in borrowed {
                let (mut spec, rest) = document.parse();
                spec.schemas.extend(own.clone());
                spec.prune();
                self.documents.insert(key.clone(), Published::new(json::to_vec(&spec.into_document(rest))));
            }
        }
        Builtins::new(self.version, self.groups, self.documents, &BUILTINS.commons)
    }
}
