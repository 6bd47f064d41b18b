//! A total, such as of bytes or requests, that is shared first among workspaces and then among a workspace's callers.
//!
//! Anybody may use what is free. When nothing is, the caller who holds the most, in the workspace that holds the most,
//! gives way: one of its shares is evicted, or its new request is refused.
//!
//! Some shares cannot be evicted, such as a write in progress. So a caller may hold only as much of those as is left
//! for others, which is half of the total if it is alone.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;
use foldhash::quality::RandomState;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::weak_map::WeakMap;

/// A caller who can wait evicts only shares this old, so that short requests are left to finish.
const MIN_AGE_TO_EVICT: Duration = Duration::from_secs(1);
const EVICTION_RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// Who is charged: a workspace, and optionally one of its callers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    workspace: u64,
    caller: u64,
    /// What it holds counts this many times when workspaces are compared.
    weight: u8,
}

impl Owner {
    pub fn of(workspace: impl Hash) -> Self {
        Self { workspace: hash(workspace), caller: 0, weight: 1 }
    }

    /// A group of clients who may have no credentials. It can evict a workspace's shares only while it is far smaller.
    pub fn strangers(group: &str) -> Self {
        Self { weight: 16, ..Self::of(group) }
    }

    /// A group of connections whose callers cannot be told apart. It ranks between strangers and workspaces.
    pub fn mixed(group: &str) -> Self {
        Self { weight: 4, ..Self::of(group) }
    }

    pub fn with_caller(self, caller: impl Hash) -> Self {
        Self { caller: hash(caller), ..self }
    }

    pub fn workspace(self) -> Self {
        Self { caller: 0, ..self }
    }
}

/// Seeded, so that nobody can choose a name that collides with another owner's.
fn hash(name: impl Hash) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    HASHER.hash_one(name)
}

pub struct Budget {
    total: usize,
    max_per_workspace: usize,
    ledger: Mutex<Ledger>,
    released: Notify,
    /// An owner's waiters queue on a lock, so a release wakes only one task for each owner.
    queues: WeakMap<Owner, tokio::sync::Mutex<()>>,
}

pub struct Usage {
    pub used: usize,
    pub total: usize,
    pub evictions: u64,
}

#[derive(Default)]
struct Ledger {
    all: Account,
    workspaces: HashMap<Owner, Account>,
    callers: HashMap<Owner, Account>,
    /// The evictable shares that hold something.
    evictable: BTreeMap<Rank, Evictable>,
    last_id: u64,
    evictions: u64,
}

#[derive(Clone, Copy, Default)]
struct Account {
    held: usize,
    /// The part of `held` that cannot be evicted.
    fixed: usize,
}

/// Sorts an owner's shares in the order of eviction: the largest first, and the oldest of equal ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    owner: Owner,
    is_last_resort: bool,
    amount: Reverse<usize>,
    id: u64,
}

struct Evictable {
    since: Instant,
    token: CancellationToken,
}

/// The part of a budget that one request or connection holds. Dropping it releases the amount.
pub struct Share {
    budget: Arc<Budget>,
    owner: Owner,
    amount: usize,
    /// Cancelled to evict the share. Its holder must then free the resource at once.
    token: Option<CancellationToken>,
    is_last_resort: bool,
    id: u64,
}

impl Budget {
    pub fn new(total: usize) -> Arc<Self> {
        Self::with_workspace_limit(total, usize::MAX)
    }

    pub fn with_workspace_limit(total: usize, max_per_workspace: usize) -> Arc<Self> {
        let (ledger, released, queues) = Default::default();
        Arc::new(Self { total, max_per_workspace, ledger, released, queues })
    }

    /// An empty share that cannot be evicted.
    pub fn share(self: &Arc<Self>, owner: Owner) -> Share {
        Share { budget: self.clone(), owner, amount: 0, token: None, is_last_resort: false, id: 0 }
    }

    /// An empty share that is evicted by cancelling `token`.
    pub fn evictable_share(self: &Arc<Self>, owner: Owner, token: &CancellationToken) -> Share {
        Share { budget: self.clone(), owner, amount: 0, token: Some(token.clone()), is_last_resort: false, id: 0 }
    }

    /// Whether a new evictable share of `amount` would be granted now. Takes and evicts nothing.
    pub fn would_grant(&self, owner: Owner, amount: usize) -> bool {
        let ledger = self.ledger.lock();
        self.shortage(&ledger, owner, amount).is_none_or(|at| ledger.heavier_caller(owner, amount, at).is_some())
    }

    pub fn usage(&self) -> Usage {
        let ledger = self.ledger.lock();
        Usage { used: ledger.all.held, total: self.total, evictions: ledger.evictions }
    }

    pub fn max_per_workspace(&self) -> usize {
        self.max_per_workspace.min(self.total)
    }

    fn shortage(&self, ledger: &Ledger, owner: Owner, more: usize) -> Option<Shortage> {
        if ledger.workspace(owner).held.saturating_add(more) > self.max_per_workspace {
            return Some(Shortage::InWorkspace);
        }
        (ledger.all.held.saturating_add(more) > self.total).then_some(Shortage::InTotal)
    }

    /// A lone caller gets half of the total or of its workspace's limit, and a lone workspace three quarters.
    fn allows_fixed(&self, ledger: &Ledger, owner: Owner, more: usize) -> bool {
        let in_workspace = ledger.workspace(owner).fixed;
        let left = self.total.saturating_sub(ledger.all.fixed);
        let left_in_workspace = left.min(self.max_per_workspace.saturating_sub(in_workspace));
        ledger.caller(owner).fixed.saturating_add(more) <= left_in_workspace
            && in_workspace.saturating_add(more) <= left.saturating_mul(3)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Shortage {
    InWorkspace,
    InTotal,
}

impl Ledger {
    fn workspace(&self, owner: Owner) -> Account {
        self.workspaces.get(&owner.workspace()).copied().unwrap_or_default()
    }

    fn caller(&self, owner: Owner) -> Account {
        self.callers.get(&owner).copied().unwrap_or_default()
    }

    /// Records that one of the owner's shares has changed from `old` to `new`.
    fn record(&mut self, owner: Owner, is_fixed: bool, old: usize, new: usize) {
        let update = |account: &mut Account| {
            account.held = account.held - old + new;
            if is_fixed {
                account.fixed = account.fixed - old + new;
            }
        };
        update(&mut self.all);
        for entry in [self.workspaces.entry(owner.workspace()), self.callers.entry(owner)] {
            let mut entry = match entry {
                Entry::Occupied(entry) => entry,
                Entry::Vacant(entry) => entry.insert_entry(Account::default()),
            };
            update(entry.get_mut());
            if entry.get().held == 0 {
                entry.remove();
            }
        }
    }

    /// The caller who must give way to `owner`, if there is one who would still hold more than it.
    fn heavier_caller(&self, owner: Owner, more: usize, shortage: Shortage) -> Option<Owner> {
        let heaviest = |accounts: &HashMap<Owner, Account>, workspace: Option<Owner>, own: usize| {
            let weighted = |owner: &Owner, held: usize| held.saturating_mul(owner.weight.into());
            let candidates = accounts.iter().filter(|(other, account)| {
                let is_heavier = weighted(other, account.held) > weighted(&owner, own);
                is_heavier && account.held > account.fixed && workspace.is_none_or(|it| other.workspace() == it)
            });
            candidates.max_by_key(|(other, account)| weighted(other, account.held)).map(|(other, _)| *other)
        };
        if shortage == Shortage::InTotal
            && let Some(other) = heaviest(&self.workspaces, None, self.workspace(owner).held.saturating_add(more))
        {
            return heaviest(&self.callers, Some(other), 0);
        }
        heaviest(&self.callers, Some(owner.workspace()), self.caller(owner).held.saturating_add(more))
    }

    /// The owner's first share to evict, among those of one kind that are larger than `size` and old enough.
    fn first_to_evict(&self, owner: Owner, is_last_resort: bool, size: usize, min_age: Duration) -> Option<Rank> {
        let rank = |amount| Rank { owner, is_last_resort, amount: Reverse(amount), id: 0 };
        let now = Instant::now();
        let mut shares = self.evictable.range(rank(usize::MAX)..rank(size));
        shares.find(|(_, share)| now.duration_since(share.since) >= min_age).map(|(rank, _)| *rank)
    }

    fn evict(&mut self, rank: Rank) {
        let Some(share) = self.evictable.remove(&rank) else { return };
        self.record(rank.owner, false, rank.amount.0, 0);
        self.evictions += 1;
        share.token.cancel();
    }
}

impl Share {
    /// Marks a share that is evicted only after its owner's others, such as a connection that carries them.
    pub fn last_resort(mut self) -> Self {
        self.is_last_resort = true;
        self
    }

    /// Whether the workspace's other shares are all empty.
    pub fn is_only_share_in_workspace(&self) -> bool {
        self.budget.ledger.lock().workspace(self.owner).held == self.amount
    }

    /// Grows the share to at least `amount`, evicting others if that is fair. Returns false if it is refused.
    pub fn try_hold(&mut self, amount: usize) -> bool {
        self.grow(amount, Some(Duration::ZERO))
    }

    /// Like [`Self::try_hold`], but takes only what is free.
    pub fn try_hold_free(&mut self, amount: usize) -> bool {
        self.grow(amount, None)
    }

    /// Waits until it can hold `amount`.
    pub async fn hold(&mut self, amount: usize) {
        if self.try_hold_free(amount) {
            return;
        }
        let budget = self.budget.clone();
        let queue = budget.queues.get_or_insert_with(self.owner, Arc::default);
        let _guard = queue.lock().await;
        // Looking for a share to evict is slow, so it is not repeated for each release.
        while !self.grow(amount, Some(MIN_AGE_TO_EVICT)) {
            if tokio::time::timeout(EVICTION_RETRY_INTERVAL, self.hold_once_free(&budget, amount)).await.is_ok() {
                return;
            }
        }
    }

    async fn hold_once_free(&mut self, budget: &Budget, amount: usize) {
        loop {
            let mut released = pin!(budget.released.notified());
            released.as_mut().enable();
            if self.try_hold_free(amount) {
                return;
            }
            released.await;
        }
    }

    /// Grows or shrinks the share. Returns false if growing is refused.
    pub fn try_resize(&mut self, amount: usize) -> bool {
        if amount >= self.amount {
            return self.try_hold(amount);
        }
        let budget = self.budget.clone();
        self.set(&mut budget.ledger.lock(), amount);
        budget.released.notify_waiters();
        true
    }

    /// Evicts this share, for a holder that needs more and cannot wait or refuse.
    pub fn evict(&mut self) {
        if let Some(token) = self.token.as_ref().filter(|token| !token.is_cancelled()) {
            token.cancel();
            self.budget.ledger.lock().evictions += 1;
        }
        self.try_resize(0);
    }

    /// Charges the amount to another owner, and makes it evictable through `token`. This is never refused.
    pub fn transfer(&mut self, owner: Owner, token: &CancellationToken) {
        if (self.owner == owner && self.token.is_some()) || token.is_cancelled() {
            return;
        }
        let (budget, amount) = (self.budget.clone(), self.amount);
        let mut ledger = budget.ledger.lock();
        self.set(&mut ledger, 0);
        (self.owner, self.token) = (owner, Some(token.clone()));
        self.set(&mut ledger, amount);
    }

    /// Evicts only shares of at least `min_age`, and none if that is `None`.
    fn grow(&mut self, amount: usize, min_age: Option<Duration>) -> bool {
        let more = amount.saturating_sub(self.amount);
        if more == 0 {
            return true;
        }
        let (budget, owner) = (self.budget.clone(), self.owner);
        let mut ledger = budget.ledger.lock();
        let is_allowed = match &self.token {
            Some(token) => !token.is_cancelled(),
            None => budget.allows_fixed(&ledger, owner, more),
        };
        if !is_allowed {
            return false;
        }
        while let Some(shortage) = budget.shortage(&ledger, owner, more) {
            let Some(min_age) = min_age else { return false };
            let first = |owner, is_last_resort, size| ledger.first_to_evict(owner, is_last_resort, size, min_age);
            let rank = match ledger.heavier_caller(owner, more, shortage) {
                Some(other) => first(other, false, 0).or_else(|| first(other, true, 0)),
                // If nobody holds more, a larger share of the same caller gives way, such as its stalled watch.
                None if self.is_last_resort => first(owner, false, 0).or_else(|| first(owner, true, amount)),
                None => first(owner, false, amount),
            };
            let Some(rank) = rank else { return false };
            ledger.evict(rank);
        }
        self.set(&mut ledger, amount)
    }

    /// Returns false if the share has been evicted.
    fn set(&mut self, ledger: &mut Ledger, amount: usize) -> bool {
        let Some(token) = &self.token else {
            ledger.record(self.owner, true, std::mem::replace(&mut self.amount, amount), amount);
            return true;
        };
        let (owner, is_last_resort) = (self.owner, self.is_last_resort);
        let rank = |amount, id| Rank { owner, is_last_resort, amount: Reverse(amount), id };
        let old = if self.amount > 0 { ledger.evictable.remove(&rank(self.amount, self.id)) } else { None };
        let is_evicted = token.is_cancelled();
        let old_amount = std::mem::replace(&mut self.amount, if is_evicted { 0 } else { amount });
        ledger.record(owner, false, if old.is_some() { old_amount } else { 0 }, self.amount);
        if self.amount > 0 {
            let share = old.unwrap_or_else(|| {
                ledger.last_id += 1;
                self.id = ledger.last_id;
                Evictable { since: Instant::now(), token: token.clone() }
            });
            ledger.evictable.insert(rank(self.amount, self.id), share);
        }
        !is_evicted
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.try_resize(0);
    }
}

/// Keeps `guard`, such as a share, alive until the connection has dropped the last slice of `data` from its buffer.
pub fn with_guard(data: impl AsRef<[u8]> + Send + 'static, guard: impl Send + 'static) -> Bytes {
    struct WithGuard<B, T>(B, T);

    impl<B: AsRef<[u8]>, T> AsRef<[u8]> for WithGuard<B, T> {
        fn as_ref(&self) -> &[u8] {
            self.0.as_ref()
        }
    }

    Bytes::from_owner(WithGuard(data, guard))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn owner(workspace: u8, caller: u8) -> Owner {
        Owner::of(workspace).with_caller(caller)
    }

    /// Takes shares of 1 until it is refused.
    fn take_all(budget: &Arc<Budget>, owner: Owner, is_evictable: bool) -> Vec<Share> {
        let take_one = || {
            let token = CancellationToken::new();
            let mut share = if is_evictable { budget.evictable_share(owner, &token) } else { budget.share(owner) };
            share.try_hold(1).then_some(share)
        };
        std::iter::from_fn(take_one).collect()
    }

    fn is_evicted(share: &Share) -> bool {
        share.token.as_ref().is_some_and(CancellationToken::is_cancelled)
    }

    fn kept(shares: &[Share]) -> usize {
        shares.iter().filter(|share| !is_evicted(share)).count()
    }

    #[test]
    fn a_total_is_divided_among_workspaces_and_then_among_callers() {
        let budget = Budget::new(120);
        let first = take_all(&budget, owner(1, 1), true);
        assert_eq!(kept(&first), 120);
        let others = [owner(1, 2), owner(1, 3), owner(2, 1)].map(|owner| take_all(&budget, owner, true));
        assert_eq!((kept(&first), others.each_ref().map(|shares| kept(shares))), (20, [20, 20, 60]));
        assert!(first[..100].iter().all(is_evicted), "the oldest go first");
    }

    #[test]
    fn strangers_take_little_from_a_workspace_and_give_way_to_it() {
        let budget = Budget::new(170);
        let held = [owner(1, 1), Owner::strangers("new")].map(|owner| take_all(&budget, owner, true));
        assert_eq!(held.each_ref().map(|shares| kept(shares)), [160, 10]);
        drop(held);
        let held = [Owner::strangers("new"), owner(1, 1)].map(|owner| take_all(&budget, owner, true));
        assert_eq!(held.each_ref().map(|shares| kept(shares)), [10, 160]);
    }

    #[test]
    fn a_workspace_at_its_limit_takes_nothing_from_another() {
        let budget = Budget::with_workspace_limit(100, 10);
        let held = [owner(1, 1), owner(2, 1), owner(2, 2)].map(|owner| take_all(&budget, owner, true));
        assert_eq!(held.each_ref().map(|shares| kept(shares)), [10, 5, 5]);
    }

    #[test]
    fn shares_that_cannot_be_evicted_leave_room_for_others() {
        let budget = Budget::new(1000);
        let held = [1, 2, 3].map(|workspace| take_all(&budget, owner(workspace, 1), false));
        assert_eq!(held.each_ref().map(Vec::len), [500, 250, 125]);
        drop(held);
        let held = Vec::from_iter((0..20).map(|caller| take_all(&budget, owner(1, caller), false)));
        assert_eq!(held.iter().map(Vec::len).sum::<usize>(), 750);
    }

    #[tokio::test]
    async fn waiter_gets_a_released_share() {
        let budget = Budget::new(10);
        let mut held = take_all(&budget, owner(1, 1), false);
        let mut share = budget.share(owner(1, 1));
        let mut waiting = Box::pin(share.hold(1));
        assert!(waiting.as_mut().now_or_never().is_none());
        held.pop();
        assert!(waiting.now_or_never().is_some());
    }

    #[test]
    fn the_ledger_equals_the_sum_of_the_shares_and_stays_within_the_total() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let budget = Budget::new(200);
            let mut shares: Vec<Share> = Vec::new();
            for _ in 0..300 {
                let (owner, token) = (owner(random.u8(..3), random.u8(..3)), CancellationToken::new());
                let index = random.usize(..shares.len().max(1));
                match (random.u8(..8), shares.get_mut(index)) {
                    (0, _) => shares.push(budget.share(owner)),
                    (1, _) | (_, None) => shares.push(budget.evictable_share(owner, &token)),
                    (2, _) => drop(shares.swap_remove(index)),
                    (3, Some(share)) => share.transfer(owner, &share.token.clone().unwrap_or(token)),
                    (_, Some(share)) => drop(share.try_resize(random.usize(..90))),
                }
                let live = || shares.iter().filter(|share| !is_evicted(share));
                let ledger = budget.ledger.lock();
                assert!(ledger.all.held <= 200 && ledger.all.held == live().map(|it| it.amount).sum::<usize>());
                let own: usize = live().filter(|share| share.owner == owner).map(|share| share.amount).sum();
                assert_eq!(ledger.caller(owner).held, own, "{seed}");
            }
            drop(shares);
            let ledger = budget.ledger.lock();
            assert!(ledger.workspaces.is_empty() && ledger.callers.is_empty() && ledger.evictable.is_empty());
        }
    }
}
