//! Helpers that know nothing of Kubernetes: limits, reloading, metrics and text.

pub mod budget;
pub mod build_pool;
pub mod metrics;
pub mod reload;
pub mod text;
pub mod weak_map;

pub fn core_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
