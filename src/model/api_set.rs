//! All the APIs of a workspace.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::api::{Api, Version};
use super::builtins::Builtins;
use super::digest::Digest;

/// The APIs that many workspaces share: the built-ins, and kcp's own.
#[derive(Debug)]
pub struct BaseApis {
    pub builtins: Arc<Builtins>,
    pub apis: Vec<Arc<Api>>,
    pub digest: Digest,
    name_owners: NameOwners,
}

/// Maps each hash in [`Api::name_hashes`] to the position of the API that has the name.
#[derive(Debug, Default)]
struct NameOwners(HashMap<u64, usize>);

impl NameOwners {
    fn add(&mut self, api: &Api, position: usize) {
        self.0.extend(api.name_hashes.iter().map(|hash| (*hash, position)));
    }

    /// Finds the first of `apis` that shares a name with `api`.
    fn clash(&self, api: &Api, apis: &[Arc<Api>]) -> Option<Clash> {
        let holder_of = |(name, hash): (usize, &u64)| Some((*self.0.get(hash)?, name));
        let (holder, name) = api.name_hashes.iter().enumerate().filter_map(holder_of).min()?;
        Some(Clash { name: api.exclusive_name(name).to_owned(), holder: apis.get(holder).cloned() })
    }
}

impl BaseApis {
    /// If two APIs share a name, the first is kept.
    pub fn new(builtins: Arc<Builtins>, candidates: impl IntoIterator<Item = Arc<Api>>) -> Arc<Self> {
        let mut apis: Vec<Arc<Api>> = Vec::new();
        let mut name_owners = NameOwners::default();
        for api in candidates {
            if builtins.clash(&api).is_none() && name_owners.clash(&api, &apis).is_none() {
                name_owners.add(&api, apis.len());
                apis.push(api);
            }
        }
        apis.sort_by_key(|api| api.digest);
        for (position, api) in apis.iter().enumerate() {
            name_owners.add(api, position);
        }
        let digest = Digest::combine(std::iter::once(builtins.digest).chain(apis.iter().map(|api| api.digest)));
        Arc::new(Self { builtins, apis, digest, name_owners })
    }
}

/// No two APIs in a set share a name, so no document built from it has duplicates.
#[derive(Clone, Debug)]
pub struct ApiSet {
    pub base: Arc<BaseApis>,
    /// The APIs outside the base. They are sorted by group, so the core group comes first.
    pub own: Arc<[Arc<Api>]>,
    pub digest: Digest,
}

/// Why an API cannot join a set: a name that is taken, and the API that has it (`None` for a built-in).
pub struct Clash {
    pub name: String,
    pub holder: Option<Arc<Api>>,
}

pub struct ApiSetBuilder {
    base: Arc<BaseApis>,
    own: Vec<Arc<Api>>,
    name_owners: NameOwners,
}

impl ApiSetBuilder {
    pub fn new(base: Arc<BaseApis>) -> Self {
        Self { base, own: Vec::new(), name_owners: NameOwners::default() }
    }

    pub fn add(&mut self, api: &Arc<Api>) -> Result<(), Clash> {
        if let Some(name) = self.base.builtins.clash(api) {
            return Err(Clash { name: name.to_owned(), holder: None });
        }
        let with_base = self.base.name_owners.clash(api, &self.base.apis);
        if let Some(clash) = with_base.or_else(|| self.name_owners.clash(api, &self.own)) {
            return Err(clash);
        }
        self.name_owners.add(api, self.own.len());
        self.own.push(api.clone());
        Ok(())
    }

    pub fn build(mut self) -> ApiSet {
        self.own.sort_unstable_by(|a, b| (&a.group, a.digest).cmp(&(&b.group, b.digest)));
        let digest = Digest::combine(std::iter::once(self.base.digest).chain(self.own.iter().map(|api| api.digest)));
        ApiSet { base: self.base, own: self.own.into(), digest }
    }
}

impl ApiSet {
    /// Builds a set from APIs that a server has already accepted together. Each version may be a separate [`Api`].
    /// If two still share a name, the first is kept.
    pub fn of<'a>(builtins: Arc<Builtins>, apis: &'a [Arc<Api>]) -> Self {
        let mut builder = ApiSetBuilder::new(BaseApis::new(builtins, []));
        let mut taken: HashSet<(u64, &str)> = HashSet::default();
        for api in apis {
            let with_version =
                |version: &'a Version| api.name_hashes.iter().map(move |hash| (*hash, version.name.as_str()));
            let names = api.versions.iter().flat_map(with_version);
            if !names.clone().any(|name| taken.contains(&name)) && builder.base.builtins.clash(api).is_none() {
                taken.extend(names);
                builder.own.push(api.clone());
            }
        }
        builder.build()
    }

    pub fn builtins(&self) -> &Arc<Builtins> {
        &self.base.builtins
    }

    pub fn apis(&self) -> impl Iterator<Item = &Arc<Api>> {
        self.base.apis.iter().chain(self.own.iter())
    }

    pub fn find(&self, group: &str, plural: &str) -> Option<&Arc<Api>> {
        self.apis().find(|api| api.is(group, plural))
    }

    /// Returns the core-group APIs that replace a built-in resource.
    pub fn replacements(&self) -> impl Iterator<Item = &Arc<Api>> {
        let core = self.own.iter().take_while(|api| api.group.is_empty());
        core.filter(|api| self.builtins().kind_of("", &api.names.plural).is_some())
    }

    /// Returns the digest of the base APIs without the replaced resources.
    pub fn visible_base_digest(&self) -> Digest {
        self.replacements().fold(self.base.digest, |digest, api| digest.labelled(api.names.plural.as_bytes()))
    }

    /// Returns the built-ins without the replaced resources. This is slow if any are replaced.
    pub fn visible_builtins(&self) -> Arc<Builtins> {
        if self.replacements().next().is_none() {
            return self.builtins().clone();
        }
        let replacements: Vec<_> = self.replacements().collect();
        Arc::new(self.builtins().retain(|group, plural| !replacements.iter().any(|api| api.is(group, plural))))
    }
}
