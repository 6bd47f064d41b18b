//! Cuts an input of any length into pieces that can each be parsed alone.

use std::io::{self, BufRead, BufReader, Read};

use super::outline::has_anchor;
use crate::util::text;

/// A piece ends at the first document or list item that starts after this many bytes.
const MIN_PIECE_BYTES: usize = 32 << 10;

pub struct Piece {
    pub text: String,
    pub lines_before: usize,
}

/// How `kubectl get` prints a list, which is one document however long it is.
struct ListForm {
    /// Its first lines. One that ends in a space is only a prefix.
    head: &'static [&'static str],
    item_start: &'static str,
    /// The text that ends one piece as a complete list, and the text that starts the next piece as one.
    closing: &'static str,
    opening: &'static str,
}

const LIST_FORMS: [ListForm; 2] = [
    ListForm {
        head: &["apiVersion: v1", "items:"],
        item_start: "- apiVersion: ",
        closing: "kind: List\n",
        opening: "items:\n",
    },
    ListForm {
        head: &["{", r#"    "apiVersion": "v1","#, r#"    "items": ["#, "        {", r#"            "apiVersion": "#],
        item_start: "        {",
        closing: r#"null], "kind": "List"}"#,
        opening: "{\"items\": [\n",
    },
];

pub struct Pieces<R> {
    reader: BufReader<R>,
    /// The start of the next piece.
    pending: Piece,
    lines_read: usize,
    /// Where the current document starts in the pending text.
    document_start: usize,
    list: Option<&'static ListForm>,
    /// The current document has a YAML anchor. A later item may refer to it, so the list is not cut.
    has_anchor: bool,
}

impl<R: Read> Pieces<R> {
    pub fn new(text: R) -> Self {
        let pending = Piece { text: String::new(), lines_before: 0 };
        Self { reader: BufReader::new(text), pending, lines_read: 0, document_start: 0, list: None, has_anchor: false }
    }

    pub fn next_piece(&mut self) -> io::Result<Option<Piece>> {
        loop {
            let text = &mut self.pending.text;
            let end = text.len();
            if self.reader.by_ref().take(text::MAX_FILE_BYTES).read_line(text)? == 0 {
                return Ok((end > 0).then(|| self.cut(end, "", "")));
            }
            if text.len() as u64 >= text::MAX_FILE_BYTES {
                return Err(text::too_large());
            }
            self.lines_read += 1;
            let (before, line) = text.split_at(end);
            let is_marker = line.trim_end() == "---";
            let is_next_json = line.starts_with('{') && before.starts_with('{') && before.trim_end().ends_with('}');
            if is_marker || is_next_json {
                (self.list, self.has_anchor) = (None, false);
                let piece = (end >= MIN_PIECE_BYTES).then(|| self.cut(end, "", ""));
                let line_start = if piece.is_some() { 0 } else { end };
                self.document_start = if is_marker { self.pending.text.len() } else { line_start };
                match piece {
                    Some(piece) => return Ok(Some(piece)),
                    None => continue,
                }
            }
            let has_head = |form: &&ListForm| {
                let mut lines = before[self.document_start..].lines();
                let fits = |line: &str, head: &str| line == head || (head.ends_with(' ') && line.starts_with(head));
                form.head.iter().all(|head| lines.next().is_some_and(|line| fits(line, head)))
            };
            let starts_item =
                |form: &&ListForm| end >= MIN_PIECE_BYTES && !self.has_anchor && line.starts_with(form.item_start);
            let list = self.list.filter(starts_item).or_else(|| LIST_FORMS.iter().filter(starts_item).find(has_head));
            self.has_anchor |= list.is_some() && has_anchor(&before[self.document_start..]);
            if let Some(form) = list.filter(|_| !self.has_anchor) {
                self.list = list;
                self.document_start = 0;
                return Ok(Some(self.cut(end, form.closing, form.opening)));
            }
        }
    }

    /// `opening` is one line or none.
    fn cut(&mut self, end: usize, closing: &str, opening: &str) -> Piece {
        let text = format!("{opening}{}", &self.pending.text[end..]);
        let lines_before = self.lines_read.saturating_sub(1 + opening.lines().count());
        let mut piece = std::mem::replace(&mut self.pending, Piece { text, lines_before });
        piece.text.truncate(end);
        piece.text += closing;
        piece
    }
}

#[cfg(test)]
mod tests {
    use serde::Serialize;
    use serde_json::ser::PrettyFormatter;
    use serde_json::{Serializer, Value, json};

    use super::*;
    use crate::manifests::parse::{BooleanKeys, Item, parse};

    fn objects_in(text: &str, lines_before: usize) -> Vec<(usize, String)> {
        let mut objects = Vec::new();
        parse("-".as_ref(), text, lines_before, BooleanKeys::AsWritten, &mut |line, item| {
            let Item::Object(manifest) = item else { panic!("no object on line {line}") };
            objects.push((line, manifest.json.to_owned()));
        });
        objects
    }

    #[test]
    fn pieces_have_the_objects_and_lines_of_the_whole() {
        let mut random = fastrand::Rng::with_seed(15);
        let fillers: Vec<String> = (0..300).map(|_| "x".repeat(random.usize(1..900))).collect();
        let object = |filler: &String| json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": filler}});
        let document = |filler| format!("---\napiVersion: v1\nkind: Secret\nnote: |\n  ---\n  {filler}\n");
        let item = |filler| format!("- apiVersion: v1\n  kind: Secret\n  list:\n  - apiVersion: {filler}\n");
        let yaml_list = format!("apiVersion: v1\nitems:\n{}kind: List\n", String::from_iter(fillers.iter().map(item)));
        let mut json_list = Vec::new();
        let list = json!({"apiVersion": "v1", "items": Value::from_iter(fillers.iter().map(object)), "kind": "List"});
        list.serialize(&mut Serializer::with_formatter(&mut json_list, PrettyFormatter::with_indent(b"    "))).unwrap();
        let stream = String::from_iter(fillers.iter().map(document));
        for whole in [
            format!("{stream}---\n{yaml_list}{stream}").replace('\n', "\r\n"),
            fillers.iter().map(|filler| format!("{}\n", object(filler))).collect(),
            String::from_utf8(json_list).unwrap(),
            yaml_list,
        ] {
            let mut pieces = Pieces::new(whole.as_bytes());
            let mut objects = Vec::new();
            while let Some(piece) = pieces.next_piece().unwrap() {
                assert!(piece.text.len() < MIN_PIECE_BYTES + 2000);
                objects.extend(objects_in(&piece.text, piece.lines_before));
            }
            assert!(objects.len() >= 300 && objects == objects_in(&whole, 0));
        }
    }
}
