//! How far objects are believed, which depends on what has checked them before.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SourceKind {
    /// Objects need no status, and specgate decides what kcp's controllers would.
    Manifests,
    /// Only what kcp has recorded in statuses counts.
    Kcp,
    /// A plain cluster, which is the workspace `root`.
    Cluster,
}
