//! The fragments and layouts of the standard documents: v2, and v3 for custom resources.

use std::io;
use std::sync::Arc;

use serde_json::Value;

use super::cache::Key;
use super::compile;
use super::fragment::{Encoding, Format, Fragment, Piece, Section, json_members};
use super::plan::{Layout, List, Parts, Prefix};
use super::v3_index::Member;
use crate::model::api_set::ApiSet;
use crate::model::builtins::Builtins;
use crate::model::digest::Digest;
use crate::openapi::json::{Object, ObjectExt};
use crate::openapi::protobuf::{self, Encoder, v2, v3};
use crate::openapi::publish::Dialect;

/// Fragment 0 has the base APIs. Each of the set's own APIs follows.
pub struct V2Parts {
    pub set: ApiSet,
    pub dialect: Dialect,
    pub encoding: Encoding,
}

impl Parts for V2Parts {
    fn layout(&self) -> io::Result<Layout> {
        Ok(layout(self.set.own.len() + 1, self.dialect, self.encoding))
    }

    fn key(&self, number: usize) -> Key {
        let content = match number.checked_sub(1) {
            None => self.set.visible_base_digest(),
            Some(own) => self.set.own[own].digest,
        };
        let common = self.set.builtins().common_digest;
        let context = if self.dialect == Dialect::Kustomize { common.labelled(b"kustomize") } else { common };
        Key { content, context, encoding: Some(self.encoding) }
    }

    fn compile(&self, number: usize) -> io::Result<Fragment> {
        let Some(own) = number.checked_sub(1) else {
            let mut head = compile::base_v2(&self.set, self.dialect);
            let entries = [head.take("paths"), head.take("definitions")];
            return encode(head, entries, Dialect::V2, self.encoding);
        };
        let swagger = compile::custom_v2([&*self.set.own[own]], self.dialect, self.set.builtins());
        encode(Object::new(), [swagger.paths.into(), swagger.definitions.into()], Dialect::V2, self.encoding)
    }
}

/// Fragment 0 has the common schemas. Each resource of the group version follows.
pub struct V3Parts {
    pub builtins: Arc<Builtins>,
    pub members: Vec<Member>,
    pub encoding: Encoding,
}

impl V3Parts {
    fn has_scale(&self) -> bool {
        self.members.iter().any(|member| member.version().has_scale)
    }
}

impl Parts for V3Parts {
    fn layout(&self) -> io::Result<Layout> {
        Ok(layout(self.members.len() + 1, Dialect::V3, self.encoding))
    }

    fn size(&self) -> usize {
        size_of_val(self.members.as_slice())
    }

    fn key(&self, number: usize) -> Key {
        let content = match number.checked_sub(1) {
            None if self.has_scale() => self.builtins.common_digest,
            None => Digest::default(),
            Some(member) => self.members[member].version().digest,
        };
        Key { content, context: self.builtins.common_digest, encoding: Some(self.encoding) }
    }

    fn compile(&self, number: usize) -> io::Result<Fragment> {
        let Some(member) = number.checked_sub(1).map(|member| &self.members[member]) else {
            let entries = [Object::new().into(), self.builtins.common.schemas_for(self.has_scale()).into()];
            return encode(compile::custom_v3_head(), entries, Dialect::V3, self.encoding);
        };
        let spec = compile::custom(&member.api, member.version(), Dialect::V3, &self.builtins);
        encode(Object::new(), [spec.paths.into(), spec.schemas.into()], Dialect::V3, self.encoding)
    }
}

fn encode(
    head: Object,
    [paths, definitions]: [Value; 2],
    dialect: Dialect,
    encoding: Encoding,
) -> io::Result<Fragment> {
    let encoders: [Encoder; 3] = match dialect {
        Dialect::V2 | Dialect::Kustomize => [v2::document, v2::paths, v2::definitions],
        Dialect::V3 => [v3::document, v3::paths, v3::schemas],
    };
    let piece = |value: &Value, encoder: Encoder| match encoding.format {
        Format::Protobuf => Piece::new(b"", &protobuf::encode(value, encoder), encoding.gzip),
        _ => json_members(value, encoding.gzip),
    };
    let head = if head.is_empty() { Piece::default() } else { piece(&head.into(), encoders[0])? };
    Ok(Fragment([head, piece(&paths, encoders[1])?, piece(&definitions, encoders[2])?]))
}

fn layout(count: usize, dialect: Dialect, encoding: Encoding) -> Layout {
    let json = |of_definitions| [Prefix::text(b"{"), Prefix::text(br#","paths":{"#), Prefix::text(of_definitions)];
    let ([head, paths, definitions], end): (_, &[u8]) = match (encoding.format, dialect) {
        (Format::Protobuf, Dialect::V2 | Dialect::Kustomize) => {
            ([Prefix::NOTHING, Prefix::Fields(&[v2::PATHS]), Prefix::Fields(&[v2::DEFINITIONS])], b"")
        }
        (Format::Protobuf, Dialect::V3) => {
            ([Prefix::NOTHING, Prefix::Fields(&[v3::PATHS]), Prefix::Fields(&[v3::COMPONENTS, v3::SCHEMAS])], b"")
        }
        (_, Dialect::V2 | Dialect::Kustomize) => (json(br#"},"definitions":{"#), b"}}"),
        (_, Dialect::V3) => (json(br#"},"components":{"schemas":{"#), b"}}}"),
    };
    let lists = vec![
        List { prefix: head, section: Section::Head, numbers: 0..1 },
        List { prefix: paths, section: Section::Paths, numbers: 0..count },
        List { prefix: definitions, section: Section::Definitions, numbers: 0..count },
    ];
    Layout { lists, end, gzip: encoding.gzip }
}
