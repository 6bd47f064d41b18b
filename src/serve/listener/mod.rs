//! Listens, spreads connections over worker threads, and stops without dropping a request.

mod activity;
mod batch;
mod connection;

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{self, Handle};
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

pub use self::connection::ListenerConfig;
use crate::net::enable_keepalive;
use crate::serve::handler::Shared;
use crate::serve::limits::ConnectionShare;
use crate::serve::middleware::{self, RequestService};
use crate::util::metrics::GaugeGuard;

pub struct Server {
    pub config: Arc<ListenerConfig>,
    pub shared: Arc<Shared>,
    /// Connections and tunnels.
    pub tasks: TaskTracker,
}

/// A thread with its own runtime. A request, its upstream connection and its timers all stay on this thread, which
/// avoids cross-thread wake-ups.
struct Worker {
    runtime: Handle,
    service: RequestService,
    connections: TaskTracker,
}

impl Server {
    /// Accepts connections until the drain starts, then waits for them to finish.
    pub async fn run(self, listener: TcpListener) -> io::Result<()> {
        let cores = crate::util::core_count();
        let workers = (0..cores).map(|_| self.start_worker()).collect::<io::Result<Vec<_>>>()?;
        let mut overflow = VecDeque::new();
        while let Some((socket, from)) = self.config.draining.run_until_cancelled(accept(&listener)).await {
            self.assign(socket, from, &workers, &mut overflow).await;
        }
        // Closing the socket would reset the connections that the kernel has already accepted.
        while let Some(Ok((socket, from))) = listener.accept().now_or_never() {
            self.assign(socket, from, &workers, &mut overflow).await;
        }
        drop(listener);
        self.tasks.close();
        self.tasks.wait().await;
        Ok(())
    }

    fn start_worker(&self) -> io::Result<Worker> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let service = {
            let _context = handle.enter();
            middleware::for_worker(&self.shared)
        };
        std::thread::Builder::new().name("worker".into()).spawn(move || runtime.block_on(release_memory()))?;
        Ok(Worker { runtime: handle, service, connections: TaskTracker::new() })
    }

    /// Gives a connection to the worker that has the fewest. `overflow` has the latest ones that were over a limit.
    async fn assign(
        &self,
        socket: TcpStream,
        from: SocketAddr,
        workers: &[Worker],
        overflow: &mut VecDeque<(Weak<ConnectionShare>, JoinHandle<()>)>,
    ) {
        let limits = &self.shared.limits;
        let max_connections = Some(limits.max_connections()).filter(|max| self.tasks.len() >= *max);
        let share = ConnectionShare::accept(limits, from.ip(), max_connections.is_some());
        let in_overflow = share.is_overflow().then(|| Arc::downgrade(&share));
        let Some(worker) = workers.iter().min_by_key(|worker| worker.connections.len()) else { return };
        // Deregister the socket from this runtime, so that the worker's can register it.
        let Ok(socket) = socket.into_std() else { return };
        let config = self.config.clone();
        let service = worker.service.clone();
        let gauge_guard = GaugeGuard::new(&self.shared.metrics.open_connections);
        let serve = async move {
            let served = connection::serve(socket, from, share.clone(), max_connections, config, service);
            if let Some(Err(error)) = share.evicted.run_until_cancelled(served).await {
                tracing::debug!("the connection from {from} ended: {error}");
            }
            drop(gauge_guard);
        };
        let task = self.tasks.spawn_on(worker.connections.track_future(serve), &worker.runtime);
        overflow.extend(in_overflow.zip(Some(task)));
        // The oldest is closed, so that clients who send nothing cannot keep a health check out.
        if overflow.len() > limits.max_overflow_connections
            && let Some((oldest, task)) = overflow.pop_front()
            && let Some(oldest) = oldest.upgrade().filter(|oldest| oldest.is_overflow())
        {
            oldest.evicted.cancel();
            // Waiting keeps a flood from taking descriptors faster than they are freed.
            let _ = task.await;
        }
    }
}

/// Runs on each worker for ever. Otherwise the allocator keeps what a burst of connections or responses has freed.
async fn release_memory() {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        mimalloc::collect(true);
    }
}

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    enable_keepalive(&socket)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Sleeps after errors such as EMFILE, which would otherwise repeat in a tight loop.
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
