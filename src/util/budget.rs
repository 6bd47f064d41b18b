//! A limit that tenants share, such as on bytes or requests. No tenant can use all of it.
//!
//! An owner may hold at most as much as is still free. So a single owner gets half, and `n` greedy owners leave `1 / (n
//! + 1)` of the total for the next.

use std::hash::{BuildHasher, Hash, RandomState};
use std::pin::pin;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Who is charged for a cost, usually a workspace.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Owner(u64);

impl Owner {
    pub fn of(name: impl Hash) -> Self {
        // The hash is keyed, so that nobody can choose a name that collides with another owner's.
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(name))
    }
}

pub struct Budget {
    max_per_owner: usize,
    ledger: Mutex<Ledger>,
    released: Notify,
}

struct Ledger {
    free: usize,
    accounts: HashMap<Owner, Account>,
}

#[derive(Default)]
struct Account {
    held: usize,
    shares: usize,
    /// An owner's waiters queue on this lock, so a release wakes only one task for each owner.
    queue: Option<Arc<tokio::sync::Mutex<()>>>,
}

/// The part of a budget that one request holds. Dropping it releases the amount.
pub struct Share {
    budget: Arc<Budget>,
    owner: Owner,
    amount: usize,
}

impl Budget {
    pub fn new(total: usize) -> Arc<Self> {
        Self::with_owner_limit(total, total)
    }

    pub fn with_owner_limit(total: usize, max_per_owner: usize) -> Arc<Self> {
        let ledger = Ledger { free: total, accounts: HashMap::default() };
        Arc::new(Self { max_per_owner, ledger: ledger.into(), released: Notify::new() })
    }

    /// Returns an empty share.
    pub fn share(self: &Arc<Self>, owner: Owner) -> Share {
        self.ledger.lock().accounts.entry(owner).or_default().shares += 1;
        Share { budget: self.clone(), owner, amount: 0 }
    }
}

impl Share {
    /// Whether the owner's other shares are all empty.
    pub fn is_owners_only(&self) -> bool {
        self.budget.ledger.lock().accounts.get(&self.owner).is_none_or(|account| account.held == self.amount)
    }

    /// Grows the share to at least `amount`. Returns false if the budget does not allow it.
    pub fn try_hold(&mut self, amount: usize) -> bool {
        let more = amount.saturating_sub(self.amount);
        if more == 0 {
            return true;
        }
        let Ledger { free, accounts } = &mut *self.budget.ledger.lock();
        let Some(account) = accounts.get_mut(&self.owner) else { return false };
        if account.held.saturating_add(more) > self.budget.max_per_owner.min(*free) {
            return false;
        }
        account.held += more;
        *free -= more;
        self.amount = amount;
        true
    }

    /// Waits until it can hold `amount`.
    pub async fn hold(&mut self, amount: usize) {
        if self.try_hold(amount) {
            return;
        }
        let budget = self.budget.clone();
        let queue = budget.ledger.lock().accounts.entry(self.owner).or_default().queue.get_or_insert_default().clone();
        let _guard = queue.lock().await;
        loop {
            let mut released = pin!(budget.released.notified());
            released.as_mut().enable();
            if self.try_hold(amount) {
                return;
            }
            released.await;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut ledger = self.budget.ledger.lock();
        ledger.free += self.amount;
        if let Some(account) = ledger.accounts.get_mut(&self.owner) {
            account.held -= self.amount;
            account.shares -= 1;
            if account.shares == 0 {
                ledger.accounts.remove(&self.owner);
            }
        }
        drop(ledger);
        if self.amount > 0 {
            self.budget.released.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn take_all(budget: &Arc<Budget>, owner: &str) -> Vec<Share> {
        let take_one = || {
            let mut share = budget.share(Owner::of(owner));
            share.try_hold(1).then_some(share)
        };
        std::iter::from_fn(take_one).collect()
    }

    #[test]
    fn greedy_owner_gets_half_of_what_is_free() {
        let budget = Budget::new(1000);
        let held = ["a", "b", "c"].map(|owner| take_all(&budget, owner));
        assert_eq!(held.each_ref().map(Vec::len), [500, 250, 125]);
        drop(held);
        let ledger = budget.ledger.lock();
        assert_eq!((ledger.free, ledger.accounts.len()), (1000, 0));
    }

    #[test]
    fn waiter_gets_a_released_share() {
        let budget = Budget::new(10);
        let mut held = take_all(&budget, "a");
        let mut share = budget.share(Owner::of("a"));
        let mut waiting = Box::pin(share.hold(1));
        assert!(waiting.as_mut().now_or_never().is_none());
        held.pop();
        assert!(waiting.now_or_never().is_some());
    }
}
