//! Listens, spreads connections over worker threads, and stops without dropping a request.

mod activity;
mod connection;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use ipnet::IpNet;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{self, Handle};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::gateway::{Gateway, Shared};
use crate::reload::Reloading;
use crate::tls::server::Acceptor;

/// Beyond the limit, this many more connections are told so. The rest are just closed.
const REFUSALS_AT_ONCE: usize = 256;

pub struct Settings {
    pub tls: Option<Reloading<Acceptor>>,
    pub trusted_proxies: Vec<IpNet>,
    pub header_timeout: Duration,
    pub max_connections: usize,
}

pub struct Server {
    pub settings: Settings,
    pub shared: Arc<Shared>,
    /// Cancelled when no more connections are to be taken.
    pub draining: CancellationToken,
    /// Connections and tunnels.
    pub tasks: TaskTracker,
}

/// A thread with a runtime of its own. A request, its upstream connection and its timers never
/// leave it, which saves a wake-up across threads at every step.
struct Worker {
    runtime: Handle,
    /// Each connection holds a reference, so their count is the worker's load.
    gateway: Arc<Gateway>,
}

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Waits out errors such as a full file table, which would otherwise repeat in a tight loop.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

impl Server {
    /// Takes connections until it drains, then returns when all have finished.
    pub async fn run(self: Arc<Self>, listener: TcpListener) -> io::Result<()> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers = (0..cores).map(|_| self.start_worker()).collect::<io::Result<Vec<_>>>()?;
        while let Some(accepted) = self.draining.run_until_cancelled(accept(&listener)).await {
            self.hand_over(accepted, &workers);
        }
        // Closing the socket would reset the connections that the kernel has already accepted.
        while let Some(Ok(accepted)) = listener.accept().now_or_never() {
            self.hand_over(accepted, &workers);
        }
        drop(listener);
        self.tasks.close();
        self.tasks.wait().await;
        Ok(())
    }

    fn start_worker(&self) -> io::Result<Worker> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let gateway = {
            let _context = handle.enter();
            Arc::new(Gateway::new(self.shared.clone()))
        };
        std::thread::Builder::new()
            .name("worker".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(Worker { runtime: handle, gateway })
    }

    fn hand_over(self: &Arc<Self>, (socket, address): (TcpStream, SocketAddr), workers: &[Worker]) {
        let beyond_limit = (self.tasks.len() + 1).saturating_sub(self.settings.max_connections);
        let worker = workers.iter().min_by_key(|worker| Arc::strong_count(&worker.gateway));
        let (Some(worker), Ok(socket), ..=REFUSALS_AT_ONCE) = (worker, socket.into_std(), beyond_limit) else { return };
        let server = self.clone();
        let gateway = worker.gateway.clone();
        let serve = async move {
            server.shared.metrics.open_connections.inc();
            if let Err(error) = connection::serve(&server, gateway, socket, address, beyond_limit > 0).await {
                tracing::debug!("the connection from {address} ended: {error}");
            }
            server.shared.metrics.open_connections.dec();
        };
        self.tasks.spawn_on(serve, &worker.runtime);
    }
}
