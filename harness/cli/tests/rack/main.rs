//! Labs: on hosts that are replayed, on this machine, on the model, and on a rack of two guests.

mod guest;
mod hanging;
mod launching;
mod modelled;
mod replayed;
mod resuming;
mod support;
