//! The server. A request passes from `listener` through `middleware` to `handler`.

pub mod admin;
pub mod auth;
pub mod explorer;
pub mod handler;
pub mod limits;
pub mod listener;
pub mod middleware;
