//! The signals that stop a command.

use std::{fs, io, thread};

use rocecheck_testbed::CancellationToken;
use tokio::signal::unix::{SignalKind, signal};

/// A token that Ctrl-C, SIGTERM or a hang-up cancels, so that the command can end in good order.
pub fn cancellation() -> io::Result<CancellationToken> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    // Under `nohup` a hang-up means nothing.
    let spared = ignored.is_some_and(|signals| signals & 1 == 1);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut interrupt, mut terminate, mut hangup) = {
        let _inside = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?)
    };
    let token = CancellationToken::new();
    let cancel = token.clone();
    thread::Builder::new().spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = interrupt.recv() => cancel.cancel(),
                _ = terminate.recv() => cancel.cancel(),
                _ = hangup.recv(), if !spared => cancel.cancel(),
            }
        });
    })?;
    Ok(token)
}
