//! `specgate serve`: puts the parts together, loads the source, and stops on a signal.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::arguments::Serve;
use super::plan::SourcePlan;
use super::process::print;
use crate::documents::Documents;
use crate::net::tls;
use crate::net::tls::client::Trust;
use crate::serve::admin;
use crate::serve::handler::address::PathConfig;
use crate::serve::handler::{self, Shared, Streams};
use crate::serve::limits::{Limits, LimitsConfig};
use crate::serve::listener::{self, Server};
use crate::sources::live::{self, Credentials, KubeClient};
use crate::sources::shards::Shards;
use crate::sources::{ExportApis, folder, on_demand};
use crate::util::build_pool::BuildPool;
use crate::util::metrics::Metrics;
use crate::util::text::counted;

/// Raises the limit on open files as far as allowed, and returns it. Each connection takes a file.
fn raise_open_file_limit() -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

/// The limit of the process's cgroup, if it has one.
fn memory_limit() -> Option<usize> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let limit = system.process(pid)?.cgroup_limits()?.total_memory;
    usize::try_from(limit).ok().filter(|_| limit < system.total_memory())
}

fn limits(arguments: &Serve) -> Limits {
    let bytes = |size: ByteSize| usize::try_from(size.as_u64()).unwrap_or(usize::MAX);
    let limits = Limits::new(LimitsConfig {
        process_memory: memory_limit(),
        process_descriptors: raise_open_file_limit(),
        cores: crate::util::core_count(),
        cache_size: bytes(arguments.cache_size),
        buffer_size: arguments.buffer_size.map(bytes),
        max_connections: arguments.max_connections,
        max_watches_per_workspace: arguments.max_watches_per_workspace,
        max_requests_per_workspace: arguments.max_requests_per_workspace,
    });
    tracing::info!("callers share {}", limits.summary());
    limits.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    limits
}

pub async fn run(arguments: Serve) -> anyhow::Result<()> {
    let errors = arguments.errors();
    ensure!(errors.is_empty(), "{}", errors.join("\nspecgate: "));
    let limits = limits(&arguments);
    let build_pool = BuildPool::new();
    let plan = arguments.source()?;
    let draining = CancellationToken::new();
    let tasks = TaskTracker::new();
    let metrics = Metrics::default();
    let paths = PathConfig { prefix: arguments.prefix(), has_shards: arguments.public_url.is_some() };
    if arguments.public_url()?.is_some_and(|url| !url.prefix.ends_with(&paths.prefix)) {
        tracing::warn!(
            "--public-url does not end in --path-prefix, so the URLs that specgate publishes lack the prefix"
        );
    }
    let shared = Arc::new(Shared {
        config: handler::HandlerConfig {
            paths: paths.clone(),
            upstream_timeout: arguments.upstream_timeout,
            stall_timeout: arguments.stall_timeout,
            max_body_size: arguments.max_body_size.as_u64(),
            access_log: arguments.access_log,
            cors_origins: arguments.cors_allowed_origins.clone(),
        },
        source: Default::default(),
        shards: Default::default(),
        policy: arguments.policy()?,
        documents: Documents::new(
            arguments.cache_size.as_u64(),
            arguments.stall_timeout,
            &build_pool,
            limits.buffers.clone(),
        ),
        export_apis: ExportApis::new(build_pool.clone()),
        limits,
        build_pool,
        balancer: Arc::default(),
        streams: Streams { gauge: metrics.open_watches.clone(), draining: draining.clone(), tasks: tasks.clone() },
        health: Arc::default(),
        metrics,
        stopping: CancellationToken::new(),
    });
    let trust = arguments.trust(&plan)?;
    let (listener, address) = bind(arguments.listen)?;
    let config = listener::ListenerConfig {
        tls: arguments.server_tls(address, &plan)?.map(tls::server::Acceptor::load).transpose()?,
        trusted_proxies: arguments.trusted_proxy.clone(),
        path_prefix: paths.prefix,
        header_timeout: arguments.header_timeout,
        stall_timeout: arguments.stall_timeout,
        stopping: shared.stopping.clone(),
        draining: draining.clone(),
    };
    let url = format!("{}://{address}", if config.tls.is_some() { "https" } else { "http" });
    let mut banner = format!("listening on {url}\n");
    if let Some((listener, address)) = arguments.admin_listen.map(bind).transpose()? {
        banner += &format!("metrics and status on http://{address}\n");
        tokio::spawn(admin::serve(listener, shared.clone()));
    }
    if matches!(plan, SourcePlan::Demo) {
        banner += &include_str!("demo.txt").replace("$URL", &url);
    }
    let stop = stop_on_signal(&arguments, &shared, &draining)?;
    print(banner)?;

    let load = async {
        load(plan, trust, &arguments, &shared).await?;
        std::future::pending().await
    };
    let server = Server { config: config.into(), shared: shared.clone(), tasks };
    tokio::select! {
        failure = load => failure,
        finished = tokio::spawn(server.run(listener)) => Ok(finished??),
        () = stop => Ok(()),
    }
}

fn bind(address: SocketAddr) -> anyhow::Result<(TcpListener, SocketAddr)> {
    let listener = listener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    let bound = listener.local_addr()?;
    Ok((listener, bound))
}

async fn load(plan: SourcePlan, trust: Trust, arguments: &Serve, shared: &Shared) -> anyhow::Result<()> {
    let (health, shard_trust) = (&shared.health, trust.clone());
    let source = match plan {
        SourcePlan::Demo => crate::demo::start(trust).await?,
        SourcePlan::Manifests { folder: root, upstream } => {
            folder::follow(root, arguments.builtins(), upstream, trust, health).await?
        }
        SourcePlan::OnDemand { upstream } => on_demand::start(
            upstream,
            trust,
            shared.new_proxy(),
            arguments.cache_size.as_u64(),
            shared.build_pool.clone(),
            health,
        ),
        SourcePlan::Live { credentials, options } => {
            let client = KubeClient::open(credentials, arguments.upstream_ca.as_deref()).await?;
            live::start(client, options, trust, health).await?
        }
        SourcePlan::Clusters(contexts) => live::clusters::start(&contexts, arguments.client_tls(), health).await,
    };
    if let Some(public_url) = arguments.public_url()? {
        let catalog = source.store().map(|store| store.catalog().clone());
        let _ =
            shared.shards.set(Shards::start(public_url, arguments.shards()?, catalog, shard_trust, shared.new_proxy()));
    }
    let mut directories = Vec::new();
    if let Some(file) = arguments.services_kubeconfig.clone() {
        let client = KubeClient::open(Credentials::new(file, None), None).await?;
        directories.push(live::services::follow(client, source.as_ref(), shared.shards.get().cloned(), health).await);
    }
    if let Some(store) = source.store() {
        directories.push(store.catalog().services.clone());
    }
    shared.balancer.look_up_services_in(directories);
    match source.workspace_count() {
        Some(count) => tracing::info!("ready, with {}", counted(count, "workspace")),
        None => tracing::info!("ready once the upstream has answered"),
    }
    let _ = shared.source.set(source);
    Ok(())
}

/// Installs the signal handlers at once. The future ends at the shutdown timeout, or at a further Ctrl-C.
fn stop_on_signal(
    arguments: &Serve,
    shared: &Shared,
    draining: &CancellationToken,
) -> anyhow::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        // After Ctrl-C there is no load balancer to wait for.
        let delay = tokio::select! {
            _ = terminate.recv() => arguments.shutdown_delay,
            _ = interrupt.recv() => Default::default(),
        };
        tracing::info!("stopping");
        shared.stopping.cancel();
        let drain = async {
            tokio::time::sleep(delay).await;
            draining.cancel();
            tokio::time::sleep(arguments.shutdown_timeout).await;
            tracing::warn!("some requests have not finished within --shutdown-timeout, and are cut off");
        };
        tokio::select! { () = drain => {}, _ = interrupt.recv() => {} }
    })
}
