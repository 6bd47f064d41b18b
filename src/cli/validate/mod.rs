//! `specgate validate`

mod files;
mod objects;
mod old;
mod report;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::ensure;

use self::files::{Excluded, Files};
use self::old::OldObjects;
use self::report::{Outcome, Report};
use super::apis;
use super::arguments::{BuiltinSet, Validate};
use super::process::print_stderr;
use crate::manifests::git::NoSuchPath;
use crate::manifests::input::{self, Input};
use crate::manifests::stream::{self, Part};
use crate::manifests::tree::Purpose;
use crate::model::api::Api;
use crate::model::embedded::{KCP_APIS, OPTIONAL_KCP_APIS, Release};
use crate::schema::validation::{LazyBuiltins, Validator};
use crate::util::text::one_line;

/// The APIs that the flags name.
struct Known {
    /// In order of precedence.
    apis: Vec<Arc<Api>>,
    builtins: LazyBuiltins,
    release: Release,
    is_incomplete: bool,
}

pub fn run(arguments: &Validate) -> anyhow::Result<ExitCode> {
    let from_standard_input = [&arguments.schemas, &arguments.objects, &arguments.old]
        .into_iter()
        .flatten()
        .filter(|path| path.as_os_str() == "-");
    ensure!(from_standard_input.count() < 2, "standard input can be read only once");
    let excluded = Excluded::new(&arguments.exclude)?;
    let files = Files::new(input::open_all(&arguments.objects, stream::MAX_PIPE_BYTES)?, &excluded);
    let old_files = Files::new(open_old(&arguments.old)?, &excluded);
    let (known, among_objects) = rayon::join(|| known(arguments), || definitions_among(&files));
    let known = known?;
    for api in &among_objects {
        let before = known.apis.iter().find(|other| other.is(&api.group, &api.names.plural));
        if before.is_some_and(|before| before != api && before.details.is_some()) {
            print_stderr(one_line(&format!(
                "note: the definition of {} among the objects counts, and not that of --schemas",
                api.qualified_name()
            )));
        }
    }
    let mut apis = among_objects;
    add_missing(&mut apis, known.apis.iter());
    let validator = Validator::new(apis, known.builtins, known.release);
    let old = OldObjects::read(&old_files, &validator)?;

    let mut report = Report::start(arguments.output, arguments.ignore_missing_schemas)?;
    let validate = |part: Part| match files.is_patch(&part.input) {
        true => vec![Outcome::Patch(part.input.name)],
        false => objects::validate(part, &validator, &old),
    };
    stream::map_in_order(files.all(), validate, |outcomes| report.add(outcomes))?;
    let summary = report.finish(!arguments.old.is_empty())?;
    ensure!(!known.is_incomplete, "not all of --schemas can be read");
    ensure!(summary.unreadable == 0, "not all of the objects' files can be read");
    ensure!(summary.objects + summary.passed_over > 0, "found no object to validate");
    Ok(if summary.invalid > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn open_old(names: &[PathBuf]) -> anyhow::Result<Vec<Input>> {
    let open = |name| match apis::in_git(name) {
        // A path that is in neither place is a mistake.
        Some(Err(error)) if error.downcast_ref().is_some_and(|NoSuchPath(_, path)| path.exists()) => {
            print_stderr(one_line(&format!("note: {error}, so its objects are validated as creates")));
            Ok(Vec::new())
        }
        in_git => in_git.unwrap_or_else(|| input::open_all(&[name.into()], stream::MAX_PIPE_BYTES)),
    };
    Ok(names.iter().map(PathBuf::as_path).map(open).collect::<anyhow::Result<Vec<_>>>()?.concat())
}

fn known(Validate { schemas, source, .. }: &Validate) -> anyhow::Result<Known> {
    let selection = &source.selection;
    let mut apis = Vec::new();
    let mut is_incomplete = false;
    if schemas.is_empty() {
        ensure!(!selection.is_given(), "--workspace and --apiexport choose among the files of --schemas");
    } else {
        let tree = selection.read(apis::inputs(schemas)?, Purpose::Validate);
        is_incomplete = tree.is_incomplete;
        apis.extend(selection.choose(&tree)?.apis().cloned());
    }
    let Some(credentials) = source.credentials() else {
        if selection.builtins != Some(BuiltinSet::Kubernetes) {
            add_missing(&mut apis, KCP_APIS.iter().chain(OPTIONAL_KCP_APIS.iter()));
        }
        let set = selection.builtins.unwrap_or(BuiltinSet::Kubernetes);
        let release = selection.release(None);
        return Ok(Known { apis, builtins: Box::new(move || set.load(release)), release, is_incomplete });
    };
    let served = apis::of_server(credentials)?;
    apis.retain(|api| api.details.is_some());
    add_missing(&mut apis, served.apis());
    let release = selection.release(Some(&served));
    let is_own_release = Release::minor_in(&served.builtins().version) == Some(release.minor());
    let builtins: LazyBuiltins = if selection.kubernetes_version.is_none() || is_own_release {
        Box::new(move || served.builtins().clone())
    } else {
        let is_kcp = served.find("apis.kcp.io", "apibindings").is_some();
        Box::new(move || if is_kcp { BuiltinSet::Kcp } else { BuiltinSet::Kubernetes }.load(release))
    };
    Ok(Known { apis, builtins, release, is_incomplete })
}

/// Compares only with `apis`, because a server reports each version of a resource as a separate entry of `others`.
fn add_missing<'a>(apis: &mut Vec<Arc<Api>>, others: impl Iterator<Item = &'a Arc<Api>>) {
    let is_present = |other: &Api| apis.iter().any(|api| api.is(&other.group, &other.names.plural));
    let missing: Vec<Arc<Api>> = others.filter(|other| !is_present(other)).cloned().collect();
    apis.extend(missing);
}

/// A definition applies to all objects, also to earlier ones. Of two for one resource the last counts, as on a server.
fn definitions_among(files: &Files) -> Vec<Arc<Api>> {
    let mut by_name = BTreeMap::new();
    let keep = |apis: Vec<Arc<Api>>| {
        by_name.extend(apis.into_iter().map(|api| (api.qualified_name(), api)));
        Ok(())
    };
    // What cannot be read is reported when the objects are validated.
    let _ = stream::map_in_order(files.all().filter(|file| !files.is_patch(file)), objects::definitions, keep);
    by_name.into_values().collect()
}
