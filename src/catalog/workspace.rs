//! What the catalog knows of one workspace: its APIs, where each comes from, and its problems.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::routing::ExportId;
use crate::model::api::{Api, qualified_name};
use crate::model::api_set::ApiSet;
use crate::model::path::Name;
use crate::model::target::Target;
use crate::util::text;

/// A snapshot: a change to the workspace replaces it whole.
#[derive(Debug)]
pub struct Workspace {
    /// The name that upstreams know it by. Where none is known, its path.
    pub cluster: Name,
    pub path: Name,
    pub shard: Option<Name>,
    /// It is on two shards, as kcp copies a workspace to its new shard before it deletes it from the old one.
    pub is_migrating: bool,
    pub apis: Arc<WorkspaceApis>,
}

impl Workspace {
    /// A workspace whose path is its cluster name, on no particular shard.
    pub fn named(name: Name, apis: Arc<WorkspaceApis>) -> Self {
        Self { cluster: name.clone(), path: name, shard: None, is_migrating: false, apis }
    }

    /// Its shard's name or, if the source knows no Shards, the URL of its endpoint.
    pub fn location(&self) -> Option<String> {
        match &self.shard {
            Some(shard) => Some(shard.to_string()),
            None => self.endpoint().map(ToString::to_string),
        }
    }

    /// Whether an endpoint lists its binding, although kcp has bound no resource for it.
    pub fn is_refused_consumer(&self) -> bool {
        self.apis.bindings.first().is_some_and(|resolved| resolved.endpoint.is_some() && resolved.apis.is_empty())
    }

    pub fn binds(&self, export: &ExportId) -> bool {
        self.apis.bindings.iter().any(|resolved| resolved.export == *export)
    }

    /// The export's endpoint that listed its binding, if any.
    pub fn endpoint(&self) -> Option<&Arc<Target>> {
        self.apis.bindings.first()?.endpoint.as_ref()
    }
}

/// A workspace's APIs and where they came from, shared by all workspaces that agree on both.
#[derive(Debug)]
pub struct WorkspaceApis {
    pub set: ApiSet,
    /// In order of precedence.
    pub bindings: Box<[Arc<ResolvedBinding>]>,
}

/// The APIs that a binding adds to its workspace.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct ResolvedBinding {
    pub export: ExportId,
    /// The export's endpoint that listed the binding, if any.
    pub endpoint: Option<Arc<Target>>,
    pub apis: Vec<Arc<Api>>,
    /// The export's own resources among `apis`.
    pub revisions: Vec<Revision>,
    /// The qualified names of what kcp has bound, even if a definition has not been read yet.
    pub bound: Vec<String>,
    /// What is wrong with the binding.
    pub problems: Vec<String>,
    /// Why resources are missing when the cause is another object, which is reported separately.
    pub notes: Vec<String>,
}

/// One APIResourceSchema. These are immutable, so the name identifies one revision of a resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Revision {
    pub schema_name: String,
    pub api: Arc<Api>,
}

impl WorkspaceApis {
    /// The binding that adds a resource, if any.
    pub fn binding_of(&self, group: &str, plural: &str) -> Option<&Arc<ResolvedBinding>> {
        let api = self.set.own.iter().find(|api| api.is(group, plural))?;
        self.bindings.iter().find(|resolved| resolved.apis.contains(api))
    }

    /// The export and the schema that a resource is bound from.
    pub fn revision_of(&self, group: &str, plural: &str) -> Option<(&ExportId, &Revision)> {
        let resolved = self.binding_of(group, plural)?;
        Some((&resolved.export, resolved.revisions.iter().find(|revision| revision.api.is(group, plural))?))
    }

    /// Resolved bindings are interned, so equal ones have the same address.
    fn binding_addresses(&self) -> impl Iterator<Item = *const ResolvedBinding> {
        self.bindings.iter().map(Arc::as_ptr)
    }
}

impl PartialEq for WorkspaceApis {
    fn eq(&self, other: &Self) -> bool {
        self.set.digest == other.set.digest && self.binding_addresses().eq(other.binding_addresses())
    }
}

impl Eq for WorkspaceApis {}

impl Hash for WorkspaceApis {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.set.digest.hash(state);
        for address in self.binding_addresses() {
            address.hash(state);
        }
    }
}

/// Something wrong with an object or a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// `<file>:<line>`, or the watch that delivered the object.
    pub location: String,
    pub message: String,
    /// The object is left out because another file has a different copy of it.
    pub is_differing_copy: bool,
}

impl Problem {
    pub fn new(location: impl Into<String>, message: impl fmt::Display) -> Self {
        Self { location: location.into(), message: message.to_string(), is_differing_copy: false }
    }

    pub fn file_and_line(&self) -> Option<(&str, usize)> {
        self.location.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&text::one_line(&format!("{}: {}", self.location, self.message)))
    }
}

#[derive(Default)]
pub struct Explanation {
    /// By an API's qualified name, the object that adds it. Base APIs are not listed.
    pub sources: HashMap<String, String>,
    pub problems: Vec<Problem>,
    /// Where the APIs that are not in `sources` come from, if they all come from one place.
    pub only_source: Option<&'static str>,
    /// APIs that kcp has not bound here. The documents have them, because an endpoint serves the same to all consumers.
    pub unbound: Vec<Arc<Api>>,
}

impl Explanation {
    /// Where a resource comes from.
    pub fn source_of(&self, group: &str, plural: &str, is_built_in: bool) -> &str {
        let from_object = self.sources.get(&qualified_name(group, plural)).map(String::as_str);
        from_object.or(self.only_source).unwrap_or(if is_built_in { "built-in" } else { "kcp" })
    }
}
