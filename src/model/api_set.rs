//! All the APIs of a workspace.

use std::sync::Arc;

use super::api::Api;
use super::builtins::Builtins;
use super::digest::Digest;

/// What many workspaces have in common: the built-ins, and kcp's own APIs.
#[derive(Debug)]
pub struct Foundation {
    pub builtins: Arc<Builtins>,
    pub apis: Vec<Arc<Api>>,
    pub digest: Digest,
}

impl Foundation {
    /// Of APIs that clash, the first is kept.
    pub fn new(builtins: Arc<Builtins>, candidates: impl IntoIterator<Item = Arc<Api>>) -> Arc<Self> {
        let mut apis: Vec<Arc<Api>> = Vec::new();
        for api in candidates {
            if builtins.clash(&api).is_none() && apis.iter().all(|earlier| earlier.clash(&api).is_none()) {
                apis.push(api);
            }
        }
        apis.sort_by_key(|api| api.digest);
        let digest = Digest::combine(std::iter::once(builtins.digest).chain(apis.iter().map(|api| api.digest)));
        Arc::new(Self { builtins, apis, digest })
    }
}

/// A set in which no two APIs share a name, so that no document made from it has a duplicate.
#[derive(Clone, Debug)]
pub struct ApiSet {
    pub foundation: Arc<Foundation>,
    /// Sorted by group, so those of the core group come first.
    pub own: Box<[Arc<Api>]>,
    pub digest: Digest,
}

/// The name that keeps an API out of a set, and the API that has it, unless that is a built-in.
pub struct Clash {
    pub name: String,
    pub holder: Option<Arc<Api>>,
}

pub struct ApiSetBuilder {
    foundation: Arc<Foundation>,
    own: Vec<Arc<Api>>,
}

impl ApiSetBuilder {
    pub fn new(foundation: Arc<Foundation>) -> Self {
        Self { foundation, own: Vec::new() }
    }

    pub fn add(&mut self, api: &Arc<Api>) -> Result<(), Clash> {
        if let Some(name) = self.foundation.builtins.clash(api) {
            return Err(Clash { name: name.to_owned(), holder: None });
        }
        for holder in self.foundation.apis.iter().chain(&self.own) {
            if let Some(name) = api.clash(holder) {
                return Err(Clash { name: name.to_owned(), holder: Some(holder.clone()) });
            }
        }
        self.own.push(api.clone());
        Ok(())
    }

    pub fn build(mut self) -> ApiSet {
        self.own.sort_unstable_by(|a, b| (&a.group, a.digest).cmp(&(&b.group, b.digest)));
        let digest =
            Digest::combine(std::iter::once(self.foundation.digest).chain(self.own.iter().map(|api| api.digest)));
        ApiSet { foundation: self.foundation, own: self.own.into(), digest }
    }
}

impl ApiSet {
    /// For APIs that a server has already accepted together, each version of which may come by itself.
    /// Should two clash all the same, the first is kept.
    pub fn of(builtins: Arc<Builtins>, apis: &[Arc<Api>]) -> Self {
        let mut builder = ApiSetBuilder::new(Foundation::new(builtins, []));
        for api in apis {
            let shares_a_version =
                |other: &Api| api.versions.iter().any(|version| other.version(&version.name).is_some());
            let clashes = builder.own.iter().any(|other| api.clash(other).is_some() && shares_a_version(other));
            if !clashes && builder.foundation.builtins.clash(api).is_none() {
                builder.own.push(api.clone());
            }
        }
        builder.build()
    }

    pub fn builtins(&self) -> &Arc<Builtins> {
        &self.foundation.builtins
    }

    pub fn apis(&self) -> impl Iterator<Item = &Arc<Api>> {
        self.foundation.apis.iter().chain(&self.own)
    }

    pub fn find(&self, group: &str, plural: &str) -> Option<&Arc<Api>> {
        self.apis().find(|api| api.is(group, plural))
    }

    /// The core-group APIs that stand in for a built-in resource.
    pub fn replacements(&self) -> impl Iterator<Item = &Arc<Api>> {
        let core = self.own.iter().take_while(|api| api.group.is_empty());
        core.filter(|api| self.builtins().kind_of("", &api.names.plural).is_some())
    }

    /// The built-ins, less those that are replaced. Slow if there are any.
    pub fn visible_builtins(&self) -> Arc<Builtins> {
        if self.replacements().next().is_none() {
            return self.builtins().clone();
        }
        Arc::new(self.builtins().retain(|group, plural| !self.replacements().any(|api| api.is(group, plural))))
    }
}
