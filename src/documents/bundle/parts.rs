//! A bundle's fragments: the paths of each custom kind, the base, and the schemas of each custom kind.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use serde_json::json;

use super::clashes::Arrangement;
use super::contents::Contents;
use super::draft::Draft;
use super::head::head;
use crate::documents::cache::Key;
use crate::documents::encoding::{Encoding, Format};
use crate::documents::fragment::{Fragment, Section, json_members};
use crate::documents::plan::{Layout, List, Opening, Parts};
use crate::documents::splice::Piece;
use crate::model::digest::Digest;
use crate::openapi::json::{self, Object, ObjectExt};
use crate::openapi::merge::Spec;

enum Part {
    Base,
    /// A kind's two are apart, so that a bundle that is written as it is compiled reads no schema twice.
    Paths(usize),
    Schemas(usize),
}

pub struct BundleParts {
    contents: Arc<Contents>,
    arrangement: Arc<Arrangement>,
    encoding: Encoding,
    /// What the paths and the schemas of every custom kind depend on.
    paths_context: Digest,
    schemas_context: Digest,
}

impl BundleParts {
    pub fn new(contents: Arc<Contents>, arrangement: Arc<Arrangement>, encoding: Encoding) -> Self {
        let [names @ .., of_patch] = &arrangement.shared_names;
        let shared = Digest::of(&(names, contents.options.style.naming as u8));
        let schemas_context = Digest::combine([contents.set.builtins().common_digest, shared]);
        let paths_context = schemas_context.labelled(of_patch.as_bytes());
        Self { contents, arrangement, encoding, paths_context, schemas_context }
    }

    /// The base is in the middle, as it ends the paths and starts the schemas.
    fn part(&self, number: usize) -> Part {
        let customs = self.contents.customs.len();
        match number.checked_sub(customs) {
            None => Part::Paths(number),
            Some(0) => Part::Base,
            Some(after_base) => Part::Schemas(after_base - 1),
        }
    }

    fn numbers(&self) -> [Range<usize>; 2] {
        let base = self.contents.customs.len();
        [0..base + 1, base..self.count()]
    }

    /// `draft` has the number `drafted`, as in [`Arrangement::contested`].
    fn finish(&self, draft: Draft, drafted: usize) -> Spec {
        let shared_names = &self.arrangement.shared_names;
        match self.arrangement.contested.get(&drafted) {
            Some((given, _)) => draft.finish(given, shared_names),
            None => {
                let given = draft.name_alone();
                draft.finish(&given, shared_names)
            }
        }
    }

    /// `parents` are the keys that the entries stand below.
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

    pub fn layout(&self) -> io::Result<Layout> {
        let mut head = head(&self.contents);
        let components = head.take("components");
        let (before_paths, before_schemas, end): (_, _, &[u8]) = if self.encoding.format == Format::Yaml {
            let nothing = if self.arrangement.has_paths { "" } else { " {}" };
            let components = yaml(&json!({"components": components}))?;
            (format!("{}paths:{nothing}\n", yaml(&head)?), format!("{components}  schemas:{nothing}\n"), b"")
        } else {
            let before_paths = format!("{},\"paths\":{{", left_open(json::to_string(&head)));
            let before_schemas =
                format!("}},\"components\":{},\"schemas\":{{", left_open(json::to_string(&components)));
            (before_paths, before_schemas, b"}}}")
        };
        let [paths, schemas] = self.numbers();
        let opening = |text: String| Opening::Text(text.into_bytes().into());
        let lists = vec![
            List { opening: opening(before_paths), section: Section::Paths, numbers: paths },
            List { opening: opening(before_schemas), section: Section::Definitions, numbers: schemas },
        ];
        Ok(Layout { lists, end, gzip: self.encoding.gzip })
    }
}

impl Parts for BundleParts {
    fn count(&self) -> usize {
        self.contents.customs.len() * 2 + 1
    }

    fn size(&self) -> usize {
        size_of_val(self.contents.customs.as_slice()) + self.contents.options.filter.size() + self.arrangement.size()
    }

    fn key(&self, number: usize) -> Key {
        let (mut key, drafted) = match self.part(number) {
            Part::Base => (self.contents.base_key(self.arrangement.needs), 0),
            Part::Paths(custom) => {
                (Key { context: self.paths_context, ..self.contents.custom_key(custom) }, custom + 1)
            }
            Part::Schemas(custom) => {
                (Key { context: self.schemas_context, ..self.contents.custom_key(custom) }, custom + 1)
            }
        };
        if let Some((_, names)) = self.arrangement.contested.get(&drafted) {
            key.context = Digest::combine([key.context, *names]);
        }
        Key { encoding: Some(self.encoding), ..key }
    }

    fn compile(&self, number: usize) -> io::Result<Fragment> {
        let contents = &self.contents;
        let spec = match self.part(number) {
            Part::Base => self.finish(contents.draft_base(self.arrangement.needs), 0),
            Part::Paths(custom) => {
                let draft =
                    Draft::of_custom_paths(&contents.customs[custom], contents.set.builtins(), contents.options.style);
                Spec { schemas: Object::new(), ..self.finish(draft, custom + 1) }
            }
            Part::Schemas(custom) => {
                Spec { paths: Object::new(), ..self.finish(contents.draft_custom(custom), custom + 1) }
            }
        };
        let paths = self.piece(spec.paths, &["paths"])?;
        let schemas = self.piece(spec.schemas, &["components", "schemas"])?;
        Ok(Fragment([Piece::default(), paths, schemas]))
    }
}

fn yaml(value: &impl serde::Serialize) -> io::Result<String> {
    serde_saphyr::to_string(value).map_err(io::Error::other)
}

/// A JSON object without its closing brace.
fn left_open(mut object: String) -> String {
    object.pop();
    object
}
