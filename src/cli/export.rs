//! `specgate export`: the same bytes as `serve`, to files or standard output.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};

use super::apis;
use super::arguments::{BundleFormat, DocumentKind, Export};
use super::process::{block_on, on_all_cores, print_document};
use crate::documents::{
    BundleOptions, Document, Documents, Encoding, Filter, Format, Kind, Requester, Style, Title, file_of,
    is_user_defined, v3_keys,
};
use crate::manifests::tree::Purpose;
use crate::model::api_set::ApiSet;
use crate::serve::explorer;
use crate::util::budget::Owner;
use crate::util::build_pool::BuildPool;
use crate::util::text;

/// Not the site, whose `index.html` could replace somebody's own.
const WRITTEN_BY_DEFAULT: [DocumentKind; 7] = {
    use DocumentKind::*;
    [V2, V3, Bundle, Jsonschema, AllJsonSchemas, Crds, Kustomize]
};

/// A document and its file, which is its path below `/openapi/` with an extension.
struct Output {
    file: String,
    document: Document,
    format: Format,
}

impl Output {
    fn json(path: &str, document: Document) -> Self {
        Self { file: format!("{path}.json"), document, format: Format::Json }
    }

    fn yaml(path: &str, document: Document) -> Self {
        Self { file: format!("{path}.yaml"), document, format: Format::Yaml }
    }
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
    if let Some(Output { file, .. }) = outputs.iter().find(|output| !is_safe_file_name(&output.file)) {
        bail!("the source has an API whose file would be {file:?}, which is no plain path below --out");
    }
    if let Some(folder) = arguments.out.as_ref().filter(|_| arguments.document.contains(&DocumentKind::Site)) {
        write_explorer(folder, arguments.title.as_ref())?;
    }
    let documents = Documents::new(256 << 20, Duration::MAX, &BuildPool::new());
    let requester = Requester { owner: Owner::of(&arguments.source.selection.workspace), needs_length: false };
    for Output { file, document, format } in outputs {
        let digest = document.digest(apis)?;
        let content = documents.render(apis, &document, digest, Encoding { format, gzip: false }, requester).await?;
        let bytes = content.collect().await?;
        match &arguments.out {
            Some(folder) => write(&folder.join(file), &bytes)?,
            None => print_document(&bytes)?,
        }
    }
    Ok(())
}

fn outputs(arguments: &Export, apis: &ApiSet) -> anyhow::Result<Vec<Output>> {
    let options = bundle_options(arguments);
    let filter = &options.filter;
    let chosen = filter.select(apis).map_err(anyhow::Error::msg)?;
    let is_for_a_bundle = options != BundleOptions::default() || arguments.format == BundleFormat::Yaml;
    let wanted: &[DocumentKind] = match (arguments.document.as_slice(), &arguments.out) {
        ([], Some(_)) => &WRITTEN_BY_DEFAULT,
        ([], None) if is_for_a_bundle => &[DocumentKind::Bundle],
        ([], None) => &[DocumentKind::V2],
        (named, _) => named,
    };
    let all_json_schemas = || Output::json("jsonschema/all", Document::AllJsonSchemas);
    let mut outputs = Vec::new();
    for kind in wanted {
        match kind {
            DocumentKind::V2 => outputs.push(Output::json("v2", Document::V2)),
            DocumentKind::V3 => {
                outputs.push(Output::json("v3", Document::V3Index));
                let documents = v3_keys(apis).into_iter();
                outputs.extend(documents.map(|key| Output::json(&format!("v3/{key}"), Document::V3(key))));
            }
            DocumentKind::Bundle => {
                let output = if arguments.format == BundleFormat::Yaml { Output::yaml } else { Output::json };
                outputs.push(output("bundle", Document::Bundle(options.clone().into())));
            }
            DocumentKind::Jsonschema => {
                outputs.extend(chosen.iter().flat_map(|kind| json_schemas(kind, arguments.out.is_some())));
                if filter.keeps_all() && !wanted.contains(&DocumentKind::AllJsonSchemas) {
                    outputs.push(all_json_schemas());
                }
            }
            DocumentKind::AllJsonSchemas => outputs.push(all_json_schemas()),
            DocumentKind::Crds => outputs.push(Output::yaml("crds", Document::Crds(filter.clone()))),
            DocumentKind::Kustomize => outputs.push(Output::json("kustomize", Document::Kustomize)),
            DocumentKind::Site => outputs.extend(site_documents(&options, apis)?),
        }
    }
    Ok(outputs)
}

/// What the explorer reads and offers for download.
fn site_documents(options: &BundleOptions, apis: &ApiSet) -> anyhow::Result<Vec<Output>> {
    let filter = site_filter(&options.filter, apis)?;
    let bundle = BundleOptions { filter: filter.clone(), ..options.clone() };
    let mut outputs = vec![
        Output::json("ui/kinds", Document::ReferenceIndex(filter.clone())),
        Output::json("ui/bundle", Document::Bundle(bundle.into())),
        Output::yaml("ui/crds", Document::Crds(filter.clone())),
    ];
    for kind in filter.select(apis).map_err(anyhow::Error::msg)? {
        let document = Document::ReferencePage((&kind).into());
        outputs.push(Output { file: format!("ui/kinds/{}", file_of(&kind)), document, format: Format::Json });
        outputs.extend(json_schemas(&kind, false));
    }
    Ok(outputs)
}

/// A provider's site is of its own kinds, unless it names others.
fn site_filter(given: &Filter, apis: &ApiSet) -> anyhow::Result<Filter> {
    if !given.groups.is_empty() || !given.kinds.is_empty() {
        return Ok(given.clone());
    }
    let mut own = given.select(apis).map_err(anyhow::Error::msg)?;
    own.retain(is_user_defined);
    if own.is_empty() {
        bail!("there is no custom API to make a site of; name built-in ones with --group or --kind");
    }
    Ok(Filter {
        groups: own.iter().map(|kind| kind.group_name().to_owned()).collect(),
        kinds: own.iter().map(|kind| kind.name.to_owned()).collect(),
        versions: given.versions.clone(),
    })
}

fn write_explorer(folder: &Path, title: Option<&Title>) -> anyhow::Result<()> {
    let page = explorer::site_page(title.map_or("API reference", Title::as_str));
    write(&folder.join("index.html"), page.as_bytes())?;
    explorer::files().try_for_each(|(path, content)| write(&folder.join(path), content))
}

fn bundle_options(arguments: &Export) -> BundleOptions {
    BundleOptions {
        filter: Filter {
            groups: arguments.group.clone(),
            kinds: arguments.kind.clone(),
            versions: arguments.api_version.clone(),
        },
        style: Style { patch: arguments.patch, naming: arguments.names },
        title: arguments.title.clone(),
        server: arguments.server.clone(),
    }
}

fn json_schemas(kind: &Kind, is_to_a_folder: bool) -> Vec<Output> {
    let mut files = vec![file_of(kind)];
    // kubeconform looks for the core group under its version.
    if kind.group.is_empty() && is_to_a_folder {
        files.push(files[0].replacen(kind.group_name(), kind.version, 1));
    }
    let document = Document::JsonSchema(kind.into());
    let output = |file| Output { file: format!("jsonschema/{file}"), document: document.clone(), format: Format::Json };
    files.into_iter().map(output).collect()
}

/// A server chooses the names of groups, versions, kinds and documents.
fn is_safe_file_name(file: &str) -> bool {
    !file.contains(text::is_unprintable) && file.split('/').all(|part| !["", ".", ".."].contains(&part))
}

fn write(file: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let written = file.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(file, bytes));
    written.with_context(|| format!("cannot write {}", file.display()))
}
