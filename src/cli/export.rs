//! `specgate export`: the same bytes as `serve`, to files or standard output.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::ValueEnum;

use super::apis;
use super::arguments::{BundleFormat, DocumentKind, Export};
use super::process::{block_on, on_all_cores, print};
use crate::budget::Owner;
use crate::builders::Builders;
use crate::documents::{Document, Documents, Encoding, Filter, Format, Recipient, v3_keys};
use crate::model::api_set::ApiSet;
use crate::sources::manifests::tree::Purpose;

/// A document and its file, which is its path below `/openapi/` with an extension.
struct Output {
    file: String,
    document: Document,
    format: Format,
}

/// Writes what it can, and exits with 1 if the manifests have a problem.
pub fn run(arguments: Export) -> anyhow::Result<ExitCode> {
    let (apis, has_problems) = on_all_cores(|| load(&arguments))?;
    block_on(write_all(&arguments, &apis))?;
    Ok(if has_problems { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn load(Export { paths, source, .. }: &Export) -> anyhow::Result<(ApiSet, bool)> {
    if let Some(credentials) = source.credentials() {
        source.selection.refuse_without_files()?;
        return Ok((apis::of_server(credentials)?, false));
    }
    let tree = source.selection.read(apis::inputs(paths)?, Purpose::Publish);
    Ok((source.selection.choose(&tree)?, !tree.problems.is_empty()))
}

async fn write_all(arguments: &Export, apis: &ApiSet) -> anyhow::Result<()> {
    let outputs = outputs(arguments, apis)?;
    if arguments.out.is_none() && outputs.len() > 1 {
        bail!("that is {} files, so give a folder with --out", outputs.len());
    }
    let documents = Documents::new(256 << 20, Duration::MAX, &Builders::new());
    let recipient = Recipient { owner: Owner::of(&arguments.source.selection.workspace), needs_length: false };
    for Output { file, document, format } in outputs {
        let digest = document.digest(apis)?;
        let content = documents.render(apis, &document, digest, Encoding { format, gzip: false }, recipient).await?;
        let bytes = content.collect().await?;
        match &arguments.out {
            Some(folder) => write(&folder.join(file), &bytes)?,
            None => print(bytes)?,
        }
    }
    Ok(())
}

fn outputs(arguments: &Export, apis: &ApiSet) -> anyhow::Result<Vec<Output>> {
    let filter = Filter { groups: arguments.group.clone(), kinds: arguments.kind.clone(), patch: arguments.patch };
    let chosen = filter.select(apis).map_err(anyhow::Error::msg)?;
    let is_for_a_bundle = filter != Filter::default() || arguments.format == BundleFormat::Yaml;
    let wanted = match (arguments.document.as_slice(), &arguments.out) {
        ([], Some(_)) => DocumentKind::value_variants(),
        ([], None) if is_for_a_bundle => &[DocumentKind::Bundle],
        ([], None) => &[DocumentKind::V2],
        (named, _) => named,
    };
    let json = |path: String, document| Output { file: format!("{path}.json"), document, format: Format::Json };
    let mut outputs = Vec::new();
    for kind in wanted {
        match (kind, arguments.format) {
            (DocumentKind::V2, _) => outputs.push(json("v2".into(), Document::V2)),
            (DocumentKind::V3, _) => {
                outputs.push(json("v3".into(), Document::V3Index));
                outputs.extend(v3_keys(apis).into_iter().map(|key| json(format!("v3/{key}"), Document::V3(key))));
            }
            (DocumentKind::Bundle, BundleFormat::Json) => {
                outputs.push(json("bundle".into(), Document::Bundle(filter.clone())))
            }
            (DocumentKind::Bundle, BundleFormat::Yaml) => {
                outputs.push(Output {
                    file: "bundle.yaml".into(),
                    document: Document::Bundle(filter.clone()),
                    format: Format::Yaml,
                });
            }
            (DocumentKind::Jsonschema, _) => {
                for kind in &chosen {
                    let group = kind.group.to_owned();
                    let version = kind.version.to_owned();
                    let name = kind.name.to_lowercase();
                    // kubeconform looks for the core group under its version.
                    let mut folders = vec![kind.group_name()];
                    if group.is_empty() && arguments.out.is_some() {
                        folders.push(kind.version);
                    }
                    let document = Document::JsonSchema { group, version, kind: name.clone() };
                    for folder in folders {
                        outputs.push(json(format!("jsonschema/{folder}/{name}_{}", kind.version), document.clone()));
                    }
                }
            }
        }
    }
    Ok(outputs)
}

fn write(file: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let written = file.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(file, bytes));
    written.with_context(|| format!("cannot write {}", file.display()))
}
