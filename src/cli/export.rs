//! `specgate export`: writes the documents that `serve` serves, to files or standard output.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::apis;
use super::arguments::{BundleFormat, DocumentKind, Export};
use super::process::{block_on, on_all_cores, print_document};
use crate::documents::{
    BundleOptions, Document, Documents, Encoding, Filter, Format, Kind, Requester, Style, Title, file_of,
    is_user_defined, v3_keys,
};
use crate::manifests::tree::Purpose;
use crate::model::api_set::ApiSet;
use crate::model::embedded::Release;
use crate::serve::explorer;
use crate::util::budget::{Budget, Owner};
use crate::util::build_pool::BuildPool;
use crate::util::text;

/// The site is left out, because it could overwrite the user's own `index.html`.
const WRITTEN_BY_DEFAULT: [DocumentKind; 7] = {
    use DocumentKind::*;
    [V2, V3, Bundle, Jsonschema, AllJsonSchemas, Crds, Kustomize]
};

/// A file name, which is the document's path below `/openapi/` with the extension of its format, and the document.
type Output = (String, Document);

/// Writes what it can, and exits with 1 if the manifests have a problem.
pub fn run(arguments: Export) -> anyhow::Result<ExitCode> {
    let (apis, has_problems) = on_all_cores(|| load(&arguments))?;
    block_on(write_all(&arguments, &apis))?;
    Ok(if has_problems { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn load(Export { paths, source, .. }: &Export) -> anyhow::Result<(ApiSet, bool)> {
    if let Some(credentials) = source.credentials() {
        source.selection.refuse_without_files()?;
        let apis = apis::of_server(credentials)?;
        let minor = Release::minor_in(&apis.builtins().version);
        let is_other_release = source.selection.kubernetes_version.is_some_and(|chosen| Some(chosen.minor()) != minor);
        ensure!(!is_other_release, "--kubernetes-version is not the server's release, whose documents are exported");
        return Ok((apis, false));
    }
    let tree = source.selection.read(apis::inputs(paths)?, Purpose::Publish);
    Ok((source.selection.choose(&tree)?, !tree.problems.is_empty()))
}

async fn write_all(arguments: &Export, apis: &ApiSet) -> anyhow::Result<()> {
    let outputs = outputs(arguments, apis)?;
    let count = outputs.len();
    ensure!(arguments.out.is_some() || count < 2, "that is {count} files, so give a folder with --out");
    if let Some((file, _)) = outputs.iter().find(|(file, _)| !is_safe_file_name(file)) {
        bail!("the source has an API whose file would be {file:?}, which is not a plain path below --out");
    }
    if let Some(folder) = arguments.out.as_ref().filter(|_| arguments.document.contains(&DocumentKind::Site)) {
        let page = explorer::site_page(arguments.title.as_ref().map_or("API reference", Title::as_str));
        write(&folder.join("index.html"), page.as_bytes())?;
        explorer::files().try_for_each(|(path, content)| write(&folder.join(path), content))?;
    }
    let documents = Documents::new(256 << 20, Duration::MAX, &BuildPool::new(), Budget::new(usize::MAX));
    let requester = Requester { owner: Owner::of(&arguments.source.selection.workspace), needs_length: false };
    for (file, document) in outputs {
        let format = if file.ends_with(".yaml") { Format::Yaml } else { Format::Json };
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
    let chosen = filter.select(apis)?;
    let is_for_a_bundle = options != BundleOptions::default() || arguments.format == BundleFormat::Yaml;
    let wanted: &[DocumentKind] = match (arguments.document.as_slice(), &arguments.out) {
        ([], Some(_)) => &WRITTEN_BY_DEFAULT,
        ([], None) if is_for_a_bundle => &[DocumentKind::Bundle],
        ([], None) => &[DocumentKind::V2],
        (named, _) => named,
    };

    let all_json_schemas = || ("jsonschema/all.json".to_owned(), Document::AllJsonSchemas);
    let mut outputs = Vec::new();
    for kind in wanted {
        match kind {
            DocumentKind::V2 => outputs.push(("v2.json".to_owned(), Document::V2)),
            DocumentKind::V3 => {
                outputs.push(("v3.json".to_owned(), Document::V3Index));
                let documents = v3_keys(apis).into_iter();
                outputs.extend(documents.map(|key| (format!("v3/{key}.json"), Document::V3(key))));
            }
            DocumentKind::Bundle => {
                let file = if arguments.format == BundleFormat::Yaml { "bundle.yaml" } else { "bundle.json" };
                outputs.push((file.to_owned(), Document::Bundle(options.clone().into())));
            }
            DocumentKind::Jsonschema => {
                outputs.extend(chosen.iter().flat_map(|kind| json_schemas(kind, arguments.out.is_some())));
                if filter.keeps_all() && !wanted.contains(&DocumentKind::AllJsonSchemas) {
                    outputs.push(all_json_schemas());
                }
            }
            DocumentKind::AllJsonSchemas => outputs.push(all_json_schemas()),
            DocumentKind::Crds => outputs.push(("crds.yaml".to_owned(), Document::Crds(filter.clone()))),
            DocumentKind::Kustomize => outputs.push(("kustomize.json".to_owned(), Document::Kustomize)),
            DocumentKind::Site => outputs.extend(site_documents(&options, apis)?),
        }
    }
    Ok(outputs)
}

/// Lists the documents that the explorer reads or offers for download.
fn site_documents(options: &BundleOptions, apis: &ApiSet) -> anyhow::Result<Vec<Output>> {
    let filter = site_filter(&options.filter, apis)?;
    let bundle = BundleOptions { filter: filter.clone(), ..options.clone() };
    let mut outputs = vec![
        ("ui/kinds.json".to_owned(), Document::ReferenceIndex(filter.clone())),
        ("ui/bundle.json".to_owned(), Document::Bundle(bundle.into())),
        ("ui/crds.yaml".to_owned(), Document::Crds(filter.clone())),
    ];
    for kind in filter.select(apis)? {
        outputs.push((format!("ui/kinds/{}", file_of(&kind)), Document::ReferencePage((&kind).into())));
        outputs.extend(json_schemas(&kind, false));
    }
    Ok(outputs)
}

/// Without `--group` or `--kind`, a site shows only the custom kinds.
fn site_filter(given: &Filter, apis: &ApiSet) -> anyhow::Result<Filter> {
    if !given.groups.is_empty() || !given.kinds.is_empty() {
        return Ok(given.clone());
    }
    let mut own = given.select(apis)?;
    own.retain(is_user_defined);
    ensure!(!own.is_empty(), "there is no custom API to make a site of; name built-in ones with --group or --kind");
    Ok(Filter {
        groups: own.iter().map(|kind| kind.group_name().to_owned()).collect(),
        kinds: own.iter().map(|kind| kind.name.to_owned()).collect(),
        versions: given.versions.clone(),
    })
}

fn bundle_options(arguments: &Export) -> BundleOptions {
    BundleOptions {
        filter: Filter {
            groups: arguments.group.clone(),
            kinds: arguments.kind.clone(),
            versions: arguments.api_version.clone(),
        },
        style: Style { patch: arguments.patch, naming: arguments.names, open: arguments.open },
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
    files.iter().map(|file| (format!("jsonschema/{file}"), Document::JsonSchema(kind.into()))).collect()
}

/// File names contain groups, versions and kinds, which an untrusted server can choose.
fn is_safe_file_name(file: &str) -> bool {
    !file.contains(text::is_unprintable) && file.split('/').all(|part| !["", ".", ".."].contains(&part))
}

fn write(file: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let written = file.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(file, bytes));
    written.with_context(|| format!("cannot write {}", file.display()))
}
