//! The adapters, against a real Redis and against servers and programs that replay replies.
//!
//! The files in `replies` follow the vendors' documents and public clients. None comes from a switch.

mod access;
mod cumulus;
mod eos;
mod in_a_rack;
mod junos;
mod linux;
mod nxos;
mod observed;
mod properties;
mod redis;
mod server;
mod sonic;
mod support;
