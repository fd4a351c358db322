//! Labs: on hosts that are replayed, on this machine, on the model, and in a guest.

mod acceptance;
mod guest;
mod hanging;
mod launching;
mod modelled;
mod replayed;
mod resuming;
mod scenarios;
mod seen_by_hosts;
mod side_by_side;
mod soak;
mod stand_in;
mod support;
mod topologies;
