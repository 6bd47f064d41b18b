//! Files as people save them, and files beyond the limits.

use crate::support::fixtures::*;
use crate::support::*;

const CLEAN: &str = "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: things.example.com
spec:
  group: example.com
  scope: Cluster
  names: {kind: Thing, plural: things}
  versions:
    - name: v1
      served: yes
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: |
            Größe,
            in two lines.
          properties:
            a: {type: string, maxLength: 5}
            b: {type: string, maxLength: 5}
";

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn exported(name: &str, content: &[u8]) -> Vec<u8> {
    let folder = Folder::new();
    folder.write(name, content);
    for junk in [".x.yaml.swp", "x.yaml~", "#x.yaml#", ".#x.yaml", ".git/x.yaml", "README.md"] {
        folder.write(junk, "\0{{{");
    }
    folder.write(
        "other.yaml",
        "- just\n- a list\n---\nplain text\n---\nitems: 3\napiVersion: a.io/v1\nkind: Cart\n---\nkind: Deployment\napiVersion: apps/v1\n",
    );
    let output =
        specgate().args(["export", &folder.path(""), "--document", "jsonschema", "--kind", "Thing"]).output().unwrap();
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[test]
fn every_way_to_save_a_manifest_gives_the_same_document() {
    let clean = exported("x.yaml", CLEAN.as_bytes());
    assert!(String::from_utf8_lossy(&clean).contains("Größe,\\nin two lines.\\n"));
    let as_json = serde_json::to_string_pretty(&serde_saphyr::from_str::<Value>(CLEAN).unwrap()).unwrap();
    let anchored =
        CLEAN.replace("a: {type", "a: &text {type").replace("b: {type: string, maxLength: 5}", "b: {<<: *text}");
    let listed = format!("apiVersion: v1\nitems:\n- {}\nkind: List\n", CLEAN.trim_end().replace('\n', "\n  "));
    for (name, content) in [
        ("bom.yaml", format!("\u{feff}{CLEAN}").into_bytes()),
        ("powershell.yaml", utf16(&CLEAN.replace('\n', "\r\n"))),
        ("powershell.json", utf16(&as_json)),
        ("crlf.YML", format!("---\n{CLEAN}---\n").replace('\n', "\r\n").into_bytes()),
        ("sparse.yaml", format!("---\n# a comment\n---\n\n--- # another\n{CLEAN}...\n---\n~\n").into_bytes()),
        ("cr.yaml", format!("# a comment\n{CLEAN}---\n").replace('\n', "\r").into_bytes()),
        ("directive.yaml", format!("%YAML 1.1\n---\n{CLEAN}").into_bytes()),
        ("anchors.yaml", anchored.into_bytes()),
        ("list.yaml", listed.into_bytes()),
        ("stream.JSON", format!("{{}}\n{as_json}").into_bytes()),
        (
            "typed.json",
            format!(
                r#"{{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinitionList","items":[{}]}}"#,
                as_json.replacen("\"kind\"", "\"was\"", 1)
            )
            .into_bytes(),
        ),
    ] {
        assert!(exported(name, &content) == clean, "{name}");
    }
}

#[test]
fn what_is_ambiguous_or_beyond_a_limit_gets_a_message_with_its_cause() {
    let laughs: String = (1..12)
        .map(|level| format!("l{level}: &l{level} [{}]\n", vec![format!("*l{}", level - 1); 9].join(",")))
        .collect();
    let nested = |depth| {
        (0..depth).fold(r#"{"type":"string"}"#.to_owned(), |inner, _| {
            format!(r#"{{"type":"object","properties":{{"a":{inner}}}}}"#)
        })
    };
    let deep = |depth| {
        crd_of("example.com", "Deep", "HERE".into()).to_string().replace("\"HERE\"", &nested(depth)).into_bytes()
    };
    for (name, content, expected) in [
        (
            "helm.yaml",
            format!("{{{{- if .Values.crds }}}}\n{CLEAN}{{{{- end }}}}\n").into_bytes(),
            "unrendered Helm template",
        ),
        (
            "inline.yaml",
            CLEAN.replace("things.example.com", "{{ .Values.name }}").into_bytes(),
            "unrendered Helm template",
        ),
        ("latin1.yaml", b"description: Gr\xf6\xdfe".to_vec(), "valid UTF-8"),
        ("beta.yaml", CLEAN.replace("k8s.io/v1", "k8s.io/v1beta1").into_bytes(), "only apiextensions.k8s.io/v1"),
        (
            "path.yaml",
            CLEAN.replace("plural: things", "plural: \"../x\\n\"").into_bytes(),
            "\"../x\\n\" is not a valid name",
        ),
        ("cut.json", b"{\n\"kind\": \n".to_vec(), "cut.json:3: invalid JSON"),
        ("laughs.yaml", format!("l0: &l0 [a]\n{laughs}").into_bytes(), "alias"),
        ("wide.yaml", CLEAN.replace("Größe", &"x".repeat(9 << 20)).into_bytes(), "the limit of 8 MiB"),
        ("wide.json", crd("a.io", "Wide", &"x".repeat(9 << 20)).to_string().into_bytes(), "the limit of 8 MiB"),
        ("deep.yaml", deep(5_000), "nesting limit"),
        ("deep.json", deep(5_000), "nesting limit"),
    ] {
        let folder = Folder::new();
        folder.write(name, content);
        let (code, report) = folder.check();
        assert!(code == 1 && report.starts_with(name) && report.contains(expected), "{name}: {report}");
    }
    let folder = fleet(&[]);
    folder.write("My Stuff/x.yaml", CLEAN);
    assert!(folder.check().1.contains("the folder name \"My Stuff\" is not a workspace name"), "{}", folder.check().1);
    let folder = Folder::new();
    folder.write("deep.yaml", deep(55));
    assert_eq!(folder.check().0, 0, "{}", folder.check().1);
    std::fs::File::create(folder.path("huge.json")).unwrap().set_len(300 << 20).unwrap();
    assert!(folder.check().1.contains("huge.json:1: cannot be read: the file is larger than the limit of 256 MiB"));
}

#[tokio::test]
async fn the_configuration_and_the_token_file_may_come_from_powershell() {
    let folder = fleet(&[]);
    folder.write("etc/tokens.csv", utf16("secret,root:a\r\n"));
    let configuration = folder.write(
        "etc/specgate.conf",
        utf16("# paths are relative to this file\r\nmanifests: ..\r\ntoken-file: tokens.csv\r\n"),
    );
    let client = Specgate::start(&["--config", &configuration]).await;
    assert_eq!(client.client().get("/clusters/root:a/api", &[("authorization", "Bearer secret")]).await.status, 200);
    assert_eq!(client.get("/clusters/root:a/api").await.status, 401);
}
