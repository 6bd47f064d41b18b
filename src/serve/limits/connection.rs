//! Charges a client's connection for its descriptor, and for the bytes that its requests and responses keep in memory.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::totals::{CONNECTION_BYTES, Limits, REQUEST_BYTES, refusal};
use crate::model::status::Status;
use crate::util::budget::{Owner, Share};

/// Buffered bytes are charged in whole steps, so that an ordinary request never takes the budget's lock.
const STEP_BYTES: usize = 16 << 10;

pub struct ConnectionShare {
    shares: Mutex<Shares>,
    buffered: AtomicUsize,
    /// The connection was accepted over a limit, and holds no share.
    is_overflow: AtomicBool,
    /// Cancelled when the connection must be closed.
    pub evicted: CancellationToken,
    /// Pays until the upstream has accepted a caller on this connection.
    by_address: Owner,
}

struct Shares {
    descriptor: Share,
    bytes: Share,
    /// The caller who has used this HTTP/2 connection, or the owner of shared connections once there have been several.
    user: Option<Owner>,
}

/// Counts some bytes against a connection until it is dropped.
pub struct Buffered(Arc<ConnectionShare>, usize);

impl ConnectionShare {
    /// Evicts nothing, because it is not yet known who the client is.
    pub fn accept(limits: &Limits, address: IpAddr, is_over_max_connections: bool) -> Arc<Self> {
        let (by_address, evicted) =
            (Owner::strangers("new connections").with_caller(address), CancellationToken::new());
        let mut descriptor = limits.descriptors.evictable_share(by_address, &evicted);
        let mut bytes = limits.buffers.evictable_share(by_address, &evicted).last_resort();
        let fits = !is_over_max_connections && descriptor.try_hold_free(1) && bytes.try_hold_free(CONNECTION_BYTES);
        if !fits {
            descriptor.try_resize(0);
        }
        let shares = Mutex::new(Shares { descriptor, bytes, user: None });
        Arc::new(Self {
            shares,
            buffered: AtomicUsize::new(0),
            is_overflow: AtomicBool::new(!fits),
            evicted,
            by_address,
        })
    }

    pub fn is_overflow(&self) -> bool {
        self.is_overflow.load(Relaxed)
    }

    /// Call this only for an overflow connection. It makes room for it, unless `owner` already holds the most.
    pub fn admit(&self, owner: Owner) -> Result<(), Status> {
        self.charge_to(owner);
        let mut shares = self.shares.lock();
        let has_descriptor = shares.descriptor.try_hold(1);
        let fits = has_descriptor && shares.bytes.try_hold(CONNECTION_BYTES);
        shares.descriptor.try_resize(usize::from(fits));
        drop(shares);
        self.charge_to(self.by_address);
        self.is_overflow.store(!fits, Relaxed);
        if fits { Ok(()) } else { Err(refusal(if has_descriptor { "buffered bytes" } else { "open files" })) }
    }

    /// Charges the connection to its caller. An HTTP/2 connection with several callers, as an ingress has, is charged
    /// to its address.
    pub fn used_by(&self, caller: Owner, is_http2: bool) {
        let mut shares = self.shares.lock();
        let is_shared = is_http2 && shares.user.is_some_and(|user| user != caller);
        let owner = *shares.user.insert(if is_shared {
            Owner::mixed("shared connections").with_caller(self.by_address)
        } else {
            caller
        });
        drop(shares);
        self.charge_to(owner);
    }

    fn charge_to(&self, owner: Owner) {
        let mut shares = self.shares.lock();
        shares.descriptor.transfer(owner, &self.evicted);
        shares.bytes.transfer(owner, &self.evicted);
    }

    /// Counts a new request that holds `bytes` of headers and body.
    pub fn start_request(self: &Arc<Self>, bytes: usize) -> Result<Buffered, Status> {
        let (buffered, fits) = self.add(REQUEST_BYTES + bytes);
        if fits { Ok(buffered) } else { Err(refusal("buffered bytes")) }
    }

    /// Counts bytes that are already in memory. Evicts the connection if there is no room for them.
    pub fn buffer(self: &Arc<Self>, bytes: usize) -> Buffered {
        let (buffered, fits) = self.add(bytes);
        if !fits {
            self.shares.lock().bytes.evict();
        }
        buffered
    }

    fn add(self: &Arc<Self>, bytes: usize) -> (Buffered, bool) {
        let before = self.buffered.fetch_add(bytes, Relaxed);
        (Buffered(self.clone(), bytes), self.charge(before, before + bytes))
    }

    fn charge(&self, before: usize, after: usize) -> bool {
        let base = if self.is_overflow() { 0 } else { CONNECTION_BYTES };
        before / STEP_BYTES == after / STEP_BYTES
            || self.shares.lock().bytes.try_resize(base + after / STEP_BYTES * STEP_BYTES)
    }
}

impl Drop for Buffered {
    fn drop(&mut self) {
        let before = self.0.buffered.fetch_sub(self.1, Relaxed);
        self.0.charge(before, before - self.1);
    }
}
