//! One module for each group of commands. Each command gives the process's exit code.

pub mod analyze;
pub mod by_hand;
pub mod catalogue;
pub mod compare;
pub mod diagnose;
pub mod generate;
pub mod lab;
pub mod lint;
pub mod live;
pub mod report;
pub mod run;
pub mod selftest;
