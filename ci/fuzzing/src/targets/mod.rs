//! The fuzz targets. Each gives any bytes to a group of parsers, and panics where a result is wrong.
//!
//! The workspace's tests include this module, and run each target on damaged examples.

mod captures;
mod files;
mod hosts;
mod messages;
mod switches;

/// A fuzz target.
pub type Target = fn(&[u8]);

/// The target called `name`.
pub fn named(name: &str) -> Option<Target> {
    Some(match name {
        "captures" => captures::run,
        "hosts" => hosts::run,
        "switches" => switches::run,
        "files" => files::run,
        "messages" => messages::run,
        _ => return None,
    })
}
