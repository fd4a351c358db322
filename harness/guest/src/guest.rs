//! A running guest, as the host sees it.

use std::io;
use std::process::Stdio;

use rocecheck_linux::process::{ChildGuard, inherited_path};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::runtime::Handle;

use crate::console::Console;
use crate::{GuestError, Image};

/// A QEMU process with one CPU, 512 MB and no network.
///
/// It has its own process group, so Ctrl-C does not reach it. It dies when this is dropped, and
/// when this process ends in any way.
#[derive(Debug)]
pub struct Guest {
    qemu: Option<ChildGuard>,
    console: Console,
}

impl Guest {
    /// Starts QEMU and returns at once, with the two directions of the guest's port. Call it within
    /// a tokio runtime that has I/O enabled.
    ///
    /// Write nothing before the guest has spoken: what arrives before it opens the port may be
    /// lost. If QEMU or the guest fails, the output ends and [`Guest::console_tail`] tells why.
    pub fn boot(image: &Image) -> Result<(Self, ChildStdin, ChildStdout), GuestError> {
        let console = Console::new().map_err(GuestError::Temporary)?;
        let (qemu, input, output) = start(image, &console).map_err(GuestError::during("start QEMU"))?;
        let qemu = Some(qemu);
        Ok((Self { qemu, console }, input, output))
    }

    /// The last lines from the guest's console and from QEMU itself; empty if both were silent.
    /// The standard output and error of `/init` go to the console. Works after [`Guest::stop`] too.
    pub fn console_tail(&self) -> String {
        (self.console.tail()).unwrap_or_else(|error| format!("(unreadable console log: {error})"))
    }

    /// Kills QEMU and waits until it is gone. Does nothing the second time.
    pub async fn stop(&mut self) {
        if let Some(qemu) = self.qemu.take()
            && let Ok(runtime) = Handle::try_current()
        {
            // A task that the runtime refuses is dropped, which stops QEMU just the same.
            let _ = runtime.spawn_blocking(|| drop(qemu)).await;
        }
    }
}

fn start(image: &Image, console: &Console) -> io::Result<(ChildGuard, ChildStdin, ChildStdout)> {
    Handle::try_current().map_err(io::Error::other)?;
    let kernel = inherited_path(&image.kernel);
    let initramfs = inherited_path(&image.initramfs);
    let mut command = image.qemu.command(&kernel, &initramfs);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(console.writer()?);
    let files = vec![image.kernel.clone(), image.initramfs.clone()];
    let mut qemu = ChildGuard::spawn(command, files)?;
    let (input, output) = qemu.take_pipes().ok_or(io::ErrorKind::BrokenPipe)?;
    let input = ChildStdin::from_std(input)?;
    let output = ChildStdout::from_std(output)?;
    Ok((qemu, input, output))
}
