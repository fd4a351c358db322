//! What can go wrong, and what to do about it.

use std::io;

pub type Result<T> = std::result::Result<T, Error>;

/// A failure. Its text is complete: the cause, then the fix where one is known.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot load libibverbs.so.1; install rdma-core \
         (on Debian and Ubuntu: libibverbs1 and ibverbs-providers)"
    )]
    NoLibrary,
    /// No single device or GID fits. The text lists those that exist.
    #[error("{0}")]
    NotFound(String),
    #[error("the work queue is full; poll completions before posting more, or deepen the queue")]
    QueueFull,
    #[error("{0}")]
    Invalid(String),
    #[error("cannot {action}: {cause}{}", .fix.map(|fix| format!("; {fix}")).unwrap_or_default())]
    Verb {
        action: String,
        cause: io::Error,
        /// The usual remedy for that number at this step.
        fix: Option<&'static str>,
    },
}

pub(crate) type Fix = (i32, &'static str);

pub(crate) const MEMLOCK: Fix =
    (libc::ENOMEM, "raise the limit on locked memory (`ulimit -l`, or memlock in /etc/security/limits.conf)");

pub(crate) const NET_RAW: Fix = (libc::EPERM, "run as root, or with CAP_NET_RAW");

impl Error {
    /// Whether the kernel found no route to a peer, or no answer from it.
    pub fn is_unreachable(&self) -> bool {
        let Self::Verb { cause, .. } = self else { return false };
        matches!(cause.raw_os_error(), Some(libc::ETIMEDOUT | libc::EHOSTUNREACH | libc::ENETUNREACH))
    }

    pub(crate) fn verb(action: impl Into<String>, cause: io::Error, fixes: &[Fix]) -> Self {
        let fix = fixes.iter().find(|(errno, _)| cause.raw_os_error() == Some(*errno)).map(|(_, fix)| *fix);
        Self::Verb { action: action.into(), cause, fix }
    }
}

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::known(libc::ENOMEM, format!("; {}", MEMLOCK.1))]
    #[case::unknown(libc::EIO, String::new())]
    fn a_fix_is_offered_only_for_its_own_cause(#[case] errno: i32, #[case] tail: String) {
        let cause = || io::Error::from_raw_os_error(errno);
        assert_eq!(
            Error::verb("register memory", cause(), &[MEMLOCK]).to_string(),
            format!("cannot register memory: {}{tail}", cause())
        );
    }
}
