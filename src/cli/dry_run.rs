//! `specgate serve --dry-run`: checks the files that `serve` would read, without any network use or writes.

use std::process::ExitCode;

use super::arguments::Serve;
use super::process::print;
use crate::net::tls;
use crate::serve::auth::Tokens;
use crate::sources::folder;
use crate::sources::live::{Contexts, Credentials, split_providers_server};
use crate::util::text;

struct Problems(Vec<String>);

impl Problems {
    /// Records the error, only once if several flags name the same file.
    fn record<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        let problem = result.as_ref().err().map(|error| format!("{error:#}"));
        self.0.extend(problem.filter(|problem| !self.0.contains(problem)));
        result.ok()
    }
}

pub async fn run(arguments: &Serve) -> anyhow::Result<ExitCode> {
    let mut problems = Problems(arguments.errors());
    read_certificates(arguments, &mut problems);
    read_kubeconfigs(arguments, &mut problems);
    if let Some((_, errors)) = arguments.token_file.as_ref().and_then(|file| problems.record(Tokens::read(file))) {
        problems.0.extend(errors);
    }
    if let Some(folder) = &arguments.manifests {
        let found = problems.record(folder::problems(folder, arguments.builtins()));
        problems.0.extend(found.iter().flatten().map(ToString::to_string));
    }

    let Problems(problems) = problems;
    let lines: String = problems.iter().map(|problem| format!("{}\n", text::one_line(problem))).collect();
    print(format!("{lines}{}\n", text::counted(problems.len(), "problem")))?;
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Checks each file alone first, so that one error does not hide another, and then the pairs.
fn read_certificates(arguments: &Serve, problems: &mut Problems) {
    for file in [&arguments.upstream_ca, &arguments.client_ca, &arguments.requestheader_client_ca].into_iter().flatten()
    {
        problems.record(tls::require_authorities(file));
    }
    for file in [&arguments.tls_cert, &arguments.proxy_client_cert].into_iter().flatten() {
        problems.record(tls::require_current(file));
    }
    for file in [&arguments.tls_key, &arguments.proxy_client_key].into_iter().flatten() {
        problems.record(tls::private_key(file));
    }
    for pair in [arguments.server_key_pair(), arguments.client_tls().proxy_certificate].into_iter().flatten() {
        problems.record(pair.load());
    }
    problems.record(arguments.client_authorities().load());
    if let Some(file) = &arguments.tls_self_signed {
        problems.record(tls::self_signed::require_writable(file));
    }
}

fn read_kubeconfigs(arguments: &Serve, problems: &mut Problems) {
    if let Some(file) = arguments.services_kubeconfig.clone() {
        problems.record(Credentials::new(file, None).dry_run());
    }
    let Some(file) = arguments.kubeconfig.clone() else { return };
    if !arguments.serves_many_clusters() {
        let server = problems.record(Credentials::new(file, arguments.context.first().cloned()).dry_run());
        if let Some(server) = server.filter(|_| arguments.export().is_some()) {
            problems.record(split_providers_server(&server));
        }
        return;
    }
    let Some(contexts) = problems.record(Contexts::read(file, &arguments.context)) else { return };
    for (workspace, credentials) in contexts.credentials() {
        problems.record(credentials.dry_run().map_err(|error| error.context(workspace.to_string())));
    }
}
