//! A bundle's fragments: the paths of each custom kind, the base, and the schemas of each custom kind.

use std::io;
use std::sync::Arc;

use serde_json::json;

use super::contents::{Contents, NameResolution, head};
use super::unit::Unit;
use crate::documents::cache::Key;
use crate::documents::fragment::{Encoding, Format, Fragment, Piece, Section, json_members, yaml};
use crate::documents::plan::{Layout, List, Parts, Prefix};
use crate::model::api::Version;
use crate::model::digest::Digest;
use crate::openapi::json::{self, Object, ObjectExt};

enum Part {
    Base,
    /// A kind's paths and schemas are separate fragments, so that a streamed bundle compiles each schema only once.
    Paths,
    Schemas,
}

pub struct BundleParts {
    contents: Arc<Contents>,
    resolution: Arc<NameResolution>,
    encoding: Encoding,
    /// These cover what a custom kind's paths and schemas depend on besides the kind itself.
    paths_context: Digest,
    schemas_context: Digest,
}

impl BundleParts {
    pub fn new(contents: Arc<Contents>, resolution: Arc<NameResolution>, encoding: Encoding) -> Self {
        let [names @ .., of_patch] = &resolution.shared_names;
        let shared = Digest::of(&(names, contents.options.style.of_schemas()));
        let schemas_context = Digest::combine([contents.set.builtins().common_digest, shared]);
        let paths_context = schemas_context.labelled(of_patch.as_bytes());
        Self { contents, resolution, encoding, paths_context, schemas_context }
    }

    /// Returns what fragment `number` holds, and the number of its unit. The base is the middle fragment, because it
    /// ends the paths and starts the schemas.
    fn part(&self, number: usize) -> (Part, usize) {
        match number.checked_sub(self.contents.customs.len()) {
            None => (Part::Paths, number + 1),
            Some(0) => (Part::Base, 0),
            Some(after_base) => (Part::Schemas, after_base),
        }
    }

    /// `parents` are the keys that enclose the entries, which decide their indentation in YAML.
    fn piece(&self, entries: Object, parents: &[&str]) -> io::Result<Piece> {
        if entries.is_empty() {
            return Ok(Piece::default());
        }
        if self.encoding.format != Format::Yaml {
            return json_members(&entries.into(), self.encoding.gzip);
        }
        let nested =
            parents.iter().rev().fold(entries, |inner, key| Object::from_iter([((*key).to_owned(), inner.into())]));
        let text = yaml(&nested)?;
        let entries = text.splitn(parents.len() + 1, '\n').last().unwrap_or_default();
        Piece::new(b"", entries.as_bytes(), self.encoding.gzip)
    }
}

impl Parts for BundleParts {
    fn layout(&self) -> io::Result<Layout> {
        let mut head = head(&self.contents);
        let components = head.take("components");
        let (before_paths, before_schemas, end): (_, _, &[u8]) = if self.encoding.format == Format::Yaml {
            let nothing = if self.resolution.has_paths { "" } else { " {}" };
            let components = yaml(&json!({"components": components}))?;
            (format!("{}paths:{nothing}\n", yaml(&head)?), format!("{components}  schemas:{nothing}\n"), b"")
        } else {
            let before_paths = format!("{},\"paths\":{{", without_closing_brace(json::to_string(&head)));
            let before_schemas =
                format!("}},\"components\":{},\"schemas\":{{", without_closing_brace(json::to_string(&components)));
            (before_paths, before_schemas, b"}}}")
        };
        let base = self.contents.customs.len();
        let prefix = |text: String| Prefix::Text(text.into_bytes().into());
        let lists = vec![
            List { prefix: prefix(before_paths), section: Section::Paths, numbers: 0..base + 1 },
            List { prefix: prefix(before_schemas), section: Section::Definitions, numbers: base..base * 2 + 1 },
        ];
        Ok(Layout { lists, end, gzip: self.encoding.gzip })
    }

    fn size(&self) -> usize {
        size_of_val(self.contents.customs.as_slice()) + self.contents.options.filter.size() + self.resolution.size()
    }

    fn key(&self, number: usize) -> Key {
        let (part, unit_number) = self.part(number);
        let mut key = self.contents.key(unit_number, self.resolution.needs);
        match part {
            Part::Base => {}
            Part::Paths => key.context = self.paths_context,
            Part::Schemas => key.context = self.schemas_context,
        }
        if let Some((_, names)) = self.resolution.conflicts.get(&unit_number) {
            key.context = Digest::combine([key.context, *names]);
        }
        Key { encoding: Some(self.encoding), ..key }
    }

    fn compile(&self, number: usize) -> io::Result<Fragment> {
        let contents = &self.contents;
        let (part, unit_number) = self.part(number);
        let unit = if let Part::Paths = part {
            // The paths do not depend on the schema, so leaving it out saves most of the work.
            let member = &contents.customs[unit_number - 1];
            let version = Version { schema: None, ..member.version().clone() };
            Unit::of_custom(member, &version, contents.set.builtins(), contents.options.style)
        } else {
            contents.unit(unit_number, self.resolution.needs)
        };
        let assigned = match self.resolution.conflicts.get(&unit_number) {
            Some((assigned, _)) => assigned,
            None => &unit.assign_names_alone(),
        };
        let mut spec = unit.finish(assigned, &self.resolution.shared_names);
        match part {
            Part::Base => {}
            Part::Paths => spec.schemas.clear(),
            Part::Schemas => spec.paths.clear(),
        }
        let paths = self.piece(spec.paths, &["paths"])?;
        let schemas = self.piece(spec.schemas, &["components", "schemas"])?;
        Ok(Fragment([Piece::default(), paths, schemas]))
    }
}

/// Removes the closing brace of a JSON object.
fn without_closing_brace(mut object: String) -> String {
    object.pop();
    object
}
