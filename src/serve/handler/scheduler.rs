//! Shares a worker thread's time fairly among workspaces, however many connections each one opens.

use std::collections::VecDeque;

use foldhash::HashMap;
use tokio::sync::{mpsc, oneshot};

use crate::util::budget::Owner;

type Waiter = (Owner, oneshot::Sender<()>);

#[derive(Clone)]
pub struct FairScheduler(mpsc::UnboundedSender<Waiter>);

impl FairScheduler {
    /// Spawns the scheduler on the current runtime.
    pub fn start() -> Self {
        let (sender, arrivals) = mpsc::unbounded_channel();
        tokio::spawn(run_rounds(arrivals));
        Self(sender)
    }

    /// Resolves at the owner's next turn. A turn is not a lock, so an unused one blocks nobody.
    pub fn schedule(&self, owner: Owner) -> oneshot::Receiver<()> {
        let (sender, turn) = oneshot::channel();
        let _ = self.0.send((owner, sender));
        turn
    }
}

/// Each round wakes one waiter for each workspace. Between rounds, the thread yields to new requests.
async fn run_rounds(mut arrivals: mpsc::UnboundedReceiver<Waiter>) {
    let mut queues: HashMap<Owner, VecDeque<oneshot::Sender<()>>> = HashMap::default();
    while let Some((owner, waiter)) = arrivals.recv().await {
        queues.entry(owner).or_default().push_back(waiter);
        while !queues.is_empty() {
            tokio::task::yield_now().await;
            while let Ok((owner, waiter)) = arrivals.try_recv() {
                queues.entry(owner).or_default().push_back(waiter);
            }
            queues.retain(|_, queue| {
                if let Some(waiter) = queue.pop_front() {
                    let _ = waiter.send(());
                }
                !queue.is_empty()
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn owner_with_many_waiters_gets_one_turn_each_round() {
        let scheduler = FairScheduler::start();
        let mut greedy: Vec<_> = (0..10).map(|_| scheduler.schedule(Owner::of("greedy"))).collect();
        scheduler.schedule(Owner::of("modest")).await.unwrap();
        assert_eq!(greedy.iter_mut().filter_map(|turn| turn.try_recv().ok()).count(), 1);
        greedy.pop().unwrap().await.unwrap();
    }
}
