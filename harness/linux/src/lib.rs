//! What the harness asks of Linux: sysfs and system calls, raw frames, and child processes.

pub mod host;
pub mod process;
pub mod wire;
