//! A guest that stands in for a lab's host: it keeps real time, and has the network that it is given.

use std::process::Stdio;

use rocecheck_linux::process::{ChildGuard, inherited_path};

use crate::console::Console;
use crate::{GuestError, Image};

/// A QEMU process. It dies when this is dropped, and when this process ends in any way.
#[derive(Debug)]
pub struct Machine {
    qemu: ChildGuard,
    console: Console,
}

impl Machine {
    /// Boots an image from [`Image::with_script`], with more `options` for QEMU, and returns at once.
    pub fn boot(image: &Image, options: &[String]) -> Result<Self, GuestError> {
        let console = Console::new().map_err(GuestError::Temporary)?;
        let mut command = image
            .qemu
            .command_in_real_time(&inherited_path(&image.kernel), &inherited_path(&image.initramfs));
        command
            .args(options)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(console.writer().map_err(GuestError::Temporary)?);
        let qemu = ChildGuard::spawn(command, vec![image.kernel.clone(), image.initramfs.clone()]);
        Ok(Self { qemu: qemu.map_err(GuestError::during("start QEMU"))?, console })
    }

    /// Whether QEMU still runs.
    pub fn is_running(&mut self) -> bool {
        matches!(self.qemu.ended(), Ok(None))
    }

    /// The last lines from its console, where its script writes, and from QEMU itself.
    pub fn console_tail(&self) -> String {
        self.console.tail().unwrap_or_else(|error| format!("(unreadable console log: {error})"))
    }
}
